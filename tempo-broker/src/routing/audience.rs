//! The subscriptions to one pattern, as a value that is copied to be changed.

use std::sync::Arc;

use super::Subscription;
use super::sorted_list::{Keyed, SortedList};

type Member<S> = Arc<Subscription<S>>;

/// Everybody who subscribes to one pattern, oldest first.
#[derive(Clone)]
pub(crate) struct Audience<S> {
    pub plain: SortedList<Member<S>>,
    pub groups: SortedList<Group<S>>,
}

/// The members of a queue group that share a pattern.
#[derive(Clone)]
pub(crate) struct Group<S> {
    pub name: Arc<[u8]>,
    pub members: SortedList<Member<S>>,
}

impl<S: Clone> Audience<S> {
    pub(super) fn new() -> Self {
        Self { plain: SortedList::default(), groups: SortedList::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.plain.len() + self.groups.len() == 0
    }

    /// Puts `member` in the place of `subscription`, or empties that place.
    pub(super) fn set(&mut self, subscription: &Subscription<S>, member: Option<Member<S>>) {
        let Some(name) = subscription.queue.as_deref() else {
            return self.plain.update(&subscription.serial, |_| member);
        };
        self.groups.update(name, |group| {
            let new = || Group { name: name.into(), members: SortedList::default() };
            let mut group = group.unwrap_or_else(new);
            group.members.update(&subscription.serial, |_| member);
            (group.members.len() > 0).then_some(group)
        });
    }
}

impl<S> Keyed for Member<S> {
    type Key = u64;

    fn key(&self) -> &u64 {
        &self.serial
    }
}

impl<S: Clone> Keyed for Group<S> {
    type Key = [u8];

    fn key(&self) -> &[u8] {
        &self.name
    }
}
