//! The sending end of one flow.
//!
//! Frames are copied into it, so that they pin no read buffer and a queue's memory is what it says.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use foldhash::fast::FixedState;
use tempo_core::Flow;
use tempo_core::time::Nanos;

use super::drain::{Drain, Run};
use crate::config::WhenSlow;
use crate::connection::Connection;
use crate::job::{Context, Job, Kind, Task};
use crate::protocol::{Options, Publish};
use crate::stats::Intake;
use crate::subject;
use crate::topics::{Class, Term, Topic};

/// The bytes that one flow holds before its publisher is paused.
const CAPACITY: usize = 4 << 20;
/// What a run weighs beyond its frames.
const RUN_OVERHEAD: usize = 256;

/// Shows the reader when runs are gone: each holds a clone.
#[derive(Clone, Default)]
pub(super) struct Leash(Arc<()>);

impl Leash {
    /// Whether every clone has been dropped. What their holders did before is visible afterwards.
    pub fn is_slack(&self) -> bool {
        let is_slack = Arc::strong_count(&self.0) == 1;
        // Pairs with the `Release` in `Arc`'s drop.
        fence(Ordering::Acquire);
        is_slack
    }
}

pub(super) struct Outlet {
    flow: Arc<Flow<Run>>,
    pub drain: Task,
    /// Whether the drain has to be left asleep, because flows of earlier terms go first.
    is_held: bool,
    /// Frames that are not in a run yet.
    staged: Vec<u8>,
    intake: Intake,
    last_len: usize,
    /// Runs that the flow had no room for.
    refused: VecDeque<Run>,
    leash: Leash,
    /// A Bloom filter of the first tokens of the subjects not yet routed.
    heads: u128,
    pub last_used: Nanos,
}

impl Outlet {
    pub fn new(publisher: &Arc<Connection>, term: Term, topic: &Topic, is_held: bool) -> Self {
        let flow = Arc::new(Flow::new(CAPACITY));
        let drain = Drain::new(Arc::clone(publisher), term, Arc::clone(&flow));
        Self {
            flow,
            drain: Job::task(topic, Kind::Drain(Box::new(drain))),
            is_held,
            staged: Vec::new(),
            intake: Intake::default(),
            last_len: 0,
            refused: VecDeque::new(),
            leash: Leash::default(),
            heads: 0,
            last_used: 0,
        }
    }

    /// Whether every message has been routed.
    pub fn is_idle(&self) -> bool {
        self.staged.is_empty() && self.leash.is_slack()
    }

    pub fn release(&mut self, cx: &Context) {
        self.is_held = false;
        cx.wake(&self.drain);
    }

    pub fn staged_bytes(&self) -> usize {
        self.staged.len()
    }

    /// The frames that are not in the flow yet.
    pub fn unqueued(&self) -> impl Iterator<Item = &[u8]> {
        self.refused.iter().map(|run| &run.frames[..]).chain([&self.staged[..]])
    }

    pub fn has_refused(&self) -> bool {
        !self.refused.is_empty()
    }

    /// Whether a message not yet routed might match `pattern`.
    pub fn might_match(&self, pattern: &[u8]) -> bool {
        let is_wild = subject::tokens(pattern).next().is_some_and(subject::is_wildcard);
        (is_wild || self.heads & head(pattern) != 0) && !self.is_idle()
    }

    /// Takes `frames`, which are `message` and its repeats.
    #[inline]
    pub fn stage(&mut self, message: &Publish, class: Class, frames: &[u8], messages: usize) {
        if self.is_idle() {
            self.heads = 0;
        }
        // The reply subject too: a "no responders" notice depends on who subscribes to it.
        self.heads |= head(message.subject) | message.reply.map_or(0, head);
        if self.staged.capacity() - self.staged.len() < frames.len() {
            // The next run is likely to be as long as the last.
            let likely = if self.staged.is_empty() {
                self.last_len + self.last_len / 8
            } else {
                2 * self.staged.len()
            };
            self.staged.reserve_exact(frames.len().max(likely));
        }
        self.staged.extend_from_slice(frames);
        self.intake.add(message, messages, class.is_reply);
    }

    /// Makes a run of what is staged, to be [pushed](Self::push).
    pub fn seal(
        &mut self,
        topic: &Topic,
        publisher: &Connection,
        options: Options,
        leash: Leash,
        cx: &Context,
    ) {
        let (mut frames, intake) = (mem::take(&mut self.staged), mem::take(&mut self.intake));
        self.last_len = frames.len();
        if frames.capacity() > 2 * frames.len() {
            frames.shrink_to_fit();
        }
        topic.count_received(&intake, publisher, cx.now);
        // Every publisher may have runs beyond a full queue. They are not set aside, so they draw
        // on the common budget, which stops large reads when it is used up.
        let budget = if topic.queue.is_exhausted() { &cx.hub.buffers } else { &topic.queue };
        let (messages, _leashes) = (intake.messages, [leash, self.leash.clone()]);
        self.refused.push_back(Run { frames: budget.hold(frames), messages, options, _leashes });
        self.last_used = cx.now;
    }

    /// Moves runs into the flow while it has room. Returns whether it shed any to make some.
    pub fn push(&mut self, topic: &Topic, cx: &Context) -> bool {
        let mut shed = 0;
        while let Some(run) = self.refused.pop_front() {
            // An empty flow takes a run even when its topic is full: nothing else would wake it.
            let weight = run.frames.len() + RUN_OVERHEAD;
            let is_topic_full = topic.queue.is_exhausted() && self.flow.weight() > 0;
            let pushed = if is_topic_full { Err(run) } else { self.flow.push(run, weight) };
            let Err(run) = pushed else {
                if !self.is_held {
                    cx.wake(&self.drain);
                }
                continue;
            };
            self.refused.push_front(run);
            if topic.when_slow != WhenSlow::DropOldest {
                break;
            }
            shed += self.flow.pop().map_or(0, |oldest| oldest.messages);
        }
        if shed > 0 {
            topic.count_oldest(shed, 0, cx.now);
        }
        shed > 0
    }
}

#[inline]
fn head(subject: &[u8]) -> u128 {
    1 << (FixedState::default().hash_one(subject::tokens(subject).next()) % 128)
}
