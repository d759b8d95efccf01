//! Everything that waits to be written to one connection, and what goes next.

use std::mem;

use tempo_core::time::Nanos;

use super::chunk::Chunk;
use super::fences::{Fences, Ticket};
use super::lanes::{LaneRules, Lanes};
use super::window::Window;
use super::wire::{Tally, Wire};
use crate::protocol::reply::PING;
use crate::stats::Cause;
use crate::topics::{Generation, Term, TopicId};

/// A lane with less than this may pass one that waits for its window.
const LIGHT_LANE: usize = 2 * Chunk::TARGET;

pub(crate) struct Outbox {
    state: State,
    lanes: Lanes,
    fences: Fences,
    /// Bytes behind fences.
    fenced: usize,
    /// PINGs that go ahead of every lane.
    pings: u32,
    /// `None` while a worker is writing it: taking it is the claim on the socket's write half.
    wire: Option<Wire>,
    /// The bytes and the memory on the wire, also while it is away.
    wire_bytes: usize,
    wire_memory: usize,
    /// False from a write that the socket would not take whole until it signals room.
    writable: bool,
    /// Whether the socket has signalled room during the current write.
    signalled: bool,
    /// When the socket last took bytes.
    last_progress: Nanos,
    /// Counts additions, and the count when there was last nothing left to write.
    added: u64,
    flushed: u64,
    mix: Mix,
    /// Whether the client's input is backed up, so that its PONGs are read late or not at all.
    deaf: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    /// It takes no more messages, but writes those it has.
    Sealed,
    Closed(Cause),
}

/// Which topics a connection has received.
enum Mix {
    None,
    One(TopicId),
    Several(Box<Window>),
}

/// A point in an outbox's history, to ask later whether everything up to it has been written.
#[derive(Clone, Copy)]
pub(crate) struct Mark(u64);

/// Where a chunk waits.
pub(crate) enum Spot {
    Wire(TopicId),
    Lane(TopicId),
    Fence,
}

/// How far behind a subscriber is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backlog {
    /// Bytes in the lane that was asked about.
    pub lane: usize,
    /// Bytes in all.
    pub total: usize,
    /// For how long its socket has refused bytes, if it does.
    pub stalled_for: Option<Nanos>,
    /// Whether the subscriber is what holds the backlog up, and not the broker's own writing.
    pub is_its_own: bool,
}

impl Outbox {
    pub fn new(now: Nanos) -> Self {
        Self {
            state: State::Open,
            lanes: Lanes::default(),
            fences: Fences::default(),
            fenced: 0,
            pings: 0,
            wire: Some(Wire::default()),
            wire_bytes: 0,
            wire_memory: 0,
            writable: true,
            signalled: false,
            last_progress: now,
            added: 0,
            flushed: 0,
            mix: Mix::None,
            deaf: false,
        }
    }

    pub fn bytes(&self) -> usize {
        self.lanes.bytes() + self.fenced + self.pings as usize * PING.len() + self.wire_bytes
    }

    pub fn bytes_in(&self, topic: TopicId) -> usize {
        self.lanes.bytes_in(topic)
    }

    pub fn memory(&self) -> usize {
        self.lanes.memory() + self.fenced + self.wire_memory
    }

    pub fn backlog(&self, topic: TopicId, now: Nanos) -> Backlog {
        Backlog {
            lane: self.lanes.bytes_in(topic),
            total: self.bytes(),
            stalled_for: (!self.writable).then(|| now.saturating_sub(self.last_progress)),
            is_its_own: self.is_refusing(),
        }
    }

    /// Whether it takes all that it is given, and so would soon have nothing to read.
    pub fn is_keeping_up(&self) -> bool {
        // What a publisher has gathered and not yet flushed is no backlog.
        self.state == State::Open && !self.is_refusing() && self.bytes() < 8 * Chunk::TARGET
    }

    fn is_refusing(&self) -> bool {
        !self.writable || self.held_until().is_some()
    }

    /// Whether nothing is left to write, and nothing is on its way here.
    pub fn is_drained(&self) -> bool {
        self.bytes() == 0 && self.fences.is_clear()
    }

    pub fn closed_for(&self) -> Option<Cause> {
        if let State::Closed(cause) = self.state { Some(cause) } else { None }
    }

