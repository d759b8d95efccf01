//! The job of routing one flow's messages, in its own topic's turns.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use tempo_core::time::Nanos;
use tempo_core::{Flow, Next};

use super::outlet::Leash;
use crate::connection::Connection;
use crate::dispatch::{Courier, Demand, Router};
use crate::job::Context;
use crate::protocol::{self, FrameLimits, Op, Options, Parsed, Publish};
use crate::topics::{Slot, Term};
use crate::worker::Scratch;

/// How often to look whether a cap still applies, while waiting for a slot.
const CAP_CHECK: Nanos = 100_000_000;

/// Consecutive messages of one flow: whole, valid frames as the publisher sent them.
pub(super) struct Run {
    pub frames: Bytes,
    pub messages: usize,
    pub options: Options,
    /// One for the flow, and one for the PING that follows.
    pub _leashes: [Leash; 2],
}

pub(crate) struct Drain {
    publisher: Arc<Connection>,
    term: Term,
    flow: Arc<Flow<Run>>,
    /// What is left of the run at the head of the flow.
    run: Option<Run>,
    /// What its topic's cap has granted, and it has yet to route.
    slot: Slot,
    courier: Courier,
}

impl Drain {
    pub(super) fn new(publisher: Arc<Connection>, term: Term, flow: Arc<Flow<Run>>) -> Self {
        Self {
            publisher,
            term,
            flow,
            run: None,
            slot: Slot::default(),
            courier: Courier::default(),
        }
    }

    pub fn run(&mut self, scratch: &mut Scratch, cx: &mut Context) -> Next {
        if cx.hub.shutdown.is_aborting() {
            return self.abandon(cx);
        }
        if !self.courier.resume(cx) {
            return Next::Again;
        }
        self.run = self.run.take().or_else(|| self.flow.pop());
        let demand = match self.run {
            Some(_) => self.publisher.footprint.lock().demand,
            None => Demand::Nothing,
        };
        let next = match self.courier.pause(&self.publisher, demand, cx) {
            Some(until) => cx.sleep_until(until),
            None => self.route(scratch, cx),
        };
        // A flood's runs in its other topics may well be for the same subscribers.
        if demand == Demand::Flood && cx.worker.has_work() {
            self.courier.expect_company();
        }
        self.courier.conclude(next, self.run.is_some(), cx)
    }

    fn route(&mut self, scratch: &mut Scratch, cx: &mut Context) -> Next {
        while let Some(run) = &mut self.run {
            if cx.is_over() {
                return Next::Again;
            }
            // What has been accepted is delivered at a shutdown, however long the cap would take.
            match cx.topic.cap.as_ref().filter(|_| !cx.hub.shutdown.has_begun()) {
                None => self.slot = Slot::free(run.messages),
                Some(cap) if !cap.honours(self.slot) => {
                    self.slot = cap.book(run.messages, run.frames.len(), cx.now);
                }
                Some(_) => {}
            }
            if self.slot.at > cx.now {
                return cx.sleep_until(self.slot.at.min(cx.now + CAP_CHECK));
            }
            let mut input = &run.frames[..];
            let mut router =
                Router::new(&self.publisher, run.options, self.term, None, &mut scratch.desk, cx);
            while self.slot.messages > 0 && !cx.is_over() {
                let message = first_message(input);
                let granted = &input[..input.len().min(message.len() * self.slot.messages)];
                let messages = router.publish(&message, granted, cx);
                self.slot.messages -= messages;
                run.messages -= messages;
                input = &input[message.len() * messages..];
            }
            router.commit(&mut self.courier, cx);
            let routed = run.frames.len() - input.len();
            drop(router);
            run.frames.advance(routed);
            if run.frames.is_empty() {
                self.run = self.flow.pop();
                // It may be waiting for room, or for a barrier.
                cx.wake(self.publisher.reader());
            }
        }
        Next::Wait
    }

    /// Takes out all that is queued, and says whose it is.
    pub fn hand_over(&mut self) -> (u64, Vec<(Term, Vec<u8>)>) {
        let term = self.term;
        (self.publisher.id(), self.take_runs().map(|run| (term, run.frames.to_vec())).collect())
    }

    fn take_runs(&mut self) -> impl Iterator<Item = Run> {
        self.run.take().into_iter().chain(std::iter::from_fn(|| self.flow.pop()))
    }

    /// Drops and counts all that is queued.
    fn abandon(&mut self, cx: &Context) -> Next {
        let dropped: usize = self.take_runs().map(|run| run.messages).sum();
        if dropped > 0 {
            cx.topic.count_shed(dropped);
            let (client, topic) = (&self.publisher, &*cx.topic.name);
            tracing::warn!(%client, topic, dropped, "Not routed by the shutdown deadline");
            cx.wake(self.publisher.reader());
        }
        Next::Wait
    }
}

/// The message with which a run, or the rest of one, begins.
#[inline(always)]
pub(super) fn first_message(input: &[u8]) -> Publish<'_> {
    protocol::usual_publish(input, &FrameLimits::NONE).unwrap_or_else(|| unusual(input))
}

#[cold]
fn unusual(input: &[u8]) -> Publish<'_> {
    match protocol::parse(input, &FrameLimits::NONE) {
        Ok(Parsed::Frame { op: Op::Publish(message), .. }) => message,
        _ => unreachable!("a run holds only publishes that have been parsed before"),
    }
}
