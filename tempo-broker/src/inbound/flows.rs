//! The sending ends of one connection's flows, and the barriers that wait for them.
//!
//! A message is queued when the turn in which it was read is not its topic's. It is copied, so
//! that it pins no read buffer and a queue's memory is what it says.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use tempo_core::Flow;
use tempo_core::time::Nanos;

use super::drain::{Drain, Run};
use crate::config::WhenSlow;
use crate::connection::Connection;
use crate::job::{Context, Job, Kind, Task, cost};
use crate::protocol::{Options, Publish};
use crate::subject;
use crate::topics::{Topic, TopicId};

/// The bytes that one flow holds before its publisher is paused.
const CAPACITY: usize = 4 << 20;
/// What a run weighs beyond its frames.
const RUN_OVERHEAD: usize = 256;
/// PINGs that may wait for their answer before the connection is paused.
const MAX_PINGS: usize = 1024;
/// A flow that has been empty for this long is dropped.
const IDLE: Nanos = 2_000_000_000;

#[derive(Default)]
pub(super) struct Flows {
    outlets: HashMap<TopicId, Outlet>,
    /// The topics with frames that are not yet in a run.
    staged: Vec<TopicId>,
    /// The topics that may have messages not yet routed.
    busy: Vec<TopicId>,
    /// On every run since the latest PING.
    leash: Arc<()>,
    /// For each PING that waits, the leash of the runs before it.
    pings: VecDeque<Arc<()>>,
    /// The runs made during this turn.
    pub queued: Vec<Queued>,
    next_sweep: Nanos,
}

pub(super) struct Queued {
    pub topic: TopicId,
    pub bytes: usize,
    pub had_to_shed: bool,
}

struct Outlet {
    flow: Arc<Flow<Run>>,
    drain: Task,
    staged: Vec<u8>,
    staged_messages: usize,
    /// Runs that the flow had no room for. Nothing is read while there are any.
    refused: VecDeque<Run>,
    /// On every run of this flow.
    leash: Arc<()>,
    /// A Bloom filter of the first tokens of the subjects not yet routed.
    heads: u128,
    is_busy: bool,
    last_used: Nanos,
}

impl Flows {
    /// Takes `frames`, which are `message` and its repeats.
    pub fn stage(
        &mut self,
        topic: TopicId,
        message: &Publish,
        frames: &[u8],
        publisher: &Arc<Connection>,
        cx: &mut Context,
    ) {
        let outlet = self
            .outlets
            .entry(topic)
            .or_insert_with(|| Outlet::new(publisher, &cx.hub.topics[topic]));
        if outlet.staged.is_empty() {
            cx.spend(2 * cost::RECEIVER);
            self.staged.push(topic);
        }
        if !mem::replace(&mut outlet.is_busy, true) {
            self.busy.push(topic);
        }
        let messages = frames.len() / message.len();
        cx.spend(messages * cost::MESSAGE + frames.len() / 2);
        outlet.staged.extend_from_slice(frames);
        outlet.staged_messages += messages;
        // The reply subject too: a "no responders" notice depends on who subscribes to it.
        outlet.heads |= head(message.subject) | message.reply.map_or(0, head);
    }

    /// Makes runs of what has been staged, and queues them.
    pub fn seal(&mut self, options: Options, cx: &Context) {
        for id in self.staged.drain(..) {
            let (topic, Some(outlet)) = (&cx.hub.topics[id], self.outlets.get_mut(&id)) else {
                continue;
            };
            let mut frames = mem::take(&mut outlet.staged);
            frames.shrink_to_fit();
            let (bytes, messages) = (frames.len(), mem::take(&mut outlet.staged_messages));
            topic.counters.received.add(messages);
            let _leashes = [Arc::clone(&self.leash), Arc::clone(&outlet.leash)];
            // Every publisher may have runs beyond a full queue. They are not set aside, so they
            // draw on the common budget, which stops large reads when it is used up.
            let budget = if topic.queue.is_exhausted() { &cx.hub.buffers } else { &topic.queue };
            let run = Run { frames: budget.hold(frames), messages, options, _leashes };
            outlet.refused.push_back(run);
            outlet.last_used = cx.now;
            let had_to_shed = outlet.push(topic, cx);
            self.queued.push(Queued { topic: id, bytes, had_to_shed });
        }
    }

