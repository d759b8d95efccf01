//! One subscriber's backlog: a FIFO for each topic, and the order in which they are written.
//!
//! When the subscriber is what limits the pace, its lanes divide its bandwidth by their topics'
//! shares (start-time fair queuing), and a lane that was empty goes next. After a change of topics,
//! a lane is passed over while its next chunk has to wait for those of an earlier [`Term`].

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use super::chunk::Chunk;
use super::fences::{Fences, Ticket};
use crate::config::WhenSlow;
use crate::topics::{Generation, Predecessors, Term, Topic, TopicId};

/// More than two writes take, so the subscriber is behind, and a copy delays nothing.
const LONG_BACKLOG: usize = 640 << 10;

/// What a lane needs to know of its topic.
#[derive(Clone, Copy)]
pub(crate) struct LaneRules {
    /// The term of the messages that are being added, and when it ended if it has.
    pub term: Term,
    pub ended: Option<Generation>,
    pub share_percent: f64,
    pub drops_oldest: bool,
}

impl LaneRules {
    pub fn of(topic: &Topic, term: Term, ended: Option<Generation>) -> Self {
        let share_percent = topic.scheduled.share().as_percent();
        Self { term, ended, share_percent, drops_oldest: topic.when_slow == WhenSlow::DropOldest }
    }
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
    /// The generation that the chunks' terms have been compared with.
    reviewed: Generation,
    changeover: Option<Box<Changeover>>,
}

/// The chunks whose terms have ended.
#[derive(Default)]
struct Changeover {
    chunks: Predecessors,
    /// The largest share that has waited for them. They are written with at least that.
    share_percent: f64,
}

struct Queued {
    chunk: Chunk,
    ticket: Ticket,
    /// Of its term.
    began: Generation,
    ended: Option<Generation>,
}

struct Lane {
    rules: LaneRules,
    /// Oldest term first.
    chunks: VecDeque<Queued>,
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

    /// Whether any chunk is of a term that has ended.
    pub fn is_between_terms(&self) -> bool {
        self.changeover.is_some()
    }

    pub fn bytes_in(&self, topic: TopicId) -> usize {
        self.lanes.get(&topic).map_or(0, |lane| lane.bytes)
    }

    /// The topics that have something to write, the one to serve next first.
    pub fn in_order(&self) -> impl Iterator<Item = TopicId> {
        self.order.iter().map(|&(_, topic)| topic).filter(|topic| {
            let holds_up = |changeover: &Changeover| {
                changeover.chunks.hold_up(self.lanes[topic].chunks[0].began)
            };
            !self.changeover.as_deref().is_some_and(holds_up)
        })
    }

    /// Notes which terms have ended by `generation`. Call it before each [`push`](Self::push).
    pub fn review(&mut self, generation: Generation, end_of: impl Fn(Term) -> Option<Generation>) {
        if mem::replace(&mut self.reviewed, generation) == generation || self.lanes.is_empty() {
            return;
        }
        for (&topic, lane) in &mut self.lanes {
            for queued in lane.chunks.iter_mut().rev().take_while(|queued| queued.ended.is_none()) {
                queued.ended = end_of(Term { topic, began: queued.began });
                let Some(ended) = queued.ended else { break };
                self.changeover.get_or_insert_default().chunks.add(ended);
            }
        }
    }

    /// Queues `chunk` in the epoch of `ticket`. `is_blocked` says that the socket is full.
    pub fn push(
        &mut self,
        rules: LaneRules,
        chunk: Chunk,
        is_blocked: bool,
        ticket: &Ticket,
        fences: &mut Fences,
    ) {
        let LaneRules { term: Term { topic, began }, ended, .. } = rules;
        let lane = self.lanes.entry(topic).or_insert_with(|| {
            self.order.insert((self.clock, topic));
            Lane { rules, chunks: VecDeque::new(), bytes: 0, start: self.clock }
        });
        lane.rules = rules;
        lane.bytes += chunk.len();
        self.bytes += chunk.len();
        let (mut left, will_wait) = (Some(chunk), is_blocked || self.bytes >= LONG_BACKLOG);
        // One publisher may still be in an earlier term than another.
        let place = lane.chunks.iter().rposition(|queued| queued.began <= began);
        let last = place.map(|place| &mut lane.chunks[place]);
        if let Some(last) = last.filter(|last| last.began == began && last.ticket == *ticket) {
            self.memory -= last.chunk.memory();
            left = left.and_then(|chunk| last.chunk.absorb(chunk, will_wait));
            self.memory += last.chunk.memory();
        }
        if let Some(mut chunk) = left {
            if will_wait {
                chunk.standardise(chunk.own.len());
            }
            self.memory += chunk.memory();
            let queued = Queued { chunk, ticket: fences.duplicate(ticket), began, ended };
            match place.map_or(0, |place| place + 1) {
                end if end == lane.chunks.len() => lane.chunks.push_back(queued),
                index => lane.chunks.insert(index, queued),
            }
            if let Some(ended) = ended {
                self.changeover.get_or_insert_default().chunks.add(ended);
            }
        }
        if let Some(changeover) = self.changeover.as_mut().filter(|it| it.chunks.hold_up(began)) {
            changeover.share_percent = changeover.share_percent.max(rules.share_percent);
        }
    }

    /// Takes the next chunk of `topic`, to be written.
    pub fn pop(&mut self, topic: TopicId, fences: &mut Fences) -> Option<Chunk> {
        let lane = self.lanes.get_mut(&topic)?;
        let Queued { chunk, ended, .. } = lane.chunks.front()?;
        self.order.remove(&(lane.start, topic));
        // A lane that was passed over, for its window, has earned nothing by that.
        self.clock = self.clock.max(lane.start);
        let lent = ended.and(self.changeover.as_ref()).map_or(0.0, |it| it.share_percent);
        let length = (chunk.len() as f64 / lane.rules.share_percent.max(lent)) as u64 + 1;
        lane.start = self.clock.saturating_add(length);
        self.order.insert((lane.start, topic));
        self.remove(topic, 0, fences)
    }

    /// Takes the oldest chunk that may be dropped. A lane's newest never is.
    pub fn pop_droppable(&mut self, fences: &mut Fences) -> Option<(TopicId, Chunk)> {
        let droppable = self.lanes.values().filter(|lane| lane.rules.drops_oldest);
        let lane = droppable.max_by_key(|lane| lane.bytes)?;
        let older = lane.chunks.range(..lane.chunks.len() - 1);
        let index = older.into_iter().position(|queued| !queued.chunk.has_answers)?;
        let topic = lane.rules.term.topic;
        Some((topic, self.remove(topic, index, fences)?))
    }

    fn remove(&mut self, topic: TopicId, index: usize, fences: &mut Fences) -> Option<Chunk> {
        let lane = self.lanes.get_mut(&topic)?;
        let Queued { chunk, ticket, ended, .. } = lane.chunks.remove(index)?;
        fences.give_back(ticket);
        if let Some(ended) = ended {
            self.changeover.take_if(|changeover| !changeover.chunks.remove(ended));
        }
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
