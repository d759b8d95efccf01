//! Every subscription, by pattern.
//!
//! Matching takes no lock and writes nothing, and is cheap enough to need no cache, so there is
//! none for a SUB to invalidate. A change copies only the audience and the leaf that it touches.

use std::hash::BuildHasher;
use std::iter;
use std::sync::Arc;

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tempo_core::rcu::{Pin, Rcu};

use super::hash_trie::{HashTrie, Key};
use super::{Audience, Subscription};
use crate::subject::{self, ANY_TAIL, ANY_TOKEN};

/// What a change replaces is freed in batches of this many changes.
const CHANGES_PER_COLLECTION: u64 = 16;

/// The audiences of the patterns that match a subject.
pub(crate) type Matches<'a, S> = SmallVec<[&'a Audience<S>; 8]>;

pub(crate) struct Table<S> {
    /// Patterns without wildcards, each taken as a single token.
    exact: Node<S>,
    /// The other patterns, one level for each token.
    wild: Node<S>,
    hasher: RandomState,
    /// Its lock makes writers take turns.
    changes: Mutex<Changes>,
}

#[derive(Default)]
struct Changes {
    added: u64,
    removed: u64,
}

struct Node<S> {
    literals: HashTrie<Node<S>>,
    any_token: Rcu<Node<S>>,
    /// For the pattern that goes on from here with `>`.
    any_tail: Rcu<Audience<S>>,
    /// For the pattern that ends here.
    end: Rcu<Audience<S>>,
}

impl<S: Clone + Send + Sync + 'static> Table<S> {
    /// Patterns are walked by recursion. The default control line holds no more tokens than this.
    pub const MAX_TOKENS: usize = 2048;

    pub fn new() -> Self {
        let (exact, wild) = (Node::new(), Node::new());
        Self { exact, wild, hasher: RandomState::default(), changes: Mutex::default() }
    }

    /// Adds a subscription, unless its pattern is not valid.
    pub fn subscribe(
        &self,
        subscriber: S,
        pattern: &[u8],
        queue: Option<&[u8]>,
        sid: &[u8],
        pin: &Pin,
    ) -> Option<Arc<Subscription<S>>> {
        if !subject::is_valid_pattern(pattern)
            || subject::tokens(pattern).count() > Self::MAX_TOKENS
        {
            return None;
        }
        let mut changes = self.changes.lock();
        let new = Arc::new(Subscription::new(subscriber, pattern, queue, sid, changes.added));
        self.change(&new, &mut changes, Some(&new), pin);
        Some(new)
    }

    /// Removes a subscription. Workers that have already matched it see that it has ended.
    pub fn unsubscribe(&self, old: &Subscription<S>, pin: &Pin) {
        old.set_limit(0);
        self.change(old, &mut self.changes.lock(), None, pin);
    }

    /// How many subscriptions have been added, and how many removed.
    pub fn turnover(&self) -> (u64, u64) {
        let changes = self.changes.lock();
        (changes.added, changes.removed)
    }

    /// Replaces `found` with the audiences for `subject`, whose tokens are all taken literally.
    /// Returns how many wildcards it followed, which clients can make many.
    #[inline]
    pub fn find<'a>(&'a self, subject: &[u8], found: &mut Matches<'a, S>, pin: &'a Pin) -> usize {
        found.clear();
        let mut followed = 0;
        if !self.wild.is_empty(pin) && !subject::has_empty_token(subject) {
            followed = self.find_below(&self.wild, subject::tokens(subject), found, pin);
        }
        if let Some(audience) = self.child(&self.exact, subject, pin).and_then(|n| n.end.load(pin))
        {
            found.push(audience);
        }
        followed
    }

    fn find_below<'a, 's>(
        &self,
        mut node: &'a Node<S>,
        mut tokens: impl Iterator<Item = &'s [u8]> + Clone,
        found: &mut Matches<'a, S>,
        pin: &'a Pin,
    ) -> usize {
        let mut followed = 0;
        while let Some(token) = tokens.next() {
            if let Some(audience) = node.any_tail.load(pin) {
                found.push(audience);
            }
            if let Some(any) = node.any_token.load(pin) {
                followed += 1 + self.find_below(any, tokens.clone(), found, pin);
            }
            let Some(next) = self.child(node, token, pin) else { return followed };
            node = next;
        }
        if let Some(audience) = node.end.load(pin) {
            found.push(audience);
        }
        followed
    }

    #[inline]
    fn child<'a>(&self, node: &'a Node<S>, token: &[u8], pin: &'a Pin) -> Option<&'a Node<S>> {
        if node.literals.is_empty(pin) { None } else { node.literals.get(self.key(token), pin) }
    }

    #[inline]
    fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        Key { bytes, hash: self.hasher.hash_one(bytes) }
    }

    /// Puts `member` in the place of `subscription`, or empties that place.
    fn change(
        &self,
        subscription: &Subscription<S>,
        changes: &mut Changes,
        member: Option<&Arc<Subscription<S>>>,
        pin: &Pin,
    ) {
        let replace = |place: &Rcu<Audience<S>>| {
            let mut audience = place.load(pin).cloned().unwrap_or_else(Audience::new);
            audience.set(subscription, member.cloned());
            place.store((!audience.is_empty()).then_some(audience), pin);
        };
        let pattern = subscription.pattern();
        if subject::has_wildcards(pattern) {
            self.change_below(&self.wild, &mut subject::tokens(pattern), &replace, pin);
        } else {
            self.change_below(&self.exact, &mut iter::once(pattern), &replace, pin);
        }
        match member {
            Some(_) => changes.added += 1,
            None => changes.removed += 1,
        }
        if (changes.added + changes.removed).is_multiple_of(CHANGES_PER_COLLECTION) {
            pin.collect();
        }
    }

    /// Makes the nodes that are missing on the way down, and prunes empty ones on the way up.
    fn change_below(
        &self,
        node: &Node<S>,
        tokens: &mut dyn Iterator<Item = &[u8]>,
        replace: &dyn Fn(&Rcu<Audience<S>>),
        pin: &Pin,
    ) {
        let token = match tokens.next() {
            None => return replace(&node.end),
            Some(ANY_TAIL) => return replace(&node.any_tail),
            Some(token) => token,
        };
        let set_child = |child: Option<Node<S>>| match (token, child) {
            (ANY_TOKEN, child) => node.any_token.store(child, pin),
            (_, Some(child)) => node.literals.insert(self.key(token), child, pin),
            (_, None) => node.literals.remove(self.key(token), pin),
        };
        let old = match token {
            ANY_TOKEN => node.any_token.load(pin),
            _ => self.child(node, token, pin),
        };
        let new = Node::new();
        self.change_below(old.unwrap_or(&new), tokens, replace, pin);
        match old {
            Some(child) if child.is_empty(pin) => set_child(None),
            None if !new.is_empty(pin) => set_child(Some(new)),
            _ => {}
        }
    }
}

