//! The counts behind [`TopicStats`], as the workers keep them.

use std::collections::BTreeMap;
use std::iter;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tempo_core::Usage;
use tempo_core::time::Nanos;

use super::{Cause, TopicStats};
use crate::connection::Connection;
use crate::protocol::Publish;
use crate::topics::Topic;

/// A count that workers add to once a turn.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: usize) {
        if amount > 0 {
            self.0.fetch_add(amount as u64, Relaxed);
        }
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The live side of [`TopicStats`].
#[derive(Default)]
pub(crate) struct Counters {
    received: Counter,
    received_bytes: Counter,
    replies: Counter,
    pub routed: Counter,
    pub unmatched: Counter,
    pub copies: Counter,
    pub copied_bytes: Counter,
    pub batches: Counter,
    pub writes: Counter,
    pub delivered: Counter,
    /// In nanoseconds.
    pub paused: Counter,
    losses: Mutex<Losses>,
}

#[derive(Clone, Default)]
struct Losses {
    shed: u64,
    dropped: BTreeMap<Cause, u64>,
    disconnections: BTreeMap<Cause, u64>,
    /// A topic that drops its oldest does so all the time, so it is logged only now and then.
    next_log: Nanos,
}

const LOG_INTERVAL: Nanos = 5_000_000_000;

impl Losses {
    fn is_time_to_log(&mut self, now: Nanos) -> bool {
        let is_due = now >= self.next_log;
        if is_due {
            self.next_log = now + LOG_INTERVAL;
        }
        is_due
    }
}

/// Messages accepted from a publisher, and not yet counted.
#[derive(Default)]
pub(crate) struct Intake {
    pub messages: usize,
    replies: usize,
    pub bytes: usize,
}

impl Intake {
    /// Adds `count` messages like `message`.
    #[inline]
    pub fn add(&mut self, message: &Publish, count: usize, is_reply: bool) {
        self.replies += if is_reply { count } else { 0 };
        self.messages += count;
        self.bytes += count * (message.body.len() - "\r\n".len());
    }
}

impl Topic {
    pub(crate) fn count_received(&self, intake: &Intake, publisher: &Connection, now: Nanos) {
        if let Some(activity) = publisher.activity() {
            activity.published(intake, self.id, now);
        }
        self.counters.received.add(intake.messages);
        self.counters.received_bytes.add(intake.bytes);
        self.counters.replies.add(intake.replies);
        if let Some(allowance) = self.allowance.as_ref().filter(|_| intake.messages > 0) {
            allowance.spend(intake.messages - intake.replies, now);
        }
    }

    pub(crate) fn count_dropped(&self, copies: usize, cause: Cause) {
        *self.counters.losses.lock().dropped.entry(cause).or_default() += copies as u64;
    }

    pub(crate) fn count_shed(&self, messages: usize) {
        self.counters.losses.lock().shed += messages as u64;
    }

    pub(crate) fn count_disconnection(&self, cause: Cause) {
        *self.counters.losses.lock().disconnections.entry(cause).or_default() += 1;
    }

    /// Counts a request for which the mailbox had no room.
    pub(crate) fn count_turned_away(&self, client: &Connection, now: Nanos) {
        self.count_shed(1);
        if self.counters.losses.lock().is_time_to_log(now) {
            tracing::warn!(%client, "Turning requests to the broker away");
        }
    }

    /// Counts `messages` shed from a flow and `copies` dropped from a backlog.
    pub(crate) fn count_oldest(&self, messages: usize, copies: usize, now: Nanos) {
        let mut losses = self.counters.losses.lock();
        losses.shed += messages as u64;
        let shed = losses.shed;
        let dropped = losses.dropped.entry(Cause::DropOldest).or_default();
        *dropped += copies as u64;
        let dropped = *dropped;
        if losses.is_time_to_log(now) {
            drop(losses);
            tracing::warn!(topic = &*self.name, shed, dropped, "Dropping the oldest messages");
        }
    }
}

impl Counters {
    /// Adds the figures of a topic that is gone.
    pub fn absorb(&self, other: &Self) {
        for (sum, part) in iter::zip(self.counts(), other.counts()) {
            sum.0.fetch_add(part.get(), Relaxed);
        }
        let Losses { shed, dropped, disconnections, .. } = other.losses.lock().clone();
        let sum = &mut *self.losses.lock();
        sum.shed += shed;
        for (sum, part) in [(&mut sum.dropped, dropped), (&mut sum.disconnections, disconnections)]
        {
            part.into_iter().for_each(|(cause, count)| *sum.entry(cause).or_default() += count);
        }
    }

    fn counts(&self) -> [&Counter; 11] {
        let Self {
            received,
            received_bytes,
            replies,
            routed,
            unmatched,
            copies,
            copied_bytes,
            writes,
            delivered,
            batches,
            paused,
            losses: _,
        } = self;
        [
            received,
            received_bytes,
            replies,
            routed,
            unmatched,
            copies,
            copied_bytes,
            writes,
            delivered,
            batches,
            paused,
        ]
    }
}

impl TopicStats {
    pub(crate) fn of(topic: &Topic, now: Nanos) -> Self {
        let mut usage = topic.scheduled.usage(now);
        usage.conforming = topic.is_conforming(now);
        Self {
            share: topic.scheduled.share().as_percent(),
            usage,
            ..Self::counted(&topic.name, &topic.counters, topic.queue.used())
        }
    }

    pub(crate) fn of_removed<'t>(topics: impl Iterator<Item = &'t Topic>) -> Self {
        let (sum, mut queued_bytes) = (Counters::default(), 0);
        for topic in topics {
            sum.absorb(&topic.counters);
            queued_bytes += topic.queue.used();
        }
        Self::counted("removed", &sum, queued_bytes)
    }

    fn counted(name: &str, counters: &Counters, queued_bytes: usize) -> Self {
        let Losses { shed, dropped, disconnections, .. } = counters.losses.lock().clone();
        Self {
            name: name.to_owned(),
            share: 0.0,
            usage: Usage::default(),
            queued_bytes,
            received: counters.received.get(),
            received_bytes: counters.received_bytes.get(),
            replies: counters.replies.get(),
            routed: counters.routed.get(),
            unmatched: counters.unmatched.get(),
            shed,
            copies: counters.copies.get(),
            copied_bytes: counters.copied_bytes.get(),
            writes: counters.writes.get(),
            batches: counters.batches.get(),
            delivered: counters.delivered.get(),
            time_paused: Duration::from_nanos(counters.paused.get()),
            dropped,
            disconnections,
        }
    }
}
