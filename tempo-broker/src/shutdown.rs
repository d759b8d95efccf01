//! Shutting down without losing what was accepted.
//!
//! 1. Intake: readers take what has already arrived, and route it.
//! 2. Flush: once none is left, every connection is written out and closed.
//! 3. Abort: at the deadline, what remains is dropped and counted.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::thread;
use std::time::Duration;

use tempo_core::time::{self, Nanos, nanos};

use crate::hub::Hub;
use crate::job::Task;
use crate::lame_duck::LameDuck;

/// How long a publisher that never pauses is still read.
pub(crate) const MAX_INTAKE: Nanos = 250_000_000;
/// How long the workers get to close what is left after the deadline.
const ABORT_TIME: Nanos = 1_000_000_000;

#[derive(Clone, Copy)]
enum Phase {
    Intake = 1,
    Flush,
    Abort,
}

pub(crate) struct Shutdown {
    phase: AtomicU8,
    intake_ends: AtomicU64,
    handover_began: AtomicU64,
    /// The acceptor, the connections that may yet publish, and the broker's own unrouted messages.
    sources: AtomicUsize,
    /// What may come before all this.
    pub lame_duck: LameDuck,
}

impl Default for Shutdown {
    fn default() -> Self {
        let intake_ends = AtomicU64::new(Nanos::MAX);
        Self {
            phase: AtomicU8::new(0),
            intake_ends,
            handover_began: AtomicU64::new(Nanos::MAX),
            sources: AtomicUsize::new(1),
            lame_duck: LameDuck::default(),
        }
    }
}

impl Shutdown {
    pub fn has_begun(&self) -> bool {
        self.has_reached(Phase::Intake)
    }

    pub fn is_lame_duck(&self) -> bool {
        self.lame_duck.has_begun()
    }

    pub fn is_past_intake(&self, now: Nanos) -> bool {
        now >= self.intake_ends.load(SeqCst)
    }

    pub fn is_flushing(&self) -> bool {
        self.has_reached(Phase::Flush)
    }

    pub fn is_aborting(&self) -> bool {
        self.has_reached(Phase::Abort)
    }

    pub fn begin_handover(&self, now: Nanos) {
        self.handover_began.store(now, SeqCst);
    }

    /// Since when the broker has been about to hand over to another, if it is.
    pub fn handover_began(&self) -> Option<Nanos> {
        Some(self.handover_began.load(SeqCst)).filter(|&at| at != Nanos::MAX)
    }

    pub fn source_began(&self) {
        self.sources.fetch_add(1, SeqCst);
    }

    pub fn source_ended(&self) {
        self.sources.fetch_sub(1, SeqCst);
    }

    fn has_reached(&self, phase: Phase) -> bool {
        self.phase.load(SeqCst) >= phase as u8
    }
}

/// Lets the acceptor and every connection see that something has changed.
pub(crate) fn wake_everybody(hub: &Hub, acceptor: &Task) {
    hub.scheduler.wake(acceptor, time::now());
    for (_, connection) in hub.connections.read().iter() {
        hub.scheduler.wake(connection.reader(), time::now());
    }
}

/// Leads the workers through the phases, and then lets them go.
pub(crate) fn run(hub: &Hub, acceptor: &Task) {
    let shutdown = &hub.shutdown;
    let advance = |phase: Phase, deadline: Nanos, is_done: &dyn Fn() -> bool| {
        shutdown.phase.store(phase as u8, SeqCst);
        wake_everybody(hub, acceptor);
        while !is_done() && time::now() < deadline && !hub.scheduler.is_stopped() {
            thread::sleep(Duration::from_millis(1));
        }
    };
    let (now, allowed) = (time::now(), nanos(hub.limits().shutdown_deadline));
    shutdown.intake_ends.store(now + MAX_INTAKE.min(allowed / 4), SeqCst);
    let all_closed = || hub.connections.read().is_empty();
    advance(Phase::Intake, now + allowed, &|| shutdown.sources.load(SeqCst) == 0);
    advance(Phase::Flush, now + allowed, &all_closed);
    advance(Phase::Abort, now + allowed + ABORT_TIME, &all_closed);
    hub.scheduler.stop();
}
