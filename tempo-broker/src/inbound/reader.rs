//! The job of reading one connection, from its greeting until it is closed.

mod handover;

use std::mem;
use std::sync::Arc;

use tempo_core::Next;
use tempo_core::time::{self, Nanos};

use super::closer::Closer;
use super::input::{Input, Rest};
use super::keep_alive::{KeepAlive, Pulse};
use super::opener::Opener;
use super::session::{Applied, Session, Stop};
use crate::access::User;
use crate::connection::Connection;
use crate::dispatch::Demand;
use crate::job::Context;
use crate::lull::Lull;
use crate::protocol::{Violation, reply};
use crate::reclaim::{Reach, SEARCH_INTERVAL};
use crate::shutdown::MAX_INTAKE;
use crate::stats::Cause;
use crate::topics::TopicId;
use crate::transport::{End, Socket};
use crate::worker::Scratch;

/// Once input has been backed up for this long, a PONG in it says nothing about the client.
const DEAF_AFTER: Nanos = 1_000_000;
/// A client that has not been written to for this long is not waiting for answers.
const ONE_WAY_AFTER: Nanos = 1_000_000;

pub(crate) struct Reader {
    input: Input,
    session: Session,
    keep_alive: KeepAlive,
    stage: Stage,
    /// Since when every read has left input in the socket.
    backed_up_since: Option<Nanos>,
    is_deaf: bool,
    knows_of_lame_duck: bool,
}

enum Stage {
    Opening(Box<Opener>),
    Reading,
    /// Nothing more is read, but what has been is still routed. Then comes the last word, if any.
    Finishing(Cause, Option<&'static [u8]>),
    Closing(Closer),
}

impl Reader {
    pub fn new(
        connection: Arc<Connection>,
        socket: Arc<Socket>,
        opener: Option<Opener>,
        cx: &Context,
    ) -> Self {
        cx.hub.shutdown.source_began();
        Self {
            input: Input::new(socket, cx),
            session: Session::new(connection, cx.hub),
            keep_alive: KeepAlive::new(cx.limits(), cx.now),
            stage: opener.map(Box::new).map_or(Stage::Reading, Stage::Opening),
            backed_up_since: None,
            is_deaf: false,
            knows_of_lame_duck: false,
        }
    }

    pub fn run(&mut self, scratch: &mut Scratch, cx: &mut Context) -> Next {
        if cx.topic.is_removed {
            cx.move_to(TopicId::UNRESERVED);
        }
        if !self.session.courier.resume(cx) {
            return Next::Again;
        }
        if let Stage::Closing(closer) = &mut self.stage {
            return closer.run(&mut self.session, &self.input.socket.tcp, &mut scratch.input, cx);
        }
        if let Stage::Opening(opener) = &mut self.stage {
            match opener.run(&mut self.session, &self.input.socket, &mut scratch.input, cx) {
                Ok(Some(next)) => return next,
                Ok(None) => self.stage = Stage::Reading,
                Err(end) => self.end_input(end),
            }
            return self.session.courier.conclude(Next::Again, false, cx);
        }
        let mut next = self.serve(scratch, cx);
        if next == Next::Wait && self.session.flows.has_staged() {
            self.session.flows.hurry();
            next = Next::Again;
        }
        let is_held_up = next == Next::Wait && self.has_input();
        let is_flooding = self.backed_up_since.is_some_and(|since| cx.now > since + DEAF_AFTER);
        self.set_deaf(is_held_up || is_flooding || !self.is_reading());
        self.session.connection.half_read.set(self.input.half_read(is_held_up, cx.now));
        self.session.courier.conclude(next, self.input.is_backed_up(), cx)
    }

    fn serve(&mut self, scratch: &mut Scratch, cx: &mut Context) -> Next {
        self.check_for_end(cx);
        if let Some(at) = cx.hub.shutdown.lame_duck.turn_of(self.session.connection.slot) {
            self.send_away(at, cx);
        }
        if let Some(began) = cx.hub.shutdown.handover_began().filter(|_| self.input.socket.is_tls())
        {
            self.finish_from(began, Cause::Restart, cx);
        }
        let has_room = self.session.flows.retry_refused(cx);
        if !self.session.tidy(cx) {
            return Next::Again;
        }
        let has_input = self.has_input();
        let Session { connection, flows, courier, .. } = &mut self.session;
        // Reading ahead of a flow helps only the connection's other topics.
        let is_ahead = !flows.is_idle() && !connection.footprint.lock().mixes_topics(cx.now);
        let may_read = has_input && has_room && !is_ahead;
        let demand = if may_read { self.input.demand() } else { Demand::Nothing };
        if let Some(until) = courier.pause(connection, demand, cx) {
            return cx.sleep_until(until);
        }
        match self.stage {
            _ if may_read => self.take_input(scratch, cx),
            Stage::Finishing(cause, last_word) if !has_input && flows.is_idle() => {
                self.begin_closing(cause, last_word, cx)
            }
            _ => Next::Wait,
        }
    }

