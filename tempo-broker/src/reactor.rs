//! Readiness of sockets, and alarms. Any worker between turns may ask; one does at a time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Registry, Token};
use parking_lot::Mutex;
use tempo_core::time::{self, Nanos};

use crate::job::{Job, Task};
use crate::timers::{Alarm, Timers};

const LISTENER: Token = Token(usize::MAX);
const INTERRUPT: Token = Token(usize::MAX - 1);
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
    interrupt: Waker,
    alarms: Mutex<Alarms>,
    /// No alarm due at or after this has rung. It is stored before an alarm's task is woken, so a
    /// task that finds its alarm still ahead of it knows that a turn is yet to come.
    rung_until: AtomicU64,
}

struct Alarms {
    timers: Timers<Task>,
    /// When the worker that is asleep in the poller will wake by itself, or zero if there is none.
    asleep_until: Nanos,
}

struct Interrupt(mio::Waker);

impl Wake for Interrupt {
    fn wake(self: Arc<Self>) {
        self.0.wake().expect("the poller outlives its waker");
    }
}

impl Reactor {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            registry: poll.registry().try_clone()?,
            interrupt: Arc::new(Interrupt(mio::Waker::new(poll.registry(), INTERRUPT)?)).into(),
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

    /// Handles what is ready now. Returns false if another worker has the poller.
    pub fn poll(&self, mut handle: impl FnMut(Event)) -> bool {
        let Some(mut poller) = self.poller.try_lock() else { return false };
        let (poll, events) = &mut *poller;
        fill(events, poll, Some(Duration::ZERO));
        self.deliver(events, |event, _| handle(event));
        true
    }

    /// Leaves the sockets alone for a moment. Another worker that has the poller keeps it.
    pub fn nap(&self, length: Duration) {
        if let Some(_poller) = self.poller.try_lock() {
            std::thread::sleep(length);
        }
    }

    /// Sleeps until something is ready or the scheduler has work, and handles what is. Returns
    /// false at once if another worker has the poller.
    pub fn wait(&self, worker: &tempo_core::Worker<Job>, handle: impl FnMut(Event, Nanos)) -> bool {
        let Some(mut poller) = self.poller.try_lock() else { return false };
        let (poll, events) = &mut *poller;
        events.clear();
        worker.park_in(&self.interrupt, || {
            let mut alarms = self.alarms.lock();
            let due = alarms.timers.next_due();
            alarms.asleep_until = due.unwrap_or(Nanos::MAX);
            drop(alarms);
            fill(
                events,
                poll,
                due.map(|due| Duration::from_nanos(due.saturating_sub(time::now()))),
            );
        });
        self.deliver(events, handle);
        true
    }

    fn deliver(&self, events: &Events, mut handle: impl FnMut(Event, Nanos)) {
        let now = time::now();
        for event in events {
            let failed = event.is_error();
            let hung_up = event.is_read_closed() || failed;
            let event = match event.token() {
                INTERRUPT => continue,
                LISTENER => Event::Listener,
                Token(slot) => Event::Socket {
                    slot,
                    readable: event.is_readable() || hung_up,
                    hung_up,
                    writable: event.is_writable() || event.is_write_closed() || failed,
                },
            };
            handle(event, now);
        }
        let mut alarms = self.alarms.lock();
        alarms.asleep_until = 0;
        for task in std::iter::from_fn(|| alarms.timers.pop_due(now)).take(BATCH) {
            self.rung_until.store(now + 1, Relaxed);
            handle(Event::Alarm(task), now);
        }
    }
}

fn fill(events: &mut Events, poll: &mut Poll, timeout: Option<Duration>) {
    if let Err(error) = poll.poll(events, timeout) {
        assert_eq!(error.kind(), io::ErrorKind::Interrupted, "polling failed: {error}");
    }
}
