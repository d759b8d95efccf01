//! One topic, as it is asked for and as the workers see it.

use std::sync::Arc;

use tempo_core::time::Nanos;

use super::allowance::Allowance;
use super::cap::{Cap, Ceiling};
use super::term::Term;
use crate::budget::Budget;
use crate::config::WhenSlow;
use crate::job::Job;
use crate::stats::Counters;

/// A topic with its share settled.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reservation {
    pub name: String,
    pub subjects: Vec<String>,
    /// A percentage of the workers' time.
    pub share: f64,
    pub replies: bool,
    pub when_slow: WhenSlow,
    /// The messages a second for which the share was worked out, if it was.
    pub rate: Option<f64>,
    pub ceiling: Ceiling,
}

/// Names a topic for good. A removed topic's is not given out again before four billion others,
/// so one may be kept anywhere, for any time, without holding anything alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TopicId(pub u32);

impl TopicId {
    pub const UNRESERVED: Self = Self(0);
    /// Stands in for every topic that is gone.
    pub(super) const REMOVED: Self = Self(u32::MAX);
}

/// A topic's settings in one [`Table`](super::Table), and handles to the state that outlasts it.
#[derive(Clone)]
pub(crate) struct Topic {
    pub id: TopicId,
    pub term: Term,
    pub name: Arc<str>,
    pub(super) subjects: Arc<[String]>,
    pub scheduled: tempo_core::Topic<Job>,
    pub when_slow: WhenSlow,
    /// Whether replies to its requests travel in it.
    pub replies: bool,
    pub allowance: Option<Arc<Allowance>>,
    pub cap: Option<Arc<Cap>>,
    /// The memory for all its flows.
    pub queue: Arc<Budget>,
    pub counters: Arc<Counters>,
    /// If so, it only sees out what it had accepted, in unreserved time.
    pub is_removed: bool,
}

impl Topic {
    /// One with no subjects, and no memory for its queue.
    pub(super) fn new(id: TopicId, name: &str, scheduled: tempo_core::Topic<Job>) -> Self {
        Self {
            id,
            term: Term { topic: id, began: 0 },
            name: name.into(),
            subjects: Arc::new([]),
            scheduled,
            when_slow: WhenSlow::default(),
            replies: false,
            allowance: None,
            cap: None,
            queue: Budget::new(0),
            counters: Arc::default(),
            is_removed: false,
        }
    }

    /// Takes on all of `wanted` but its share. Subjects that stay the same keep their address.
    pub(super) fn with_settings_of(mut self, wanted: &Reservation) -> Self {
        if self.subjects[..] != wanted.subjects {
            self.subjects = wanted.subjects[..].into();
        }
        if self.allowance.as_ref().map(|allowance| allowance.rate) != wanted.rate {
            self.allowance = wanted.rate.map(|rate| Arc::new(Allowance::new(rate)));
        }
        if self.cap.as_ref().is_none_or(|cap| cap.ceiling != wanted.ceiling) {
            self.cap = Cap::new(wanted.ceiling).map(Arc::new);
        }
        Self { when_slow: wanted.when_slow, replies: wanted.replies, ..self }
    }

    /// Whether it keeps within its share, or within its rate.
    pub fn is_conforming(&self, now: Nanos) -> bool {
        self.scheduled.is_conforming(now)
            || self.allowance.as_ref().is_some_and(|allowance| allowance.is_kept(now))
    }

    /// Whether it is a reserved topic that asks for no more than it has reserved.
    pub fn is_inside_reservation(&self, now: Nanos) -> bool {
        self.id != TopicId::UNRESERVED && !self.is_removed && self.is_conforming(now)
    }
}
