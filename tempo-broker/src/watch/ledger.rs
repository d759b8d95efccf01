//! The connections that have come and gone, and a record of any one of them.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tempo_core::time::Nanos;

use super::activity::{Activity, Notes};
use super::subsz::Detail;
use crate::connection::Connection;
use crate::stats::{Cause, Counter};
use crate::topics::TopicId;

/// The closed connections that are remembered. With the next bound, they take about 2 MB at most.
const HISTORY: usize = 1000;
/// The memory for what one of them had subscribed to.
const SUBSCRIPTION_BYTES: usize = 1536;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(super) opened: Counter,
    closed: Mutex<Closed>,
}

#[derive(Default)]
struct Closed {
    latest: VecDeque<Arc<Record>>,
    by_cause: BTreeMap<Cause, u64>,
}

/// One connection's figures at one moment.
pub(super) struct Record {
    pub id: u64,
    pub peer: SocketAddr,
    pub is_websocket: bool,
    pub name: Option<Box<str>>,
    pub user: Option<Box<str>>,
    pub started: Nanos,
    /// When it was closed, or else when this was taken.
    pub until: Nanos,
    pub last_active: Nanos,
    pub topic: TopicId,
    pub in_msgs: u64,
    pub in_bytes: u64,
    pub out_msgs: u64,
    pub out_bytes: u64,
    pub paused: Nanos,
    pub pausing: Nanos,
    pub pending: usize,
    pub stalled_for: Option<Nanos>,
    pub subscriptions: usize,
    pub notes: Notes,
    pub end: Option<End>,
}

pub(super) struct End {
    pub cause: Cause,
    /// The oldest of its subscriptions.
    pub subscriptions: Vec<Detail>,
}

impl Ledger {
    /// Starts to count what `connection` does.
    pub fn open(&self, connection: &Connection, is_websocket: bool, now: Nanos) {
        self.opened.add(1);
        connection.activity.get_or_init(|| Box::new(Activity::new(is_websocket, now)));
    }

    /// Remembers a connection that will publish no more, while it still has its subscriptions.
    pub fn close(&self, connection: &Connection, cause: Cause, now: Nanos) {
        let Some(activity) = connection.activity() else { return };
        let cause = connection.output().outbox.closed_for().unwrap_or(cause);
        let mut bytes = 0;
        let kept = activity.subscriptions().map(|it| Detail::of(&it)).take_while(|detail| {
            bytes += detail.memory();
            bytes <= SUBSCRIPTION_BYTES
        });
        let end = Some(End { cause, subscriptions: kept.collect() });
        let record = Arc::new(Record { end, ..Record::new(connection, activity, now) });
        activity.notes.lock().is_closed = true;

        let mut closed = self.closed.lock();
        *closed.by_cause.entry(cause).or_default() += 1;
        if closed.latest.len() == HISTORY {
            closed.latest.pop_front();
        }
        closed.latest.push_back(record);
    }

    /// The connections that are not in the history yet.
    pub(super) fn open_count(&self) -> u64 {
        let closed: u64 = self.closed.lock().by_cause.values().sum();
        self.opened.get() - closed
    }

    /// The latest connections to be closed, in that order.
    pub(super) fn history(&self) -> Vec<Arc<Record>> {
        self.closed.lock().latest.iter().cloned().collect()
    }

    /// How many connections have been closed, and why.
    pub(super) fn causes(&self) -> BTreeMap<Cause, u64> {
        self.closed.lock().by_cause.clone()
    }
}

impl Record {
    /// That of a connection that is not in the history yet.
    pub fn of_open(connection: &Connection, now: Nanos) -> Option<Self> {
        Some(Self::new(connection, connection.activity()?, now)).filter(|it| !it.notes.is_closed)
    }

    fn new(connection: &Connection, activity: &Activity, now: Nanos) -> Self {
        let backlog = connection.output().outbox.backlog(TopicId::UNRESERVED, now);
        let notes = activity.notes.lock().clone();
        Self {
            id: connection.id(),
            peer: connection.peer(),
            is_websocket: activity.is_websocket,
            name: connection.name.get().cloned(),
            user: connection.user().map(|user| user.name.clone()),
            started: activity.started,
            until: now,
            last_active: activity.last_active(),
            topic: activity.last_topic(),
            in_msgs: activity.in_msgs.get(),
            in_bytes: activity.in_bytes.get(),
            out_msgs: activity.out_msgs.get(),
            out_bytes: activity.out_bytes.get(),
            paused: activity.paused.get(),
            pausing: activity.pausing.get(),
            pending: backlog.total + notes.abandoned,
            stalled_for: backlog.stalled_for,
            subscriptions: activity.subscription_count(),
            notes,
            end: None,
        }
    }

    pub fn uptime(&self) -> Nanos {
        self.until.saturating_sub(self.started)
    }

    /// Why it was closed, in nats-server's words where it has any.
    pub fn reason(&self) -> Option<String> {
        let words = match self.end.as_ref()?.cause {
            Cause::ClientLeft => "Client Closed",
            Cause::SlowConsumer => "Slow Consumer (Pending Bytes)",
            Cause::WriteDeadline => "Slow Consumer (Write Deadline)",
            Cause::MemoryBudget => "Memory Budget Reached",
            Cause::StaleConnection => "Stale Connection",
            Cause::ProtocolViolation => "Protocol Violation",
            Cause::LoginFailed => "Authentication Failure",
            Cause::Shutdown | Cause::LameDuck => "Server Shutdown",
            other => return Some(other.to_string()),
        };
        Some(words.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Budget;

    #[test]
    fn the_history_forgets_its_oldest_but_the_counts_do_not() {
        let (ledger, buffers) = (Ledger::default(), Budget::new(0));
        for id in 1..=HISTORY as u64 + 5 {
            let connection = Connection::new(id, 0, ([127, 0, 0, 1], 1).into(), None, &buffers, 0);
            ledger.open(&connection, false, 0);
            ledger.close(&connection, Cause::ClientLeft, 0);
        }
        assert!(ledger.history().iter().map(|record| record.id).eq(6..=HISTORY as u64 + 5));
        assert_eq!(ledger.causes()[&Cause::ClientLeft], HISTORY as u64 + 5);
    }
}
