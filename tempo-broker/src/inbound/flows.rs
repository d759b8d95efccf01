//! One connection's flows, and the barriers that wait for them.
//!
//! A message is queued when the turn in which it was read is not its topic's. It is first *staged*
//! with others of that topic, and they are then *sealed* into a run, normally in the same turn.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use tempo_core::time::Nanos;

use super::drain::first_message;
use super::outlet::{Leash, Outlet};
use super::succession::Succession;
use crate::budget::Lease;
use crate::connection::Connection;
use crate::hub::Hub;
use crate::job::{Context, Task, cost};
use crate::protocol::{Options, Publish};
use crate::topics::{Class, Table, Term};

/// PINGs that may wait for their answer before the connection is paused.
const MAX_PINGS: usize = 1024;
/// A flow that has been empty for this long is dropped.
const IDLE: Nanos = 2_000_000_000;

/// This many runs are sealed at once, whatever else the turn has done.
const FEW_TOPICS: usize = 16;
/// A run costs microseconds, so a flood over thousands of topics must not make one for each
/// message. While input keeps coming, frames stay staged this long for each topic beyond the few.
const HOLD_PER_TOPIC: Nanos = 8_000;
/// Unless one topic has this much, or all of them that much.
const FULL_RUN: usize = 32 << 10;
const MAX_STAGED: usize = 48 << 20;

pub(super) struct Flows {
    outlets: HashMap<Term, Outlet>,
    /// There is one whenever there are outlets.
    succession: Option<Box<Succession>>,
    /// Topics to seal, and since when they have had frames staged.
    staged: VecDeque<(Term, Nanos)>,
    staged_bytes: usize,
    staged_memory: Lease,
    /// Whether nothing is held back, until all that is staged has been sealed.
    is_hurried: bool,
    /// What reading the staged frames took. Each run's topic pays its part.
    pub unpaid: Nanos,
    /// The topics whose flows have refused a run. Nothing is read while there are any.
    full: Vec<Term>,
    /// On every run since the latest PING.
    leash: Leash,
    /// For each PING that waits, the leash of the runs before it.
    pings: VecDeque<Leash>,
    next_sweep: Nanos,
}

impl Flows {
    pub fn new(hub: &Hub) -> Self {
        Self {
            outlets: HashMap::default(),
            succession: None,
            staged: VecDeque::new(),
            staged_bytes: 0,
            staged_memory: hub.buffers.lease(0),
            is_hurried: false,
            unpaid: 0,
            full: Vec::new(),
            leash: Leash::default(),
            pings: VecDeque::new(),
            next_sweep: 0,
        }
    }

    /// Catches up with `topics`. Call it before taking messages that they have classified.
    pub fn follow(&mut self, topics: &Table, cx: &mut Context) {
        if let Some(succession) = &mut self.succession {
            self.is_hurried |= succession.follow(topics, &mut self.outlets, cx);
        }
    }

    /// Takes `frames`, which are `message` and its repeats.
    #[inline]
    pub fn stage(
        &mut self,
        class: Class,
        message: &Publish,
        frames: &[u8],
        publisher: &Arc<Connection>,
        cx: &mut Context,
    ) {
        let term = class.term;
        let outlet = self.outlets.entry(term).or_insert_with(|| {
            cx.spend(cost::RUN);
            let is_held = self.succession.get_or_insert_default().hold(term);
            Outlet::new(publisher, term, &cx.topics()[term.topic], is_held)
        });
        let (before, messages) = (outlet.staged_bytes(), frames.len() / message.len());
        outlet.stage(message, class, frames, messages);
        if before < FULL_RUN && outlet.staged_bytes() >= FULL_RUN {
            self.staged.push_front((term, 0));
        } else if before == 0 {
            self.staged.push_back((term, cx.now));
        }
        self.staged_bytes += frames.len();
        cx.spend(messages * cost::MESSAGE + frames.len() / 2);
    }

    pub fn has_staged(&self) -> bool {
        !self.staged.is_empty()
    }

    /// Stops holding staged frames back.
    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    /// Seals and queues the frames that are due. Returns whether the turn had time for them all.
    pub fn seal(&mut self, options: Options, publisher: &Connection, cx: &mut Context) -> bool {
        let mut sealed = 0;
        while let Some(term) = self.next_due(cx) {
            if sealed >= FEW_TOPICS && cx.is_over() {
                break;
            }
            self.staged.pop_front();
            self.seal_one(term, options, publisher, cx);
            sealed += 1;
        }
        self.is_hurried &= self.has_staged();
        self.staged_memory.resize(self.staged_bytes);
        self.next_due(cx).is_none()
    }

