//! Readiness of sockets, and alarms. Any worker between turns may ask; one does at a time.
//!
//! One idle worker keeps watch. It sleeps on the poller's descriptor without taking its events, so
//! that a busy worker can still take them while the kernel has yet to give the watcher a core.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::unix::pipe;
use mio::{Events, Interest, Poll, Registry, Token};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};
use tempo_core::time::{self, Nanos};

use crate::job::{Job, Task};
use crate::timers::{Alarm, Timers};

const LISTENER: Token = Token(usize::MAX);

/// Events or alarms taken at once: less work than a turn.
const BATCH: usize = 256;

pub(crate) enum Event {
    Listener,
    Socket { slot: usize, readable: bool, hung_up: bool, writable: bool },
    Alarm(Task),
}

pub(crate) struct Reactor {
    poller: Mutex<(Poll, Events)>,
    registry: Registry,
    /// Held by the worker that keeps watch. A byte in it ends the watch.
    watch: Mutex<pipe::Receiver>,
    interrupt: Waker,
    alarms: Mutex<Alarms>,
    /// No alarm due at or after this has rung. It is stored before an alarm's task is woken, so a
    /// task that finds its alarm still ahead of it knows that a turn is yet to come.
    rung_until: AtomicU64,
}

struct Alarms {
    timers: Timers<Task>,
    /// When the worker that is keeping watch will wake by itself, or zero if there is none.
    asleep_until: Nanos,
}

struct Interrupt(pipe::Sender);

impl Wake for Interrupt {
    fn wake(self: Arc<Self>) {
        // It fails only if the pipe is full, which ends the watch just as well.
        let _ = (&self.0).write(&[0]);
    }
}

impl Reactor {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let (sender, receiver) = pipe::new()?;
        Ok(Self {
            registry: poll.registry().try_clone()?,
            watch: Mutex::new(receiver),
            interrupt: Arc::new(Interrupt(sender)).into(),
            poller: Mutex::new((poll, Events::with_capacity(BATCH))),
            alarms: Mutex::new(Alarms { timers: Timers::new(), asleep_until: 0 }),
            rung_until: AtomicU64::new(0),
        })
    }

    pub fn watch_listener(&self, listener: &mut TcpListener) -> io::Result<()> {
        self.registry.register(listener, LISTENER, Interest::READABLE)
    }

    /// Reports changes of readiness until the socket is closed.
    pub fn watch(&self, socket: &mut TcpStream, slot: usize) -> io::Result<()> {
        self.registry.register(socket, Token(slot), Interest::READABLE | Interest::WRITABLE)
    }

    /// Sees to it that `task` is woken by `at`.
    pub fn set_alarm(&self, alarm: &mut Alarm, task: &Task, at: Nanos) {
        if alarm.rings_by(at, self.rung_until.load(Relaxed)) {
            return;
        }
        let mut alarms = self.alarms.lock();
        alarms.timers.set(alarm, at, task.clone());
        if at < alarms.asleep_until {
            alarms.asleep_until = 0;
            self.interrupt.wake_by_ref();
        }
    }

    pub fn cancel_alarm(&self, alarm: &mut Alarm) {
        self.alarms.lock().timers.cancel(alarm);
    }

    /// Handles what is ready now, unless another worker is doing so.
    pub fn poll(&self, now: Nanos, mut handle: impl FnMut(Event)) {
        let Some(mut poller) = self.poller.try_lock() else { return };
        let (poll, events) = &mut *poller;
        expect_success(poll.poll(events, Some(Duration::ZERO)));
        for event in events.iter() {
            let failed = event.is_error();
            let hung_up = event.is_read_closed() || failed;
            handle(match event.token() {
                LISTENER => Event::Listener,
                Token(slot) => Event::Socket {
                    slot,
                    readable: event.is_readable() || hung_up,
                    hung_up,
                    writable: event.is_writable() || event.is_write_closed() || failed,
                },
            });
        }
        let mut alarms = self.alarms.lock();
        for task in std::iter::from_fn(|| alarms.timers.pop_due(now)).take(BATCH) {
            self.rung_until.fetch_max(now + 1, Relaxed);
            handle(Event::Alarm(task));
        }
    }

    /// Leaves the sockets alone for a moment, unless another worker keeps watch.
    pub fn nap(&self, length: Duration) {
        if let Some(_watch) = self.watch.try_lock() {
            std::thread::sleep(length);
        }
    }

    /// Sleeps until there is something to poll for, or the scheduler has work. Returns false at once
    /// if another worker keeps watch.
    pub fn keep_watch(&self, worker: &tempo_core::Worker<Job>) -> bool {
        let Some(watch) = self.watch.try_lock() else { return false };
        worker.park_in(&self.interrupt, || {
            let mut alarms = self.alarms.lock();
            let due = alarms.timers.next_due();
            alarms.asleep_until = due.unwrap_or(Nanos::MAX);
            drop(alarms);
            let left = due.map(|due| Duration::from_nanos(due.saturating_sub(time::now())));
            let timeout = left.and_then(|left| Timespec::try_from(left).ok());
            let mut sources =
                [PollFd::new(&self.registry, PollFlags::IN), PollFd::new(&*watch, PollFlags::IN)];
            expect_success(
                rustix::event::poll(&mut sources, timeout.as_ref())
                    .map(drop)
                    .map_err(io::Error::from),
            );
            if !sources[1].revents().is_empty() {
                // Bytes that are left over only end the next watch early.
                let _ = (&*watch).read(&mut [0; 64]);
            }
            self.alarms.lock().asleep_until = 0;
        });
        true
    }
}

/// Waiting on valid descriptors fails only for a signal, which the caller's loop makes up for.
fn expect_success(result: io::Result<()>) {
    if let Err(error) = result {
        assert_eq!(error.kind(), io::ErrorKind::Interrupted, "polling failed: {error}");
    }
}
