//! Keeps a flood out of the kernel's buffers, where nothing can overtake it.
//!
//! NATS has no acknowledgements, but a client answers a PING once it has read everything before
//! it. So on a connection that mixes topics, PINGs go between the chunks, and each topic may have
//! only a window of bytes that no PONG has confirmed. A light topic never fills its own.

use std::collections::VecDeque;

use foldhash::HashMap;
use tempo_core::time::Nanos;

use crate::topics::TopicId;

/// What a reader of 10 MB/s gets through in 6.5 ms.
const MIN_SIZE: usize = 64 << 10;
/// Beyond this the kernel's own buffers are the smaller limit, so a client that never answers
/// ends up not being asked.
const MAX_SIZE: usize = 32 << 20;
/// How much later than at best a PONG may come before the window shrinks.
const TARGET_QUEUING: Nanos = 250_000;
/// How long a topic waits for a PONG before the window is doubled instead.
const PATIENCE: Nanos = 20_000_000;

pub(super) struct Window {
    size: usize,
    unconfirmed: HashMap<TopicId, usize>,
    /// The sum of those.
    in_flight: usize,
    /// What has been sent since the latest PING.
    unasked: Probe,
    asked: VecDeque<Probe>,
    best_round_trip: Nanos,
    /// When the latest PING went out, PONG came in or patience ran out.
    last_event: Nanos,
}

#[derive(Default)]
struct Probe {
    sent: Vec<(TopicId, usize)>,
    bytes: usize,
    at: Nanos,
}

impl Window {
    pub fn new() -> Self {
        Self {
            size: 4 * MIN_SIZE,
            unconfirmed: HashMap::default(),
            in_flight: 0,
            unasked: Probe::default(),
            asked: VecDeque::new(),
            best_round_trip: Nanos::MAX,
            last_event: 0,
        }
    }

    pub fn is_open_for(&self, topic: TopicId) -> bool {
        self.size >= MAX_SIZE || self.unconfirmed.get(&topic).is_none_or(|&bytes| bytes < self.size)
    }

    /// Notes a chunk, and says whether a PING must follow it.
    pub fn sent(&mut self, topic: TopicId, bytes: usize) -> bool {
        if self.size >= MAX_SIZE && !self.asked.is_empty() {
            return false;
        }
        *self.unconfirmed.entry(topic).or_default() += bytes;
        match self.unasked.sent.last_mut() {
            Some((last, sum)) if *last == topic => *sum += bytes,
            _ => self.unasked.sent.push((topic, bytes)),
        }
        self.unasked.bytes += bytes;
        self.in_flight += bytes;
        self.unasked.bytes >= self.size / 4
    }

    /// Notes a PING, whatever it was sent for.
    pub fn pinged(&mut self, now: Nanos) {
        self.asked.push_back(Probe { at: now, ..std::mem::take(&mut self.unasked) });
        self.last_event = now;
    }

    /// Notes a PONG. One that was read late says nothing about the client, so is not `timely`.
    pub fn ponged(&mut self, now: Nanos, timely: bool) {
        let Some(probe) = self.asked.pop_front() else { return };
        for (topic, bytes) in probe.sent {
            match self.unconfirmed.get_mut(&topic) {
                Some(unconfirmed) if *unconfirmed > bytes => *unconfirmed -= bytes,
                _ => _ = self.unconfirmed.remove(&topic),
            }
        }
        self.in_flight -= probe.bytes;
        self.last_event = now;
        let round_trip = now.saturating_sub(probe.at);
        self.best_round_trip = self.best_round_trip.min(round_trip);
        if !timely {
            return;
        }
        // The best round trip is the path and the client's own delay. The rest is queuing.
        let best = self.best_round_trip;
        let slack = TARGET_QUEUING.max(best / 4);
        if round_trip - best > slack {
            self.size = (self.size - self.size / 8).max(MIN_SIZE);
        } else if self.in_flight + probe.bytes >= self.size {
            self.size = (self.size + self.size / 8).min(MAX_SIZE / 2);
        }
    }

    /// When to call [`lose_patience`](Self::lose_patience), if a topic is being held back.
    pub fn deadline(&self) -> Nanos {
        self.last_event + PATIENCE
    }

    pub fn lose_patience(&mut self, now: Nanos) {
        self.size = (self.size * 2).min(MAX_SIZE);
        self.last_event = now;
    }
}
