//! A worker thread: poll, take a turn, and again; sleep when there is none.

use std::sync::Arc;

use tempo_core::time::{self, Nanos};

use crate::dispatch::Desk;
use crate::hub::Hub;
use crate::inbound::read_buffer;
use crate::job::{Job, Task};
use crate::lull::{Lull, NAP};
use crate::outbound::call_writer;
use crate::reactor::Event;

/// Polling between turns is what lets a quiet connection in. After a turn shorter than this, the
/// system call would cost more than it could save.
const POLL_INTERVAL: Nanos = 40_000;

pub(crate) struct Worker {
    pub hub: Arc<Hub>,
    turns: tempo_core::Worker<Job>,
    acceptor: Task,
}

/// What a worker reuses from turn to turn, so that connections need not hold it.
pub(crate) struct Scratch {
    pub input: Vec<u8>,
    pub desk: Desk,
    pub lull: Lull,
}

impl Worker {
    pub fn new(hub: Arc<Hub>, acceptor: Task) -> Self {
        Self { turns: hub.scheduler.worker(), hub, acceptor }
    }

    pub fn run(self) {
        let mut scratch =
            Scratch { input: read_buffer(), desk: Desk::default(), lull: Lull::default() };
        let (mut now, mut next_poll) = (time::now(), 0);
        while !self.hub.scheduler.is_stopped() {
            if now >= next_poll {
                self.hub.reactor.poll(now, |event| self.on(event, now));
                now = time::now();
                next_poll = now + POLL_INTERVAL;
            }
            match self.turns.next_turn(now) {
                Some(turn) => now = Job::run(turn, &self, &mut scratch, now),
                None => {
                    self.idle(&mut scratch.lull, now);
                    (now, next_poll) = (time::now(), 0);
                }
            }
        }
    }

    fn idle(&self, lull: &mut Lull, now: Nanos) {
        if lull.should_nap(now) {
            self.hub.reactor.nap(NAP);
        }
        // One idle worker waits for the sockets. The others are woken when it needs help.
        if !self.hub.reactor.keep_watch(&self.turns) {
            self.turns.park();
        }
    }

    pub fn wake(&self, task: &Task, now: Nanos) {
        self.turns.wake(task, now);
    }

    pub fn has_work(&self) -> bool {
        self.turns.has_work()
    }

    fn on(&self, event: Event, now: Nanos) {
        match event {
            Event::Alarm(task) => self.wake(&task, now),
            Event::Listener => self.wake(&self.acceptor, now),
            Event::Socket { slot, readable, hung_up, writable } => {
                // The slot may have been reused since. A false alarm costs one system call.
                let connections = self.hub.connections.read();
                let Some(connection) = connections.get(slot) else { return };
                if readable {
                    connection.input.signal(hung_up);
                    self.wake(connection.reader(), now);
                }
                if writable {
                    let mut output = connection.output();
                    output.outbox.signal_room();
                    call_writer(connection, &mut output, self, now);
                    if output.socket.as_ref().is_some_and(|socket| socket.owes_answer()) {
                        connection.input.signal(false);
                        self.wake(connection.reader(), now);
                    }
                }
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // A panic may leave claims and tickets behind, for which the others would wait for ever.
        if std::thread::panicking() {
            tracing::error!("A worker has panicked, and the broker stops");
            self.hub.scheduler.stop();
        }
    }
}
