//! What the broker has done, and what became of every message.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, iter};

use parking_lot::Mutex;
use tempo_core::Usage;
use tempo_core::time::Nanos;

use crate::connection::Connection;
use crate::protocol::Publish;
use crate::topics::Topic;

/// A broker's figures since it started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// Connections that are open now.
    pub connections: usize,
    /// Bytes now in subscribers' backlogs, half-read frames and the overflow of full queues.
    pub buffered_bytes: usize,
    /// Answers and events that the broker has published itself. They count as unreserved traffic.
    pub own_messages: u64,
    /// Unreserved traffic, under the name `unreserved`, then each present topic.
    pub topics: Vec<TopicStats>,
    /// The sum of all the topics that have been removed. It has no share and no usage.
    pub removed: TopicStats,
}

impl Stats {
    /// The figures of the topic called `name`.
    pub fn topic(&self, name: &str) -> Option<&TopicStats> {
        self.topics.iter().find(|topic| topic.name == name)
    }
}

/// One topic's figures. Once nothing is on its way, they add up:
///
/// - `received` = `routed` + `unmatched` + `shed`
/// - `copies` = `delivered` + the sum of `dropped`
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TopicStats {
    /// Its name in the configuration.
    pub name: String,
    /// Its percentage of the workers' time.
    pub share: f64,
    /// Its worker time and waiting time, and whether it is conforming and stable. One that
    /// keeps within its `rate` conforms, whatever time it uses.
    pub usage: Usage,
    /// Bytes now in its queue.
    pub queued_bytes: usize,
    /// Messages accepted from publishers.
    pub received: u64,
    /// The bytes of their headers and payloads.
    pub received_bytes: u64,
    /// Those of them that were replies to its requests.
    pub replies: u64,
    /// Messages that had a subscriber.
    pub routed: u64,
    /// Messages that had none.
    pub unmatched: u64,
    /// Messages dropped from its queue: when full, under [`WhenSlow::DropOldest`](crate::WhenSlow),
    /// or at the shutdown deadline. Requests to the broker that it turned away count here too.
    pub shed: u64,
    /// Copies made for subscriptions.
    pub copies: u64,
    /// Their bytes, as framed for the subscribers.
    pub copied_bytes: u64,
    /// Groups of messages that were routed as one, since they had the same subject and size.
    pub batches: u64,
    /// Writes to sockets. One that carries several topics' bytes counts for the topic with the most.
    pub writes: u64,
    /// Copies written to a subscriber's socket.
    pub delivered: u64,
    /// Copies that were not.
    pub dropped: BTreeMap<Cause, u64>,
    /// Connections that the broker closed. One counts for each topic that lost copies with it,
    /// or else as unreserved.
    pub disconnections: BTreeMap<Cause, u64>,
}

/// Why copies were dropped or a connection was closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Cause {
    /// A backlog was full, and its topic drops the oldest.
    DropOldest,
    /// A backlog was full, and others could not wait for it.
    SlowConsumer,
    /// A subscriber read nothing for the write deadline.
    WriteDeadline,
    /// The memory budget was reached.
    MemoryBudget,
    /// A client did not answer PINGs.
    StaleConnection,
    /// A client broke the protocol or one of its limits.
    ProtocolViolation,
    /// A client went away.
    ClientLeft,
    /// The broker shut down.
    Shutdown,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DropOldest => "drop-oldest",
            Self::SlowConsumer => "slow consumer",
            Self::WriteDeadline => "write deadline exceeded",
            Self::MemoryBudget => "memory budget reached",
            Self::StaleConnection => "stale connection",
            Self::ProtocolViolation => "protocol violation",
            Self::ClientLeft => "client left",
            Self::Shutdown => "shutdown",
        })
    }
}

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
    bytes: usize,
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
    pub(crate) fn count_received(&self, intake: &Intake, now: Nanos) {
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

    fn counts(&self) -> [&Counter; 10] {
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
            dropped,
            disconnections,
        }
    }
}