    fn next_due(&self, cx: &Context) -> Option<Term> {
        let &(term, since) = self.staged.front()?;
        let hold = self.staged.len().saturating_sub(FEW_TOPICS) as Nanos * HOLD_PER_TOPIC;
        let has_room = self.staged_bytes < MAX_STAGED && !cx.hub.buffers.is_exhausted();
        (self.is_hurried || !has_room || since + hold <= cx.now).then_some(term)
    }

    fn seal_one(&mut self, term: Term, options: Options, publisher: &Connection, cx: &mut Context) {
        let Some(outlet) = self.outlets.get_mut(&term).filter(|o| o.staged_bytes() > 0) else {
            return;
        };
        let (topic, bytes, was_full) =
            (&cx.topics()[term.topic], outlet.staged_bytes(), outlet.has_refused());
        outlet.seal(topic, publisher, options, self.leash.clone(), cx);
        let had_to_shed = outlet.push(topic, cx);
        if outlet.has_refused() && !was_full {
            self.full.push(term);
        }
        publisher.footprint.lock().published(term, bytes, cx.topics(), cx.now);
        cx.spend(cost::RUN);

        // A flow that sheds never pauses its publisher, so charging it would not limit these
        // reads. They are for the sake of the topic whose turn it is.
        let part = self.unpaid * bytes as Nanos / self.staged_bytes as Nanos;
        cx.charge(if had_to_shed { cx.topic } else { topic }, part);
        self.unpaid -= part;
        self.staged_bytes -= bytes;
    }

    /// Offers refused runs to their flows again. Returns whether all have been taken.
    pub fn retry_refused(&mut self, cx: &Context) -> bool {
        self.full.retain(|term| {
            self.outlets.get_mut(term).is_some_and(|outlet| {
                outlet.push(&cx.topics()[term.topic], cx);
                outlet.has_refused()
            })
        });
        self.full.is_empty()
    }

    /// Drops the flows that have been idle for a while.
    pub fn sweep(&mut self, cx: &mut Context) {
        if cx.now >= self.next_sweep && !self.outlets.is_empty() {
            self.next_sweep = cx.now + IDLE;
            self.outlets.retain(|_, outlet| cx.now < outlet.last_used + IDLE || !outlet.is_idle());
            if self.outlets.is_empty() {
                (self.outlets, self.staged, self.succession) = Default::default();
            }
        }
        if !self.outlets.is_empty() {
            cx.wake_at(self.next_sweep);
        }
    }

    /// Whether every message has been routed, and every PING answered.
    pub fn is_idle(&self) -> bool {
        self.staged.is_empty() && self.pings.is_empty() && self.leash.is_slack()
    }

    /// Whether a message of `term` could be routed now, without overtaking any that is queued.
    pub fn is_clear_for(&self, term: Term) -> bool {
        self.outlets.get(&term).is_none_or(Outlet::is_idle)
            && self.succession.as_ref().is_none_or(|succession| !succession.must_wait(term))
    }

    /// Whether a message that is still queued might match `pattern`. A SUB or UNSUB that none does
    /// need not wait, so request inboxes come and go beside a flood.
    pub fn might_match(&self, pattern: &[u8], cx: &mut Context) -> bool {
        !self.is_idle() && {
            cx.spend(self.outlets.len() * cost::LOOKUP);
            self.outlets.values().any(|outlet| outlet.might_match(pattern))
        }
    }

    /// The frames that no drain has yet, and the number of PINGs that wait. It wakes the drains.
    pub fn hand_over(&self, wake: impl Fn(&Task)) -> (Vec<(Term, Vec<u8>)>, usize) {
        let mut unqueued = Vec::new();
        for (&term, outlet) in &self.outlets {
            wake(&outlet.drain);
            unqueued.extend(outlet.unqueued().map(|frames| (term, frames.to_vec())));
        }
        (unqueued, self.pings.len())
    }

    /// Queues a run that an earlier broker had accepted, by the topics as they are now.
    pub fn resume(&mut self, mut run: &[u8], publisher: &Arc<Connection>, cx: &mut Context) {
        while !run.is_empty() {
            let message = first_message(run);
            let frames = message.with_repeats(run, usize::MAX);
            let class = cx.topics().classify(message.subject, cx.now);
            self.stage(class, &message, frames, publisher, cx);
            run = &run[frames.len()..];
        }
        self.hurry();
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
        self.pings.pop_front_if(|leash| leash.is_slack()).is_some()
    }
}
