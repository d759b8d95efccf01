//! What keeps messages in order while their subjects move from one topic to another.
//!
//! A *term* is a span in which a topic neither gains nor loses a subject. Each message belongs to the
//! term in which it was read. If two messages on one subject are in different terms, the first term
//! ended no later than the second began. So one rule is enough, for flows and for lanes alike:
//!
//! > A term waits for those that had ended when it began.
//!
//! Waiting goes strictly back in time, so it has no cycles. A topic that a change does not touch
//! stays in its term, and waits for nothing new.

use std::collections::BTreeMap;

use super::topic::TopicId;

/// Counts the changes that have moved subjects.
pub(crate) type Generation = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    pub topic: TopicId,
    pub began: Generation,
}

/// What is still queued from terms that have ended.
#[derive(Default)]
pub(crate) struct Predecessors {
    /// How much, by the end of its term. None is zero.
    by_end: BTreeMap<Generation, usize>,
}

impl Predecessors {
    pub fn add(&mut self, ended: Generation) {
        *self.by_end.entry(ended).or_default() += 1;
    }

    /// Returns whether anything is left.
    pub fn remove(&mut self, ended: Generation) -> bool {
        match self.by_end.get_mut(&ended) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.by_end.remove(&ended),
        }
        !self.by_end.is_empty()
    }

    /// Whether a term has to wait, given when it began.
    pub fn hold_up(&self, began: Generation) -> bool {
        self.by_end.first_key_value().is_some_and(|(&ended, _)| ended <= began)
    }
}
