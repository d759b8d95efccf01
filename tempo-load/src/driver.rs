//! The event loop of one thread, which reads and publishes on its share of the connections.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use mio::{Events, Interest, Poll, Token};
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::agenda::Agenda;
use crate::client::Client;
use crate::connection::Connection;
use crate::decode::MAX_HEAD_BYTES;
use crate::frames::{Frames, WRITE_BYTES};
use crate::inbox::Stopwatch;
use crate::layers::RECORD_BYTES;
use crate::plan::Role;
use crate::run::Shared;
use crate::schedule::{Nanos, Schedule};
use crate::stamp::Stamp;
use crate::{Error, Pace};

const READ_BYTES: usize = 256 << 10;
/// Small writes between two polls, so that polling is a small part of their cost.
const WRITES_PER_TURN: usize = 16;
/// How long after the end a stream that fell behind its schedule may go on catching up.
const GRACE: Nanos = 1_000_000_000;
/// How often to look at a full window, which another thread's reads may have opened.
const WINDOW_CHECK: Nanos = 200_000;
/// The longest sleep, and so how soon the end of the run is noticed.
const NAP: Nanos = 20_000_000;

/// A connection, and where it stands in the loop.
struct Slot {
    connection: Connection,
    read_rate: Option<u64>,
    /// Whether a read is queued, or on the agenda.
    reading: bool,
    /// Whether the end of the stream has been announced, so that a short read is not the last.
    closing: bool,
    /// Publishers that wait for the socket to have room.
    blocked: Vec<usize>,
}

/// One connection's part in publishing one stream.
struct Publisher {
    slot: usize,
    next: Stamp,
    schedule: Option<Schedule>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Publish(usize),
    /// The next read of a slot that reads slowly.
    Read(usize),
}

pub struct Driver<'a> {
    shared: &'a Shared<'a>,
    poll: Poll,
    slots: Vec<Slot>,
    publishers: Vec<Publisher>,
    /// By stream, for those that this thread publishes.
    frames: Vec<Option<Frames>>,
    /// By stream, for those that have a schedule.
    stopwatches: Vec<Option<Stopwatch>>,
    buffer: Vec<u8>,
    readable: VecDeque<usize>,
    /// A flood is always due at once, so floods take turns.
    agenda: Agenda<Task>,
    /// By stream, the publishers that wait for its window to have room.
    waiting: Vec<VecDeque<usize>>,
    publishing: bool,
}

impl<'a> Driver<'a> {
    pub fn new(shared: &'a Shared<'a>, clients: Vec<(Client, Role)>) -> io::Result<Self> {
        let streams = &shared.workload.streams;
        let warm_up = shared.workload.warm_up.as_nanos() as Nanos;
        let mut driver = Self {
            shared,
            poll: Poll::new()?,
            slots: Vec::new(),
            publishers: Vec::new(),
            frames: streams.iter().map(|_| None).collect(),
            stopwatches: streams
                .iter()
                .map(|stream| Some(Stopwatch::new(Schedule::of(stream)?, warm_up)))
                .collect(),
            buffer: vec![0; MAX_HEAD_BYTES + RECORD_BYTES + READ_BYTES],
            readable: VecDeque::new(),
            agenda: Agenda::new(),
            waiting: vec![VecDeque::new(); streams.len()],
            publishing: true,
        };
        for (slot, (client, role)) in clients.into_iter().enumerate() {
            let mut connection = Connection::new(client, role.inboxes)?;
            let interest = Interest::READABLE | Interest::WRITABLE;
            driver.poll.registry().register(&mut connection.socket, Token(slot), interest)?;
            let read_rate = role.read_rate;
            driver.slots.push(Slot {
                connection,
                read_rate,
                reading: false,
                closing: false,
                blocked: Vec::new(),
            });
            for next in role.publishes {
                let stream = &streams[next.stream()];
                driver.frames[next.stream()].get_or_insert_with(|| Frames::new(stream));
                driver.publishers.push(Publisher { slot, next, schedule: Schedule::of(stream) });
                driver.plan(driver.publishers.len() - 1, 0);
            }
        }
        Ok(driver)
    }

    /// Runs until told to stop, and returns the latencies of each stream.
    pub fn run(mut self) -> Result<Vec<Option<Stopwatch>>, Error> {
        let mut events = Events::with_capacity(1024);
        while !self.shared.stop.load(Relaxed) {
            self.wait(&mut events)?;
            for _ in 0..self.readable.len() {
                let slot = self.readable.pop_front().expect("counted above");
                self.read(slot)?;
            }
            let now = self.shared.now();
            self.reopen_windows(now);
            self.work(now, events.iter().count() == events.capacity());
            if self.publishing
                && now >= self.shared.end
                && (self.caught_up() || now >= self.shared.end + GRACE)
            {
                self.publishing = false;
                self.shared.publishing.fetch_sub(1, Release);
            }
        }
        Ok(self.stopwatches)
    }

