//! Sees a publisher's messages through to the sockets, over as many turns as that takes.

use std::collections::VecDeque;
use std::ptr;
use std::sync::Arc;

use tempo_core::Next;
use tempo_core::time::Nanos;

use super::pacer::Pacer;
use super::parcel::Parcel;
use super::rules::{self, Demand};
use crate::connection::Connection;
use crate::job::{Context, MAX_TRANSFER, cost};
use crate::outbound::{LaneRules, Mark, flush};
use crate::topics::Term;

/// While input is at hand, it is routed until each subscriber has this much to be written.
const GATHER_EACH: usize = MAX_TRANSFER / 4;
/// Or until all of them together have this much.
const GATHER_ALL: usize = 16 << 20;
/// Gathering goes on only while each turn adds this much.
const GATHER_STEP: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Courier {
    /// Connections that it has added to and not yet flushed.
    owed: VecDeque<(Arc<Connection>, Mark)>,
    /// The bytes that it added, and to how many connections at once.
    gathered: usize,
    breadth: usize,
    /// The part of those bytes that the current turn added.
    fresh: usize,
    /// What those connections had to be written, from anybody, when it last added to them.
    pending: usize,
    expects_company: bool,
    is_flushing: bool,
    pacer: Pacer,
}

impl Courier {
    pub fn owe(&mut self, connection: &Arc<Connection>, mark: Mark) {
        self.owed.push_back((Arc::clone(connection), mark));
    }

    /// Sends the publisher `frame`, after all that has been routed to it.
    pub fn send_after_all(&mut self, publisher: &Arc<Connection>, frame: &[u8], cx: &Context) {
        let mut output = publisher.output();
        self.owe(publisher, output.outbox.send_after_all(frame));
        if rules::is_past_headroom(output.outbox.bytes(), cx.limits()) {
            self.pacer.watch(publisher, cx.topic.id);
        }
    }

    pub(super) fn hand_over<'t>(
        &mut self,
        parcels: impl ExactSizeIterator<Item = Parcel<'t>>,
        publisher: &Connection,
        term: Term,
        cx: &Context,
    ) {
        let (topic, limits, mut topics) = (cx.topic, cx.limits(), cx.topics());
        let mut lane = LaneRules::of(topic, term, topics.end_of(term));
        let short_of_memory = cx.hub.buffers.is_exhausted();
        self.breadth = self.breadth.max(parcels.len());
        let mut footprint = publisher.footprint.lock();
        let mut witness = footprint.witnesses(term.topic, cx.now);
        let (mut copies, mut copied_bytes) = (0, 0);
        self.pending = 0;
        for mut parcel in parcels {
            parcel.settle_count(cx);
            let Some(ticket) = parcel.ticket.take() else { continue };
            let (connection, (messages, bytes)) = (parcel.connection, parcel.contents());
            copies += messages;
            copied_bytes += if messages > 0 { bytes } else { 0 };
            if let Some(activity) = connection.activity() {
                activity.was_sent(messages, bytes, cx.now);
            }
            self.gathered += bytes;
            self.fresh += bytes;
            let mut output = connection.output();
            // Asked under the lock, so that an outbox never goes back to an earlier table.
            if !ptr::eq(topics, cx.topics()) {
                topics = cx.topics();
                lane.ended = topics.end_of(term);
            }
            output.outbox.review(topics.generation, |term| topics.end_of(term));
            let was_behind = rules::is_behind(
                &output.outbox.backlog(term.topic, cx.now),
                short_of_memory,
                limits,
            );
            let delivery = output.outbox.deliver(ticket, lane, parcel.into_chunks());
            let backlog = output.outbox.backlog(term.topic, cx.now);
            drop(output);
            self.pending += backlog.total;
            match delivery {
                Ok(mark) => self.owe(connection, mark),
                Err(cause) => topic.count_dropped(messages, cause),
            }
            let is_behind = match messages {
                0 => rules::is_past_headroom(backlog.total, limits),
                _ => rules::is_behind(&backlog, short_of_memory, limits),
            };
            if is_behind {
                self.pacer.watch(connection, term.topic);
            }
            if messages > 0 && !was_behind {
                witness(connection);
            }
        }
        topic.counters.copies.add(copies);
        topic.counters.copied_bytes.add(copied_bytes);
    }

    /// Begins a turn by going on with the writes that an earlier one left. Returns whether there
    /// is time for anything else.
    pub fn resume(&mut self, cx: &mut Context) -> bool {
        if self.is_flushing {
            self.flush(cx);
        }
        !self.is_flushing && cx.left() > cost::TURN / 2
    }

    /// Deals with subscribers that are behind. Returns until when the publisher must pause.
    pub fn pause(
        &mut self,
        publisher: &Connection,
        demand: Demand,
        cx: &mut Context,
    ) -> Option<Nanos> {
        self.pacer.check(publisher, demand, cx)
    }

    /// Deals with subscribers that are behind, for a publisher that never pauses.
    pub fn press_on(&mut self, cx: &mut Context) {
        self.pacer.press_on(cx);
    }

    /// Notes that tasks in other topics may add to this turn's writes.
    pub fn expect_company(&mut self) {
        self.expects_company = true;
    }

    /// Ends a turn after which the job would do `next`, and says what it must do instead.
    pub fn conclude(&mut self, next: Next, has_input_at_hand: bool, cx: &mut Context) -> Next {
        let enough = GATHER_ALL.min(GATHER_EACH * self.breadth);
        // A flood that nobody hears would keep a stray message here for as long as it lasts.
        let is_growing = std::mem::take(&mut self.fresh) >= GATHER_STEP;
        let gathers_more =
            next == Next::Again && has_input_at_hand && is_growing && self.gathered < enough;
        let has_company =
            std::mem::take(&mut self.expects_company) || cx.topic.scheduled.has_waiting_tasks();
        if !self.owed.is_empty() && !gathers_more {
            self.is_flushing = true;
            // A small write waits for the next turn, by when others have added to it, or made it.
            if !has_company || self.pending >= enough.max(1) {
                self.flush(cx);
            }
        }
        if self.is_flushing || self.pacer.has_news() { Next::Again } else { next }
    }

    /// Makes at least one write, while the bytes are still in the cache.
    fn flush(&mut self, cx: &mut Context) {
        while let Some((connection, mark)) = self.owed.pop_front() {
            cx.spend(cost::COPY);
            flush(&connection, mark, cx);
            if cx.is_over() && !self.owed.is_empty() {
                return;
            }
        }
        self.owed = VecDeque::new();
        (self.gathered, self.breadth, self.pending, self.is_flushing) = (0, 0, 0, false);
    }
}
