//! A map from bytes that is read without locks, and changed one small leaf at a time.
//!
//! It never rehashes as a whole, so no change takes long. Writers must take turns.

use std::sync::Arc;

use smallvec::SmallVec;
use tempo_core::rcu::{Pin, Rcu};

const BRANCH_BITS: u32 = 5;
const BRANCHES: usize = 1 << BRANCH_BITS;
/// A longer leaf is split. This many hashes and pointers fill two cache lines.
const MAX_LEAF: usize = 8;

/// A key with its hash, which the caller seeds.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
}

pub(super) struct HashTrie<V>(Rcu<Level<V>>);

enum Level<V> {
    Leaf(Leaf<V>),
    Branch(Box<[HashTrie<V>; BRANCHES]>),
}

/// A hash, and the key and value that every copy of the leaf shares.
type Entry<V> = (u64, Arc<(SmallVec<[u8; 24]>, V)>);
/// Short leaves and keys are inline: in a large map, each pointer followed is a cache miss.
type Leaf<V> = SmallVec<[Entry<V>; 2]>;

impl<V: Send + Sync + 'static> HashTrie<V> {
    #[inline]
    pub fn is_empty(&self, pin: &Pin) -> bool {
        self.0.load(pin).is_none()
    }

    #[inline]
    pub fn get<'a>(&'a self, key: Key, pin: &'a Pin) -> Option<&'a V> {
        let (_, entries, _) = self.leaf(key, pin);
        entries.iter().find(|entry| holds(entry, key)).map(|(_, pair)| &pair.1)
    }

    /// Adds a key that is not there.
    pub fn insert(&self, key: Key, value: V, pin: &Pin) {
        let (place, entries, shift) = self.leaf(key, pin);
        let entry = (key.hash, Arc::new((key.bytes.into(), value)));
        place.0.store(Self::level(entries.iter().cloned().chain([entry]).collect(), shift), pin);
    }

    pub fn remove(&self, key: Key, pin: &Pin) {
        self.remove_below(key, 0, pin);
    }

    fn remove_below(&self, key: Key, shift: u32, pin: &Pin) {
        match self.0.load(pin) {
            None => {}
            Some(Level::Leaf(entries)) => {
                let kept = entries.iter().filter(|entry| !holds(entry, key)).cloned().collect();
                self.0.store(Self::level(kept, shift), pin);
            }
            Some(Level::Branch(children)) => {
                children[branch(key.hash, shift)].remove_below(key, shift + BRANCH_BITS, pin);
                if children.iter().all(|child| child.is_empty(pin)) {
                    self.0.store(None, pin);
                }
            }
        }
    }

    /// Where `key` belongs, what is there, and how many bits of the hash led to it.
    #[inline]
    fn leaf<'a>(&'a self, key: Key, pin: &'a Pin) -> (&'a Self, &'a [Entry<V>], u32) {
        let (mut place, mut shift) = (self, 0);
        loop {
            match place.0.load(pin) {
                None => return (place, &[], shift),
                Some(Level::Leaf(entries)) => return (place, entries, shift),
                Some(Level::Branch(children)) => place = &children[branch(key.hash, shift)],
            }
            shift += BRANCH_BITS;
        }
    }

    fn level(entries: Leaf<V>, shift: u32) -> Option<Level<V>> {
        if entries.len() <= MAX_LEAF || shift >= u64::BITS {
            return (!entries.is_empty()).then_some(Level::Leaf(entries));
        }
        let child = |index| {
            let own = entries.iter().filter(|(hash, _)| branch(*hash, shift) == index);
            Self(Rcu::new(Self::level(own.cloned().collect(), shift + BRANCH_BITS)))
        };
        Some(Level::Branch(Box::new(std::array::from_fn(child))))
    }
}

impl<V: Send + Sync + 'static> Default for HashTrie<V> {
    fn default() -> Self {
        Self(Rcu::default())
    }
}

#[inline]
fn holds<V>((hash, pair): &Entry<V>, key: Key) -> bool {
    *hash == key.hash && *pair.0 == *key.bytes
}

#[inline]
fn branch(hash: u64, shift: u32) -> usize {
    (hash >> shift) as usize % BRANCHES
}