    fn is_reading(&self) -> bool {
        matches!(self.stage, Stage::Reading)
    }

    fn has_input(&self) -> bool {
        self.input.has_unread()
            || (self.is_reading() && self.session.connection.input.is_signalled())
    }

    fn check_for_end(&mut self, cx: &mut Context) {
        let shutdown = &cx.hub.shutdown;
        let is_revoked = self.session.connection.user().is_some_and(User::is_revoked);
        if shutdown.is_aborting() || is_revoked {
            self.input.discard();
        }
        if !self.is_reading() {
            return;
        }
        if self.has_input() {
            self.keep_alive.heard();
        }
        let Session { connection, courier, .. } = &mut self.session;
        let mut output = connection.output();
        // A client that can no longer be written to may still have published before it left.
        if let Some(cause) = output.outbox.closed_for().filter(|&why| why != Cause::ClientLeft) {
            self.stage = Stage::Finishing(cause, None);
        } else if is_revoked {
            // With no error, so that a client whose secret has only changed connects again.
            self.stage = Stage::Finishing(Cause::LoginRevoked, None);
        } else if shutdown.is_past_intake(cx.now) {
            self.stage = Stage::Finishing(Cause::Shutdown, None);
        } else if shutdown.has_begun() {
            // Read until the socket is empty, whether or not the poller has said so yet.
            connection.input.signal(false);
        } else if let Some(pass) = connection.pass.as_ref().filter(|pass| pass.user().is_none()) {
            drop(output);
            if cx.now < pass.deadline {
                cx.wake_at(pass.deadline);
            } else {
                self.expel(Violation::LoginTimedOut);
            }
        } else {
            match self.keep_alive.check(cx.limits(), cx.now) {
                Pulse::Fine => {}
                Pulse::Ping => courier.owe(connection, output.outbox.ping(cx.now)),
                Pulse::Stale => {
                    let last_word = Some(reply::STALE_CONNECTION);
                    self.stage = Stage::Finishing(Cause::StaleConnection, last_word);
                }
            }
            cx.wake_at(self.keep_alive.due());
        }
    }

    /// Tells the client that the broker is a lame duck, and closes it from `at` on.
    fn send_away(&mut self, at: Nanos, cx: &mut Context) {
        if !self.is_reading() {
            return;
        }
        let Session { connection, courier, options, .. } = &mut self.session;
        if options.protocol > 0 && !mem::replace(&mut self.knows_of_lame_duck, true) {
            courier.send_after_all(connection, &connection.farewell(&cx.hub.info), cx);
        }
        self.finish_from(at, Cause::LameDuck, cx);
    }

    fn finish_from(&mut self, at: Nanos, cause: Cause, cx: &mut Context) {
        // What it has sent is read first, unless it never pauses.
        let at = if self.has_input() { at + MAX_INTAKE } else { at };
        if cx.now < at {
            cx.wake_at(at);
        } else if self.is_reading() {
            self.stage = Stage::Finishing(cause, None);
        }
    }

    fn take_input(&mut self, scratch: &mut Scratch, cx: &mut Context) -> Next {
        if !self.has_memory(cx) {
            return cx.sleep_until(cx.now + SEARCH_INTERVAL);
        }
        let (began, spent_before) = (time::now(), cx.spent());
        let is_last_chance = cx.hub.shutdown.has_begun();
        let readiness = &self.session.connection.input;
        let portion = match self.input.next(readiness, &mut scratch.input, cx) {
            Ok(portion) => portion,
            Err(end) => {
                self.end_input(end);
                return Next::Again;
            }
        };
        let reading = cx.spent() - spent_before;
        let applied = self.session.apply(&portion, &mut scratch.desk, cx);
        let rest = match applied.stop {
            Stop::NeedMore(frame_len) => Rest::Partial(frame_len),
            _ => Rest::Frames,
        };
        self.input.keep(portion, applied.consumed, rest, cx);
        // The read divides by bytes, and the rest by work: one message may have a wide fan-out.
        let for_flows = applied.staging + reading * applied.staged / applied.consumed.max(1);
        self.pay(&applied, (for_flows, cx.spent() - spent_before), began, cx);
        self.learn(&applied, &mut scratch.lull, cx);

        match applied.stop {
            Stop::Violation(violation) => self.expel(violation),
            Stop::Barrier => return Next::Wait,
            Stop::NeedUnreserved => cx.move_to(TopicId::UNRESERVED),
            Stop::NeedMore(_)
                if is_last_chance && self.is_reading() && self.input.found_nothing() =>
            {
                self.stage = Stage::Finishing(Cause::Shutdown, None);
            }
            Stop::NeedMore(_) | Stop::TurnOver => {}
        }
        // A CONNECT may have asked for news, or the client's time may have come while it was sending.
        let has_news = cx.hub.shutdown.is_lame_duck() && applied.consumed > 0;
        let is_at_rest = self.is_reading() && !self.has_input() && !is_last_chance && !has_news;
        if is_at_rest { Next::Wait } else { Next::Again }
    }

