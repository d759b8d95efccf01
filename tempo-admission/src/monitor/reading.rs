//! A topic's counters, and what happened between two readings of them.

use std::time::Duration;

use crate::{Shape, Work};

/// One topic's counters, since it was added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// What has been done for it.
    pub work: Work,
    /// How many of those messages were replies.
    pub replies: u64,
    /// The worker time that this took.
    pub time_used: Duration,
    /// Messages and copies that were lost, other than because their client or the broker left.
    pub dropped: u64,
    /// Whether it has lately kept within its share, or within its rate.
    pub conforming: bool,
    /// Whether it has lately run out of work in every period.
    pub stable: bool,
}

/// What a topic did each second between two readings.
#[derive(Clone, Copy)]
pub(super) struct Activity {
    pub work: Work,
    pub replies: f64,
    /// In worker seconds.
    pub time: f64,
    pub conforming: bool,
    pub stable: bool,
}

impl Default for Reading {
    fn default() -> Self {
        let (work, time_used) = Default::default();
        Self { work, replies: 0, time_used, dropped: 0, conforming: true, stable: true }
    }
}

impl Reading {
    /// Whether these can be the same counters, and not those of a new topic of the same name.
    pub(super) fn follows(&self, earlier: &Self) -> bool {
        self.time_used >= earlier.time_used
            && self.dropped >= earlier.dropped
            && self.work.messages >= earlier.work.messages
    }

    pub(super) fn requests(&self) -> f64 {
        self.work.messages - self.replies as f64
    }

    pub(super) fn since(&self, earlier: &Self, elapsed: Duration) -> Activity {
        let seconds = elapsed.as_secs_f64();
        let rate = |of: fn(&Work) -> f64| (of(&self.work) - of(&earlier.work)).max(0.0) / seconds;
        Activity {
            work: Work {
                messages: rate(|work| work.messages),
                bytes: rate(|work| work.bytes),
                batches: rate(|work| work.batches),
                copies: rate(|work| work.copies),
                copied_bytes: rate(|work| work.copied_bytes),
                turns: rate(|work| work.turns),
                writes: rate(|work| work.writes),
            },
            replies: self.replies.saturating_sub(earlier.replies) as f64 / seconds,
            time: self.time_used.saturating_sub(earlier.time_used).as_secs_f64() / seconds,
            conforming: self.conforming,
            stable: self.stable,
        }
    }
}

impl Activity {
    /// Messages a second, not counting replies.
    pub fn rate(&self) -> f64 {
        (self.work.messages - self.replies).max(0.0)
    }

    /// The mean of messages and replies together, since their bytes are not counted apart.
    pub fn size(&self) -> f64 {
        self.work.bytes / self.work.messages
    }

    /// What [`size`](Self::size) would be if each message and reply were as `declared`.
    pub fn declared_size(&self, declared: Shape) -> f64 {
        let reply_size = declared.reply_size.unwrap_or(declared.size);
        (self.rate() * declared.size as f64 + self.replies * reply_size as f64) / self.work.messages
    }

    /// Taking each reply to have one subscriber.
    pub fn fanout(&self) -> f64 {
        (self.work.copies - self.replies) / self.rate()
    }

    /// Its traffic, as if there were one publisher and no replies.
    pub fn shape(&self) -> Shape {
        let (size, fanout) = (self.size().round() as usize, self.fanout().round() as usize);
        Shape { uniform: self.work.batches < self.work.messages / 2.0, ..Shape::new(size, fanout) }
    }
}
