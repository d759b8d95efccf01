//! What the broker has done, and what became of every message.

mod counters;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use tempo_core::Usage;

pub(crate) use self::counters::{Counter, Counters, Intake};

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
    /// How long its publishers have been paused for subscribers that were behind, all added up.
    pub time_paused: Duration,
    /// Connections that the broker closed. One counts for each topic that lost copies with it,
    /// or else as unreserved.
    pub disconnections: BTreeMap<Cause, u64>,
}

impl TopicStats {
    /// The messages and copies that were dropped while somebody still wanted them.
    pub(crate) fn lost(&self) -> u64 {
        let losses = self
            .dropped
            .iter()
            .filter(|(cause, _)| !matches!(cause, Cause::ClientLeft | Cause::Shutdown));
        self.shed + losses.map(|(_, copies)| copies).sum::<u64>()
    }
}

/// Why copies were dropped or a connection was closed.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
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
    /// A client did not log in.
    LoginFailed,
    /// A reload removed or changed a client's user.
    LoginRevoked,
    /// A client went away.
    ClientLeft,
    /// The broker sent a client away, in lame-duck mode.
    LameDuck,
    /// The client could not stay through a restart in place, as one on TLS cannot.
    Restart,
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
            Self::LoginFailed => "login failed",
            Self::LoginRevoked => "login revoked",
            Self::ClientLeft => "client left",
            Self::LameDuck => "lame-duck mode",
            Self::Restart => "restart",
            Self::Shutdown => "shutdown",
        })
    }
}