    fn expel(&mut self, violation: Violation) {
        if let Some(activity) = self.session.connection.activity() {
            activity.violated(violation);
        }
        let client = &self.session.connection;
        let cause = if violation.is_of_login() {
            tracing::warn!(%client, "Login refused: {violation}");
            Cause::LoginFailed
        } else {
            tracing::warn!(%client, "Bad input: {violation}");
            Cause::ProtocolViolation
        };
        self.input.discard();
        self.stage = Stage::Finishing(cause, violation.reply());
    }

    fn end_input(&mut self, end: End) {
        let cause = match end {
            End::Left => Cause::ClientLeft,
            End::Refused(why) => {
                tracing::warn!(client = %self.session.connection, "Turned away: {why}");
                Cause::ProtocolViolation
            }
        };
        self.stage = Stage::Finishing(cause, None);
    }

    /// Whether the next read may take the memory that it needs.
    fn has_memory(&self, cx: &mut Context) -> bool {
        let buffers = &cx.hub.buffers;
        if !buffers.is_exhausted() {
            return true;
        }
        // If frames that wait are what holds the budget, one has to go ahead.
        let must_go = cx.hub.reclaimer.reclaim(Reach::Stuck, cx);
        // A reserved topic may go over by what is set aside for its queue.
        let has_reserve = cx.topic.is_inside_reservation(cx.now)
            && buffers.used() < buffers.limit() + cx.topic.queue.limit();

        !self.input.needs_memory() || has_reserve || must_go
    }

    /// Charges a read to the topics that it turned out to be for.
    fn pay(
        &mut self,
        applied: &Applied,
        (for_flows, in_all): (usize, usize),
        began: Nanos,
        cx: &mut Context,
    ) {
        let Session { connection, flows, .. } = &mut self.session;
        // Whose a large frame is shows only at its end.
        let is_open = applied.consumed == 0
            && self.input.is_in_large_frame()
            && connection.footprint.lock().mixes_topics(cx.now);
        if is_open {
            flows.unpaid += cx.put_off(1, 1, began);
        } else if applied.staged > 0 {
            flows.unpaid += cx.put_off(for_flows, in_all, began);
        } else if !flows.has_staged() && flows.unpaid > 0 {
            cx.charge(cx.topic, mem::take(&mut flows.unpaid));
        }
        self.session.seal(cx);
    }

    /// Draws from a read what the next ones will be like.
    fn learn(&mut self, applied: &Applied, lull: &mut Lull, cx: &mut Context) {
        let connection = &self.session.connection;
        let (demand, left_more) = (self.input.demand(), self.input.has_left_more());
        self.backed_up_since = left_more.then(|| self.backed_up_since.unwrap_or(cx.now));
        let mut footprint = connection.footprint.lock();
        (footprint.demand, footprint.backed_up_since) = (demand, self.backed_up_since);
        if applied.direct > 0 {
            footprint.published(applied.term, applied.direct, cx.topics(), cx.now);
        }
        if let Some(topic) = footprint.reading_topic(cx.topics(), cx.now) {
            cx.move_to(topic);
        }

        drop(footprint);

        let is_one_way = demand == Demand::Trickle
            && cx.topic.id == TopicId::UNRESERVED
            && applied.direct == applied.consumed
            && cx.now > connection.output().outbox.last_written() + ONE_WAY_AFTER;
        if is_one_way {
            lull.one_way_read(applied.direct_messages)
        } else {
            lull.other_read(cx.now)
        }
    }

    /// Tells the write half whether PONGs are waiting unread behind other input.
    fn set_deaf(&mut self, is_deaf: bool) {
        if mem::replace(&mut self.is_deaf, is_deaf) != is_deaf {
            let Session { connection, courier, .. } = &mut self.session;
            courier.owe(connection, connection.output().outbox.set_deaf(is_deaf));
        }
    }

    fn begin_closing(&mut self, cause: Cause, last_word: Option<&[u8]>, cx: &mut Context) -> Next {
        cx.hub.shutdown.source_ended();
        if let Some(ledger) = &cx.hub.ledger {
            ledger.close(&self.session.connection, cause, cx.now);
        }
        self.input.discard();
        if let Some(frame) = last_word {
            self.session.courier.send_after_all(&self.session.connection, frame, cx);
        }
        self.stage = Stage::Closing(Closer::new(cause));
        cx.move_to(TopicId::UNRESERVED);
        Next::Again
    }
}