impl<S: Send + Sync + 'static> Node<S> {
    fn new() -> Self {
        Self {
            literals: HashTrie::default(),
            any_token: Rcu::default(),
            any_tail: Rcu::default(),
            end: Rcu::default(),
        }
    }

    #[inline]
    fn is_empty(&self, pin: &Pin) -> bool {
        self.literals.is_empty(pin)
            && self.any_token.load(pin).is_none()
            && self.any_tail.load(pin).is_none()
            && self.end.load(pin).is_none()
    }
}

#[cfg(test)]
mod tests {
    use tempo_core::rcu;

    use super::*;

    fn subscribers(table: &Table<usize>, subject: &str) -> Vec<usize> {
        let (pin, mut found) = (rcu::pin(), Matches::new());
        table.find(subject.as_bytes(), &mut found, &pin);
        let rosters = found.iter().flat_map(|audience| {
            iter::once(&audience.plain)
                .chain(audience.groups.segments().flatten().map(|group| &group.members))
        });
        let mut all: Vec<_> =
            rosters.flat_map(|list| list.segments()).flatten().map(|sub| sub.subscriber).collect();
        all.sort();
        all
    }

    #[test]
    fn agrees_with_matching_each_pattern_and_ends_up_empty() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut words = |choices: &[&str]| {
            let word = |rng: &mut fastrand::Rng| match *rng.choice(choices).unwrap() {
                "#" => rng.u8(..60).to_string(),
                word => word.to_owned(),
            };
            (0..rng.usize(1..4)).map(|_| word(&mut rng)).collect::<Vec<_>>().join(".")
        };
        let (table, pin, mut live) = (Table::new(), rcu::pin(), Vec::new());
        for step in 0..6000 {
            let pattern = words(&["a", "a", "#", "*", ">"]);
            let queue = [None, None, Some(&b"q"[..]), Some(b"r")][step % 4];
            live.extend(table.subscribe(step, pattern.as_bytes(), queue, b"1", &pin));
            if step % 3 == 0 && !live.is_empty() {
                table.unsubscribe(&live.remove(step * 7919 % live.len()), &pin);
            }
            if step % 10 == 0 {
                let subject = words(&["a", "#", "*"]);
                let matching =
                    live.iter().filter(|sub| subject::matches(sub.pattern(), subject.as_bytes()));
                let expected: Vec<_> = matching.map(|sub| sub.subscriber).collect();
                assert_eq!(subscribers(&table, &subject), expected, "{subject}");
            }
        }
        live.iter().for_each(|sub| table.unsubscribe(sub, &pin));
        assert!(table.exact.is_empty(&pin) && table.wild.is_empty(&pin));
    }

    #[test]
    fn a_subject_with_an_empty_token_matches_nothing() {
        let table = Table::new();
        table.subscribe(1, b">", None, b"1", &rcu::pin());
        assert_eq!(subscribers(&table, "a.b"), [1]);
        for subject in ["a..b", ".a", "a.", "."] {
            assert_eq!(subscribers(&table, subject), [0; 0], "{subject}");
        }
    }

    #[test]
    fn the_deepest_pattern_fits_the_stack() {
        let (table, pin) = (Table::new(), rcu::pin());
        let deep = |token, tokens| vec![token; tokens].join(".");
        let most = Table::<usize>::MAX_TOKENS;
        assert!(table.subscribe(1, deep("*", most).as_bytes(), None, b"1", &pin).is_some());
        assert!(table.subscribe(2, deep("*", most + 1).as_bytes(), None, b"2", &pin).is_none());
        assert_eq!(subscribers(&table, &deep("a", most)), [1]);
    }
}
