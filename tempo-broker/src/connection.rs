//! The part of a client connection that every worker may touch.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::{Deref, DerefMut};

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, MutexGuard};
use tempo_core::time::Nanos;

use crate::access::{Pass, User};
use crate::budget::{Budget, Lease};
use crate::dispatch::Footprint;
use crate::hub::Subscription;
use crate::inbound::{Clearance, HalfRead, Readiness};
use crate::job::{Context, Task};
use crate::outbound::{Line, Outbox, WriterOnDuty};
use crate::protocol::Info;
use crate::stats::Cause;
use crate::topics::TopicId;
use crate::transport::Socket;
use crate::watch::Activity;

/// Clients are numbered from 1.
const BROKER_ID: u64 = 0;

pub(crate) struct Connection {
    id: u64,
    /// Its place among the open connections. A later one may have the same.
    pub slot: usize,
    /// Smaller than a `SocketAddr`.
    peer: (IpAddr, u16),
    pub name: OnceLock<Box<str>>,
    /// Only where clients must log in.
    pub pass: Option<Box<Pass>>,
    reader: OnceLock<Task>,
    /// Set if there is a monitoring port.
    pub activity: OnceLock<Box<Activity>>,
    pub input: Readiness,
    pub wants_headers: AtomicBool,
    pub half_read: HalfRead,
    pub clearance: Clearance,
    /// Subscriptions that have reached their limit, for the reader to remove.
    pub spent: Mutex<Vec<Weak<Subscription>>>,
    /// Lock this before any connection's output, never after.
    pub footprint: Mutex<Footprint>,
    output: Mutex<Output>,
}

/// A connection's write half. It is locked a few times a turn, and never across a system call.
pub(crate) struct Output {
    pub outbox: Outbox,
    pub line: Line<Task>,
    /// `None` once closed, so that a lingering reference to the connection holds no descriptor.
    pub socket: Option<Arc<Socket>>,
    pub writer: WriterOnDuty,
    lease: Lease,
}

/// Settles the output's memory with the budget when it is unlocked.
pub(crate) struct OutputGuard<'a>(MutexGuard<'a, Output>);

impl Connection {
    pub fn new(
        id: u64,
        slot: usize,
        peer: SocketAddr,
        socket: Option<Arc<Socket>>,
        buffers: &Arc<Budget>,
        now: Nanos,
    ) -> Arc<Self> {
        Arc::new(Self {
            id,
            slot,
            peer: (peer.ip(), peer.port()),
            name: OnceLock::new(),
            pass: None,
            reader: OnceLock::new(),
            activity: OnceLock::new(),
            input: Readiness::default(),
            wants_headers: AtomicBool::new(false),
            half_read: HalfRead::default(),
            clearance: Clearance::default(),
            spent: Mutex::default(),
            footprint: Mutex::default(),
            output: Mutex::new(Output {
                outbox: Outbox::new(now),
                line: Line::new(),
                socket,
                writer: WriterOnDuty::default(),
                lease: buffers.lease(0),
            }),
        })
    }

    /// The publisher of the broker's own messages. It has no socket, and subscribes to nothing.
    pub fn of_the_broker(buffers: &Arc<Budget>) -> Arc<Self> {
        Self::new(BROKER_ID, usize::MAX, (Ipv4Addr::UNSPECIFIED, 0).into(), None, buffers, 0)
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn peer(&self) -> SocketAddr {
        self.peer.into()
    }

    #[inline]
    pub fn activity(&self) -> Option<&Activity> {
        self.activity.get().map(Box::as_ref)
    }

    /// False once it can no longer be written to.
    pub fn is_over_tls(&self) -> bool {
        self.output().socket.as_ref().is_some_and(|socket| socket.is_tls())
    }

    pub fn is_the_broker(&self) -> bool {
        self.id == BROKER_ID
    }

    /// The `INFO` that tells it to move.
    pub fn farewell(&self, info: &Info) -> Vec<u8> {
        info.lame_duck_line(self.id, self.peer.0, self.clearance.max_payload())
    }

    /// Makes a connection that nobody else knows yet log in, if there is a `pass`.
    pub fn with_pass(mut self: Arc<Self>, pass: Option<Box<Pass>>) -> Arc<Self> {
        Arc::get_mut(&mut self).expect("it is not shared yet").pass = pass;
        self
    }

    pub fn user(&self) -> Option<&User> {
        self.pass.as_ref()?.user()
    }

    /// Where nobody logs in, the administrators are the clients on this machine.
    pub fn is_admin(&self) -> bool {
        match &self.pass {
            Some(pass) => pass.user().is_some_and(User::is_admin),
            None => self.peer.0.to_canonical().is_loopback(),
        }
    }

    pub fn set_reader(&self, reader: Task) {
        self.reader.get_or_init(|| reader);
    }

    pub fn reader(&self) -> &Task {
        self.reader.get().expect("a connection has its reader before anybody can find it")
    }

    pub fn output(&self) -> OutputGuard<'_> {
        OutputGuard(self.output.lock())
    }

