//! Each topic's counts, beside what it was promised.

use foldhash::HashMap;

use super::View;
use crate::control::TopicStatus;
use crate::stats::TopicStats;

pub(super) struct Promises {
    /// Unreserved traffic first.
    pub topics: Vec<Topic>,
    /// The percentage of the workers' time that can still be reserved.
    pub free_share: f64,
}

pub(super) struct Topic {
    pub stats: TopicStats,
    /// Unreserved traffic has none.
    pub promise: Option<TopicStatus>,
}

impl Promises {
    pub fn read(view: &View) -> Self {
        let (promises, free_share) = view.control.promises();
        let mut promises: HashMap<_, _> =
            promises.into_iter().map(|promise| (promise.name.clone(), promise)).collect();
        let topics = view.hub.stats().topics.into_iter();
        let topics = topics.map(|stats| Topic { promise: promises.remove(&stats.name), stats });
        Self { topics: topics.collect(), free_share }
    }
}

impl Topic {
    /// Its percentage of the workers' time, without what is only lent to it.
    pub fn share(&self) -> f64 {
        self.promise.as_ref().map_or(self.stats.share, |promise| promise.share)
    }
}