    pub fn is_sealed(&self) -> bool {
        self.state == State::Sealed
    }

    // Adding.

    /// Announces that messages are being routed here, so that a later fence waits for them.
    pub fn announce(&mut self) -> Option<Ticket> {
        (self.state == State::Open).then(|| self.fences.ticket())
    }

    /// Notes which terms have ended by `generation`. Call it before each delivery.
    pub fn review(&mut self, generation: Generation, end_of: impl Fn(Term) -> Option<Generation>) {
        self.lanes.review(generation, end_of);
    }

    /// Queues what was announced, or says why it is lost.
    pub fn deliver(
        &mut self,
        ticket: Ticket,
        rules: LaneRules,
        chunks: impl Iterator<Item = Chunk>,
    ) -> Result<Mark, Cause> {
        if let Some(cause) = self.closed_for() {
            return Err(cause);
        }
        for chunk in chunks {
            match self.mix {
                _ if chunk.messages == 0 => {}
                Mix::None => self.mix = Mix::One(rules.term.topic),
                Mix::One(topic) if topic != rules.term.topic => {
                    self.mix = Mix::Several(Box::new(Window::new()));
                }
                _ => {}
            }
            self.lanes.push(rules, chunk, !self.writable, &ticket, &mut self.fences);
        }
        self.fences.give_back(ticket);
        Ok(self.mark())
    }

    /// Drops the oldest messages of lanes that allow it, until less than `limit` is left.
    pub fn trim(&mut self, limit: usize) -> Tally {
        let mut dropped = Tally::default();
        while self.bytes() >= limit
            && let Some((topic, chunk)) = self.lanes.pop_droppable(&mut self.fences)
        {
            dropped.add(topic, chunk.messages, chunk.len());
        }
        dropped
    }

    /// Sends `frame` after everything that has been routed here so far, in every lane.
    pub fn send_after_all(&mut self, frame: &[u8]) -> Mark {
        if self.state == State::Open {
            self.fences.put_up(frame);
            self.fenced += frame.len();
        }
        self.mark()
    }

    /// Sends a PING ahead of every lane.
    pub fn ping(&mut self, now: Nanos) -> Mark {
        if self.state == State::Open {
            self.pings += 1;
            if let Mix::Several(window) = &mut self.mix {
                window.pinged(now);
            }
        }
        self.mark()
    }

    pub fn ponged(&mut self, now: Nanos) -> Mark {
        if let Mix::Several(window) = &mut self.mix {
            window.ponged(now, !self.deaf);
        }
        self.mark()
    }

    /// Suspends the window while the client's input is backed up, and resumes it.
    pub fn set_deaf(&mut self, deaf: bool) -> Mark {
        self.deaf = deaf;
        self.mark()
    }

    fn mark(&mut self) -> Mark {
        self.added += 1;
        Mark(self.added)
    }

    // Writing.

    pub fn has_written(&self, mark: Mark) -> bool {
        self.flushed >= mark.0
    }

    pub fn last_written(&self) -> Nanos {
        self.last_progress
    }

    pub fn signal_room(&mut self) {
        (self.writable, self.signalled) = (true, true);
    }

    /// The topic that a write would serve, if one is possible now.
    pub fn next_topic(&self) -> Option<TopicId> {
        let wire = self.wire.as_ref().filter(|_| self.writable)?;
        let has_control = self.pings > 0 || self.fences.is_due();
        self.next_lane().or(wire.first_topic()).or(has_control.then_some(TopicId::UNRESERVED))
    }

    /// If nothing but the window holds a lane back: that lane, and when to stop waiting for it.
    pub fn held_until(&self) -> Option<(TopicId, Nanos)> {
        let Mix::Several(window) = &self.mix else { return None };
        let held = self.writable && self.wire.is_some() && self.next_topic().is_none();
        Some((self.lanes.in_order().next().filter(|_| held)?, window.deadline()))
    }