    /// Takes note of what has been routed, and queues refused runs if there is room now. Returns
    /// whether some are still refused.
    pub fn advance(&mut self, cx: &mut Context) -> bool {
        let mut is_full = false;
        self.busy.retain(|id| {
            let Some(outlet) = self.outlets.get_mut(id) else { return false };
            if !outlet.refused.is_empty() {
                outlet.push(&cx.hub.topics[*id], cx);
                is_full |= !outlet.refused.is_empty();
            }
            if is_slack(&mut outlet.leash) {
                (outlet.is_busy, outlet.heads) = (false, 0);
            }
            outlet.is_busy
        });
        if cx.now >= self.next_sweep && !self.outlets.is_empty() {
            self.next_sweep = cx.now + IDLE;
            self.outlets.retain(|_, outlet| outlet.is_busy || cx.now < outlet.last_used + IDLE);
            self.outlets.shrink_to_fit();
        }
        is_full
    }

    /// When to call [`advance`](Self::advance) again, to free idle flows.
    pub fn next_sweep(&self) -> Option<Nanos> {
        (!self.outlets.is_empty()).then_some(self.next_sweep)
    }

    /// Whether every message has been routed.
    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
    }

    pub fn is_idle_in(&self, topic: TopicId) -> bool {
        self.outlets.get(&topic).is_none_or(|outlet| !outlet.is_busy)
    }

    /// Whether a message that is still queued might match `pattern`. A SUB or UNSUB that none does
    /// need not wait, so request inboxes come and go beside a flood.
    pub fn might_match(&self, pattern: &[u8]) -> bool {
        let first = subject::tokens(pattern).next().unwrap_or_default();
        let heads = if subject::is_wildcard(first) { u128::MAX } else { head(pattern) };
        self.busy.iter().any(|id| self.outlets[id].heads & heads != 0)
    }

    pub fn has_room_for_ping(&self) -> bool {
        self.pings.len() < MAX_PINGS
    }

    /// Notes a PING after everything sealed so far.
    pub fn ping(&mut self) {
        self.pings.push_back(mem::take(&mut self.leash));
    }

    /// Takes the oldest PING, if everything before it has been routed.
    pub fn take_answerable_ping(&mut self) -> bool {
        self.pings.pop_front_if(is_slack).is_some()
    }
}

impl Outlet {
    fn new(publisher: &Arc<Connection>, topic: &Topic) -> Self {
        let flow = Arc::new(Flow::new(CAPACITY));
        let drain = Drain::new(Arc::clone(publisher), Arc::clone(&flow));
        Self {
            flow,
            drain: Job::task(topic, Kind::Drain(Box::new(drain))),
            staged: Vec::new(),
            staged_messages: 0,
            refused: VecDeque::new(),
            leash: Arc::default(),
            heads: 0,
            is_busy: false,
            last_used: 0,
        }
    }

    /// Moves refused runs into the flow. Returns whether it shed any to make room.
    fn push(&mut self, topic: &Topic, cx: &Context) -> bool {
        let mut shed = 0;
        while let Some(run) = self.refused.pop_front() {
            // An empty flow takes a run even when its topic is full: nothing else would wake it.
            let weight = run.frames.len() + RUN_OVERHEAD;
            let is_topic_full = topic.queue.is_exhausted() && self.flow.weight() > 0;
            let pushed = if is_topic_full { Err(run) } else { self.flow.push(run, weight) };
            let Err(run) = pushed else { continue };
            self.refused.push_front(run);
            if topic.when_slow != WhenSlow::DropOldest {
                break;
            }
            shed += self.flow.pop().map_or(0, |oldest| oldest.messages);
        }
        cx.wake(&self.drain);
        if shed > 0 {
            topic.count_oldest(shed, 0, cx.now);
        }
        shed > 0
    }
}

/// Whether every run that had this leash is gone. What they did before is visible afterwards.
fn is_slack(leash: &mut Arc<()>) -> bool {
    Arc::get_mut(leash).is_some()
}

fn head(subject: &[u8]) -> u128 {
    1 << (FixedState::default().hash_one(subject::tokens(subject).next()) % 128)
}
