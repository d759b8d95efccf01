//! The subscriptions to one pattern, as a value that is copied to be changed.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Subscription;

/// A change copies one segment and the list of segments, never every member.
const SEGMENT: usize = 128;

type Member<S> = Arc<Subscription<S>>;

/// Everybody who subscribes to one pattern.
#[derive(Clone)]
pub(crate) struct Audience<S> {
    pub plain: Roster<S>,
    /// Sorted by name.
    pub groups: Vec<Group<S>>,
}

/// The members of a queue group that share a pattern.
#[derive(Clone)]
pub(crate) struct Group<S> {
    pub name: Arc<[u8]>,
    pub members: Roster<S>,
}

/// Subscriptions, oldest first.
#[derive(Clone)]
pub(crate) struct Roster<S> {
    /// None is empty.
    segments: SmallVec<[Arc<[Member<S>]>; 1]>,
    len: usize,
}

impl<S> Audience<S> {
    pub(super) fn new() -> Self {
        Self { plain: Roster::new(), groups: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.plain.len == 0 && self.groups.is_empty()
    }

    /// Applies `change` to the roster of the group `queue`, or to the plain one.
    pub(super) fn edit(&mut self, queue: Option<&[u8]>, change: impl FnOnce(&mut Roster<S>)) {
        let Some(name) = queue else { return change(&mut self.plain) };
        let found = self.groups.binary_search_by(|group| group.name[..].cmp(name));
        let index = found.unwrap_or_else(|index| {
            self.groups.insert(index, Group { name: name.into(), members: Roster::new() });
            index
        });
        change(&mut self.groups[index].members);
        if self.groups[index].members.len == 0 {
            self.groups.remove(index);
        }
    }
}

impl<S> Roster<S> {
    fn new() -> Self {
        Self { segments: SmallVec::new(), len: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = &[Member<S>]> {
        self.segments.iter().map(|segment| &segment[..])
    }

    /// Adds a subscription that is newer than all the others.
    pub(super) fn push(&mut self, member: Member<S>) {
        self.len += 1;
        match self.segments.last_mut().filter(|last| last.len() < SEGMENT) {
            Some(last) => *last = last.iter().cloned().chain([member]).collect(),
            None => self.segments.push(Arc::new([member])),
        }
    }

    pub(super) fn remove(&mut self, serial: u64) {
        let following = self.segments.partition_point(|segment| segment[0].serial <= serial);
        let Some(index) = following.checked_sub(1) else { return };
        let old = &self.segments[index];
        let new: Arc<[_]> = old.iter().filter(|member| member.serial != serial).cloned().collect();
        self.len -= old.len() - new.len();
        if new.is_empty() {
            self.segments.remove(index);
        } else {
            self.segments[index] = new;
        }
    }
}