    /// Sleeps until a socket is ready or a task is due.
    fn wait(&mut self, events: &mut Events) -> io::Result<()> {
        let longest = if self.waiting.iter().all(VecDeque::is_empty) { NAP } else { WINDOW_CHECK };
        let due = self.agenda.next_due().unwrap_or(Nanos::MAX);
        let sleep = due.saturating_sub(self.shared.now()).min(longest);
        if sleep > 0 && self.readable.is_empty() {
            // mio would round the time up to a millisecond, so wait on the poller itself.
            let timeout = Timespec { tv_sec: 0, tv_nsec: sleep as _ };
            let poller = &mut [PollFd::new(self.poll.registry(), PollFlags::IN)];
            rustix::io::retry_on_intr(|| rustix::event::poll(poller, Some(&timeout)))?;
        }
        self.poll.poll(events, Some(Duration::ZERO))?;
        for event in events.iter() {
            let Token(index) = event.token();
            let slot = &mut self.slots[index];
            slot.closing |= event.is_read_closed() || event.is_error();
            if (event.is_readable() || slot.closing) && !std::mem::replace(&mut slot.reading, true)
            {
                self.readable.push_back(index);
            }
            if event.is_writable() {
                slot.connection.writable = true;
                slot.connection.flush();
                for publisher in std::mem::take(&mut slot.blocked) {
                    self.plan(publisher, self.shared.now());
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, index: usize) -> Result<(), Error> {
        let (slot, shared) = (&mut self.slots[index], self.shared);
        // A slow reader takes a millisecond's worth at a time.
        let throttle =
            slot.read_rate.map(|rate| (rate, shared.now())).filter(|&(_, now)| now < shared.end);
        let limit =
            throttle.map_or(READ_BYTES, |(rate, _)| (rate as usize / 1000).clamp(1, READ_BYTES));
        let len = slot
            .connection
            .read(&mut self.buffer, limit, &mut self.stopwatches, || shared.now())?;
        for inbox in &mut slot.connection.inboxes {
            inbox.report(&shared.tallies[inbox.stream]);
        }
        match throttle {
            // `reading` stays set, so the slot is never read or counted again.
            _ if slot.connection.closed => _ = shared.disconnections.fetch_add(1, Relaxed),
            Some((rate, now)) if len > 0 => {
                let rested = now + len as u64 * 1_000_000_000 / rate;
                self.agenda.push(rested, Task::Read(index));
            }
            _ if len == limit || slot.closing => self.readable.push_back(index),
            _ => slot.reading = false,
        }
        Ok(())
    }

    /// Lets the publisher that has waited longest into each window that has room.
    fn reopen_windows(&mut self, now: Nanos) {
        for stream in 0..self.waiting.len() {
            if let Some(index) =
                self.waiting[stream].pop_front_if(|_| room(self.shared, stream) > 0)
            {
                self.plan(index, now);
            }
        }
    }

    /// Does some of the tasks that are due.
    fn work(&mut self, now: Nanos, more_events: bool) {
        // Floods yield to reading, or they would overrun their own subscribers.
        let behind = more_events || !self.readable.is_empty();
        let mut bytes = 0;
        for _ in 0..WRITES_PER_TURN {
            let Some(task) = self.agenda.pop_due(now) else { break };
            match task {
                Task::Read(slot) => self.readable.push_back(slot),
                Task::Publish(index) => match self.publishers[index].schedule {
                    _ if !self.publishing => {}
                    None if behind => self.plan(index, now + 1),
                    _ => bytes += self.publish(index, now),
                },
            }
            if bytes >= WRITE_BYTES / 2 {
                break;
            }
        }
    }

    /// Makes one write for a publisher, and returns its size.
    fn publish(&mut self, index: usize, now: Nanos) -> usize {
        let publisher = &mut self.publishers[index];
        let (slot, stream) = (&mut self.slots[publisher.slot], publisher.next.stream());
        if !slot.connection.flush() {
            slot.blocked.push(index);
            return 0;
        }
        let limit = match publisher.schedule {
            Some(schedule) => {
                let due = schedule.count_due(publisher.next, now.min(self.shared.end));
                due.saturating_sub(publisher.next.sequence()).max(1)
            }
            None => room(self.shared, stream),
        };
        if limit == 0 {
            self.waiting[stream].push_back(index);
            return 0;
        }
        let frames = self.frames[stream].as_mut().expect("made with the publisher");
        let batch = frames.batch(publisher.next, limit);
        let (sent, len) = (slot.connection.publish(&batch), batch.bytes.len());
        publisher.next = publisher.next.plus(sent);
        self.shared.tallies[stream].sent.fetch_add(sent, Relaxed);
        self.plan(index, now);
        len
    }

    /// Puts a publisher's next write on the agenda, unless it has sent its last.
    fn plan(&mut self, index: usize, now: Nanos) {
        let Publisher { next, schedule, .. } = self.publishers[index];
        let due = schedule.map_or(now, |schedule| schedule.due(next));
        if due <= self.shared.end {
            self.agenda.push(due, Task::Publish(index));
        }
    }

    fn caught_up(&self) -> bool {
        let done = |publisher: &Publisher| {
            publisher.schedule.is_none_or(|schedule| schedule.due(publisher.next) > self.shared.end)
        };
        self.publishers.iter().all(done)
    }
}

/// How many more messages a stream's window admits.
fn room(shared: &Shared, index: usize) -> u64 {
    let stream = &shared.workload.streams[index];
    let Pace::Window(window) = stream.pace else { return u64::MAX };
    window.saturating_sub(shared.owed(index).div_ceil(stream.copies()))
}