    /// Claims the write half, with about `limit` bytes on it if there are that many.
    pub fn begin_write(&mut self, limit: usize, now: Nanos) -> Option<Wire> {
        if self.held_until().is_some_and(|(_, deadline)| now >= deadline)
            && let Mix::Several(window) = &mut self.mix
        {
            window.lose_patience(now);
        }
        // Control frames are charged with the messages that they go out with.
        let topic = self.next_topic()?;
        let mut wire = self.wire.take()?;
        if self.pings > 0 {
            wire.push(topic, Chunk::control(PING.repeat(mem::take(&mut self.pings) as usize)));
        }
        while wire.has_room(limit) {
            if let Some(frames) = self.fences.take_due() {
                self.fenced -= frames.len();
                wire.push(topic, Chunk::control(frames));
                continue;
            }
            let Some(topic) = self.next_lane() else { break };
            let Some(chunk) = self.lanes.pop(topic, &mut self.fences) else { break };
            let bytes = chunk.len();
            wire.push(topic, chunk);
            if let Mix::Several(window) = &mut self.mix
                && !self.deaf
                && window.sent(topic, bytes)
            {
                window.pinged(now);
                wire.push(topic, Chunk::control(PING.to_vec()));
            }
        }
        (self.wire_bytes, self.wire_memory) = (wire.bytes(), wire.memory());
        self.signalled = false;
        Some(wire)
    }

    /// Gives the write half back. If the outbox has been closed meanwhile, close it again.
    pub fn end_write(&mut self, wire: Wire, written: usize, offered: usize, now: Nanos) {
        if written > 0 {
            self.last_progress = now;
        }
        self.writable = written == offered || self.signalled;
        (self.wire_bytes, self.wire_memory) = (wire.bytes(), wire.memory());
        self.wire = Some(wire);
        if self.bytes() == 0 {
            self.flushed = self.added;
        }
    }

    fn next_lane(&self) -> Option<TopicId> {
        let mut lanes = self.lanes.in_order();
        let (Mix::Several(window), false) = (&self.mix, self.deaf) else { return lanes.next() };
        // Floods keep their places, or equal windows would give them equal shares.
        let first = lanes.next();
        let light = lanes.filter(|&topic| self.lanes.bytes_in(topic) < LIGHT_LANE);
        first.into_iter().chain(light).find(|&topic| window.is_open_for(topic))
    }

    // Handing over.

    /// Takes everything out, in an order in which it may be written. No turn may be in progress.
    pub fn hand_over(&mut self) -> Vec<(Spot, Chunk)> {
        let settled = self.wire.take().map(Wire::into_chunks).unwrap_or_default();
        let mut all =
            Vec::from_iter(settled.into_iter().map(|(it, chunk)| (Spot::Wire(it), chunk)));
        loop {
            // Terms are not handed over, so the order that they demand is settled now.
            let settles = self.lanes.is_between_terms();
            if let Some(frames) = self.fences.take_due() {
                let spot = if settles { Spot::Wire(TopicId::UNRESERVED) } else { Spot::Fence };
                all.push((spot, Chunk::control(frames)));
                continue;
            }
            let Some(topic) = self.lanes.in_order().next() else { return all };
            let spot = if settles { Spot::Wire(topic) } else { Spot::Lane(topic) };
            all.extend(self.lanes.pop(topic, &mut self.fences).map(|chunk| (spot, chunk)));
        }
    }

    /// Puts `chunk` straight onto the wire, where nothing overtakes it. No write may be in progress.
    pub fn settle(&mut self, topic: TopicId, chunk: Chunk) {
        let wire = self.wire.as_mut().expect("nobody is writing");
        wire.push(topic, chunk);
        (self.wire_bytes, self.wire_memory) = (wire.bytes(), wire.memory());
    }

    // Closing.

    pub fn seal(&mut self) {
        if self.state == State::Open {
            self.state = State::Sealed;
        }
    }

    /// Gives up on everything. Returns the messages that turn out to have been written, and the
    /// rest.
    pub fn close(&mut self, cause: Cause) -> (Tally, Tally) {
        self.state = State::Closed(self.closed_for().unwrap_or(cause));
        let mut lost = Tally::default();
        let sent = self.wire.take().map(|wire| wire.abandon(&mut lost)).unwrap_or_default();
        while let Some(topic) = self.lanes.in_order().take(1).last() {
            while let Some(chunk) = self.lanes.pop(topic, &mut self.fences) {
                lost.add(topic, chunk.messages, 0);
            }
        }
        (self.fences, self.fenced) = (Fences::default(), 0);
        (self.wire_bytes, self.wire_memory) = (0, 0);
        self.pings = 0;
        (sent, lost)
    }
}
