//! The broker's topics, and which one a message belongs to.

use std::ops::Index;
use std::sync::Arc;

use tempo_core::time::Nanos;
use tempo_core::{Scheduler, Share};

use crate::budget::Budget;
use crate::config::{Config, WhenSlow};
use crate::job::Job;
use crate::routing::{Replies, is_inbox};
use crate::stats::{Counters, TopicStats};
use crate::topic_map::TopicMap;

/// The part of the memory budget that is set aside for the topics' queues, and divided by share.
pub(crate) const QUEUE_MEMORY_DIVISOR: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TopicId(pub u16);

impl TopicId {
    pub const UNRESERVED: Self = Self(0);
}

pub(crate) struct Topic {
    pub id: TopicId,
    pub name: String,
    pub scheduled: tempo_core::Topic<Job>,
    pub when_slow: WhenSlow,
    /// Whether replies to its requests travel in it.
    pub replies: bool,
    /// The memory for all its flows.
    pub queue: Arc<Budget>,
    pub counters: Counters,
}

pub(crate) struct Topics {
    /// Unreserved traffic, then the configuration's topics in order.
    all: Box<[Topic]>,
    patterns: TopicMap,
    pub replies: Replies,
}

impl Topic {
    /// Whether it is a reserved topic that asks for no more than it has reserved.
    pub fn is_inside_reservation(&self, now: Nanos) -> bool {
        self.id != TopicId::UNRESERVED && self.scheduled.is_conforming(now)
    }
}

impl Topics {
    /// Adds the topics of a validated configuration to `scheduler`.
    pub fn new(config: &Config, scheduler: &Scheduler<Job>) -> Self {
        let share = |percent: Option<f64>| Share::percent(percent.unwrap_or(0.0001)).unwrap();
        // The sum of the shares as the scheduler has rounded them.
        let left = Share::rest(config.topics.iter().map(|topic| share(topic.share)));
        let unreserved = ("unreserved", left, config.unreserved.when_slow, false);
        let reserved =
            config.topics.iter().map(|t| (&*t.name, share(t.share), t.when_slow, t.replies));
        let queue_memory = (config.limits.memory / QUEUE_MEMORY_DIVISOR) as f64;
        let all = std::iter::once(unreserved).chain(reserved).zip(0..).map(
            |((name, share, when_slow, replies), id)| Topic {
                id: TopicId(id),
                name: name.to_owned(),
                scheduled: scheduler.add_topic(share).expect("validated shares fit"),
                when_slow,
                replies,
                queue: Budget::new((queue_memory * share.as_percent() / 100.0) as usize),
                counters: Counters::default(),
            },
        );
        let patterns = TopicMap::new(&config.topics);
        Self { all: all.collect(), patterns, replies: Replies::default() }
    }

    #[inline]
    pub fn has_reserved(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// The topic in which a message to `subject` travels.
    #[inline]
    pub fn classify(&self, subject: &[u8], now: Nanos) -> TopicId {
        let by_pattern = self.patterns.find(subject).map(|index| TopicId(index as u16 + 1));
        // Naming another topic's subject for replies must not move that subject's traffic.
        let may_be_reply = by_pattern.is_none() || is_inbox(subject);
        let by_request = may_be_reply.then(|| self.replies.topic_of(subject, now)).flatten();
        by_request.or(by_pattern).unwrap_or(TopicId::UNRESERVED)
    }

    pub fn stats(&self, now: Nanos) -> Vec<TopicStats> {
        self.all.iter().map(|topic| TopicStats::of(topic, now)).collect()
    }
}

impl Index<TopicId> for Topics {
    type Output = Topic;

    fn index(&self, id: TopicId) -> &Topic {
        &self.all[usize::from(id.0)]
    }
}