    /// Ends its output now, and counts and logs what is lost. The first cause given stands.
    pub fn disconnect(&self, cause: Cause, cx: &Context) {
        let mut output = self.output();
        let cause = output.outbox.closed_for().unwrap_or(cause);
        if let Some(activity) = self.activity() {
            activity.abandoned(output.outbox.bytes());
        }
        let (sent, lost) = output.outbox.close(cause);
        let socket = output.socket.take();
        let waiting = output.line.dismiss();
        drop(output);

        let topics = cx.topics();
        sent.messages().for_each(|(topic, copies)| topics[topic].counters.delivered.add(copies));
        lost.messages().for_each(|(topic, copies)| topics[topic].count_dropped(copies, cause));
        waiting.for_each(|task| cx.wake(&task));
        cx.wake(self.reader());

        let Some(socket) = socket else { return };
        socket.end_output();
        let dropped: usize = lost.messages().map(|(_, copies)| copies).sum();
        let is_routine =
            matches!(cause, Cause::ClientLeft | Cause::LameDuck | Cause::Restart | Cause::Shutdown);
        if is_routine && dropped == 0 {
            return tracing::debug!(client = %self, "Closed: {cause}");
        }
        tracing::warn!(client = %self, dropped, "Closed: {cause}");
        if !is_routine {
            let blamed = lost.messages().map(|(topic, _)| topic);
            for topic in blamed.chain((dropped == 0).then_some(TopicId::UNRESERVED)) {
                topics[topic].count_disconnection(cause);
            }
        }
    }

    /// The bytes that closing it would free, and for how long they have not moved.
    pub fn hoard(&self, now: Nanos) -> Hoard {
        let backlog = self.output().outbox.backlog(TopicId::UNRESERVED, now);
        let frame = self.half_read.get(now);
        Hoard {
            bytes: backlog.total + frame.map_or(0, |(memory, _)| memory),
            output_stalled_for: backlog.stalled_for.filter(|_| backlog.total > 0),
            frame_age: frame.map(|(_, age)| age),
        }
    }
}

pub(crate) struct Hoard {
    pub bytes: usize,
    pub output_stalled_for: Option<Nanos>,
    pub frame_age: Option<Nanos>,
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.peer(), self.id)?;
        self.name.get().map_or(Ok(()), |name| write!(f, "({name:?})"))?;
        self.user().map_or(Ok(()), |user| write!(f, " as {:?}", user.name))
    }
}

impl Deref for OutputGuard<'_> {
    type Target = Output;

    fn deref(&self) -> &Output {
        &self.0
    }
}

impl DerefMut for OutputGuard<'_> {
    fn deref_mut(&mut self) -> &mut Output {
        &mut self.0
    }
}

impl Drop for OutputGuard<'_> {
    fn drop(&mut self) {
        let memory = self.outbox.memory();
        self.lease.resize(memory);
    }
}

#[cfg(test)]
mod tests {
    /// The allocator's next size is 768 bytes, and an idle connection has little to spare.
    #[test]
    fn a_connection_and_its_reference_counts_take_640_bytes() {
        assert!(size_of::<super::Connection>() + 16 <= 640, "{}", size_of::<super::Connection>());
    }
}
