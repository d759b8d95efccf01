//! One subscriber's backlog: a FIFO for each topic, and the order in which they are written.
//!
//! When the subscriber is what limits the pace, its lanes divide its bandwidth by their topics'
//! shares (start-time fair queuing), and a lane that was empty goes next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::chunk::Chunk;
use super::fences::{Fences, Ticket};
use crate::topics::TopicId;

/// What a lane needs to know of its topic.
#[derive(Clone, Copy)]
pub(crate) struct LaneRules {
    pub topic: TopicId,
    pub share_percent: f64,
    pub drops_oldest: bool,
}

#[derive(Default)]
pub(super) struct Lanes {
    /// None is empty.
    lanes: BTreeMap<TopicId, Lane>,
    order: BTreeSet<(u64, TopicId)>,
    /// The start tag of the latest chunk taken.
    clock: u64,
    bytes: usize,
    memory: usize,
}

struct Lane {
    rules: LaneRules,
    chunks: VecDeque<(Chunk, Ticket)>,
    bytes: usize,
    /// Where its next chunk starts on the clock.
    start: u64,
}

impl Lanes {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    pub fn bytes_in(&self, topic: TopicId) -> usize {
        self.lanes.get(&topic).map_or(0, |lane| lane.bytes)
    }

    /// The topics that have a backlog, the one to serve next first.
    pub fn in_order(&self) -> impl Iterator<Item = TopicId> {
        self.order.iter().map(|&(_, topic)| topic)
    }

    /// Queues `chunk` in the epoch of `ticket`.
    pub fn push(&mut self, rules: LaneRules, chunk: Chunk, ticket: &Ticket, fences: &mut Fences) {
        let lane = self.lanes.entry(rules.topic).or_insert_with(|| {
            self.order.insert((self.clock, rules.topic));
            Lane { rules, chunks: VecDeque::new(), bytes: 0, start: self.clock }
        });
        lane.bytes += chunk.len();
        self.bytes += chunk.len();
        let mut left = Some(chunk);
        if let Some((last, _)) = lane.chunks.back_mut().filter(|(_, epoch)| epoch == ticket) {
            self.memory -= last.memory();
            left = left.and_then(|chunk| last.absorb(chunk));
            self.memory += last.memory();
        }
        if let Some(chunk) = left {
            self.memory += chunk.memory();
            lane.chunks.push_back((chunk, fences.duplicate(ticket)));
        }
    }

    /// Takes the next chunk of `topic`, to be written.
    pub fn pop(&mut self, topic: TopicId, fences: &mut Fences) -> Option<Chunk> {
        let lane = self.lanes.get_mut(&topic)?;
        let (chunk, _) = lane.chunks.front()?;
        self.order.remove(&(lane.start, topic));
        // A lane that was passed over, for its window, has earned nothing by that.
        self.clock = self.clock.max(lane.start);
        let length = (chunk.len() as f64 / lane.rules.share_percent) as u64 + 1;
        lane.start = self.clock.saturating_add(length);
        self.order.insert((lane.start, topic));
        self.remove(topic, 0, fences)
    }

    /// Takes the oldest chunk that may be dropped. A lane's newest never is.
    pub fn pop_droppable(&mut self, fences: &mut Fences) -> Option<(TopicId, Chunk)> {
        let droppable = self.lanes.values().filter(|lane| lane.rules.drops_oldest);
        let lane = droppable.max_by_key(|lane| lane.bytes)?;
        let older = lane.chunks.range(..lane.chunks.len() - 1);
        let index = older.into_iter().position(|(chunk, _)| !chunk.has_answers)?;
        let topic = lane.rules.topic;
        Some((topic, self.remove(topic, index, fences)?))
    }

    fn remove(&mut self, topic: TopicId, index: usize, fences: &mut Fences) -> Option<Chunk> {
        let lane = self.lanes.get_mut(&topic)?;
        let (chunk, ticket) = lane.chunks.remove(index)?;
        fences.give_back(ticket);
        lane.bytes -= chunk.len();
        self.bytes -= chunk.len();
        self.memory -= chunk.memory();
        if lane.chunks.is_empty() {
            self.order.remove(&(lane.start, topic));
            self.lanes.remove(&topic);
        }
        if self.lanes.is_empty() {
            // An idle connection holds no buffers.
            *self = Self::default();
        }
        Some(chunk)
    }
}
