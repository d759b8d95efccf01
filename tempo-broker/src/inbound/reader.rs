//! The job of reading one connection, from its greeting until it is closed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mio::net::TcpStream;
use tempo_core::Next;
use tempo_core::time::{self, Nanos};

use super::closer::Closer;
use super::input::{Input, Rest};
use super::keep_alive::{KeepAlive, Pulse};
use super::session::{Applied, Session, Stop};
use crate::connection::Connection;
use crate::dispatch::Demand;
use crate::job::Context;
use crate::protocol::reply;
use crate::reclaim::{Reach, SEARCH_INTERVAL};
use crate::stats::Cause;
use crate::topics::TopicId;
use crate::worker::Scratch;

/// A read of this much shows a flood, even if it empties the socket.
const FLOOD_READ: usize = 32 << 10;
/// Once input has been backed up for this long, a PONG in it says nothing about the client.
const DEAF_AFTER: Nanos = 1_000_000;

/// A client that has not been written to for this long is not waiting for answers.
const ONE_WAY: Nanos = 1_000_000;

pub(crate) struct Reader {
    input: Input,
    session: Session,
    keep_alive: KeepAlive,
    stage: Stage,
    demand: Demand,
    is_deaf: bool,
    was_held_up: bool,
}

enum Stage {
    Reading,
    /// Nothing more is read, but what has been is still routed. Then comes the last word, if any.
    Finishing(Cause, Option<&'static [u8]>),
    Closing(Box<Closer>),
}

impl Reader {
    pub fn new(connection: Arc<Connection>, socket: Arc<TcpStream>, cx: &Context) -> Self {
        cx.hub.shutdown.source_began();
        Self {
            input: Input::new(socket, cx),
            session: Session::new(connection),
            keep_alive: KeepAlive::new(&cx.hub.limits, cx.now),
            stage: Stage::Reading,
            demand: Demand::Trickle,
            is_deaf: false,
            was_held_up: false,
        }
    }

    pub fn run(&mut self, scratch: &mut Scratch, cx: &mut Context) -> Next {
        if !self.session.courier.resume(cx) {
            return Next::Again;
        }
        if let Stage::Closing(closer) = &mut self.stage {
            return closer.run(
                &self.session.connection,
                &self.input.socket,
                &mut scratch.input,
                cx,
            );
        }
        let next = self.serve(scratch, cx);
        if next == Next::Wait {
            // Input that is there but may not be read may hold PONGs.
            self.set_deaf(self.has_input());
        }
        // A frame that the broker itself holds up does not make its client stuck.
        let is_held_up = next == Next::Wait && self.has_input();
        if is_held_up | std::mem::replace(&mut self.was_held_up, is_held_up) {
            self.input.restart_frame_clock(cx.now);
        }
        let (memory, since) = if is_held_up { (0, 0) } else { self.input.half_read() };
        self.session.connection.half_read.0.store(memory, Relaxed);
        self.session.connection.half_read.1.store(since, Relaxed);
        if matches!(self.stage, Stage::Reading) {
            cx.wake_at(self.keep_alive.due());
        }
        if let Some(at) = self.session.flows.next_sweep() {
            cx.wake_at(at);
        }
        let has_more = self.input.has_unread() || self.input.latest_read.1;
        self.session.courier.conclude(next, has_more, cx)
    }

    fn serve(&mut self, scratch: &mut Scratch, cx: &mut Context) -> Next {
        let is_flow_full = self.session.flows.advance(cx);
        self.session.answer_pings(cx);
        self.session.remove_spent(cx);
        if matches!(self.stage, Stage::Reading) {
            self.check_for_end(cx);
        }

        let has_input = self.has_input();
        let Session { connection, flows, courier, .. } = &mut self.session;
        // Reading ahead of a flow helps only the connection's other topics.
        let is_ahead = !flows.is_idle() && !connection.footprint.lock().mixes_topics(cx.now);
        let may_read = has_input && !is_flow_full && !is_ahead;
        let demand = if may_read { self.demand } else { Demand::Nothing };
        if let Some(until) = courier.pause(connection, demand, cx) {
            return cx.sleep_until(until);
        }
        if may_read {
            return self.take_input(scratch, cx);
        }
        match self.stage {
            Stage::Finishing(cause, last_word) if !has_input && flows.is_idle() => {
                self.begin_closing(cause, last_word, cx)
            }
            _ => Next::Wait,
        }
    }

    fn has_input(&self) -> bool {
        let is_reading = matches!(self.stage, Stage::Reading);
        self.input.has_unread() || (is_reading && self.session.connection.input.is_signalled())
    }

    fn check_for_end(&mut self, cx: &mut Context) {
        if self.has_input() {
            self.keep_alive.heard();
        }
        let Session { connection, courier, .. } = &mut self.session;
        let mut output = connection.output();
        // A client that can no longer be written to may still have published before it left.
        if let Some(cause) = output.outbox.closed_for().filter(|&why| why != Cause::ClientLeft) {
            self.stage = Stage::Finishing(cause, None);
        } else if cx.hub.shutdown.is_past_intake(cx.now) {
            self.stage = Stage::Finishing(Cause::Shutdown, None);
        } else if cx.hub.shutdown.has_begun() {
            // Read until the socket is empty, whether or not the poller has said so yet.
            connection.input.signal(false);
        } else {
            match self.keep_alive.check(&cx.hub.limits, cx.now) {
                Pulse::Fine => {}
                Pulse::Ping => courier.owe(connection, output.outbox.ping(cx.now)),
                Pulse::Stale => {
                    let last_word = Some(reply::STALE_CONNECTION);
                    self.stage = Stage::Finishing(Cause::StaleConnection, last_word);
                }
            }
        }
    }

    fn take_input(&mut self, scratch: &mut Scratch, cx: &mut Context) -> Next {
        let hub = cx.hub;
        if hub.buffers.is_exhausted() {
            hub.reclaimer.reclaim(Reach::Stuck, cx);
            // A reserved topic may go over by what is set aside for its queue.
            let has_reserve = cx.topic.is_inside_reservation(cx.now)
                && hub.buffers.used() < hub.buffers.limit() + cx.topic.queue.limit();
            if self.input.needs_memory() && !has_reserve {
                return cx.sleep_until(cx.now + SEARCH_INTERVAL);
            }
        }
        let (began, is_last_chance) = (time::now(), hub.shutdown.has_begun());
        let had_unread = self.input.has_unread();
        let readiness = &self.session.connection.input;
        let Some(portion) = self.input.next(readiness, &mut scratch.input, cx) else {
            self.stage = Stage::Finishing(Cause::ClientLeft, None);
            return Next::Again;
        };
        let applied = self.session.apply(&portion, &mut scratch.desk, cx);
        let rest = match applied.stop {
            Stop::NeedMore(frame_len) => Rest::Partial(frame_len),
            _ => Rest::Frames,
        };
        self.input.keep(portion, applied.consumed, rest, cx);
        self.account(&applied, began, cx);
        let is_one_way = self.demand == Demand::Trickle
            && cx.topic.id == TopicId::UNRESERVED
            && applied.direct == applied.consumed
            && !self
                .session
                .connection
                .output()
                .outbox
                .has_written_since(cx.now.saturating_sub(ONE_WAY));
        if is_one_way {
            scratch.lull.one_way_read(applied.messages);
        } else {
            scratch.lull.other_read(cx.now);
        }

        match applied.stop {
            Stop::Violation(violation) => {
                tracing::warn!(client = %self.session.connection, "Bad input: {violation}");
                self.input.discard();
                self.stage = Stage::Finishing(Cause::ProtocolViolation, violation.reply());
                return Next::Again;
            }
            Stop::Barrier => return Next::Wait,
            Stop::NeedUnreserved => cx.move_to(TopicId::UNRESERVED),
            Stop::NeedMore(_) | Stop::TurnOver => {}
        }
        if is_last_chance && !had_unread && self.input.latest_read.0 == 0 {
            self.stage = Stage::Finishing(Cause::Shutdown, None);
        }
        let is_reading = matches!(self.stage, Stage::Reading);
        if self.has_input() || is_last_chance || !is_reading { Next::Again } else { Next::Wait }
    }

    /// Charges a read to the topics that it turned out to be for, and learns from it.
    fn account(&mut self, applied: &Applied, began: Nanos, cx: &mut Context) {
        let queued = std::mem::take(&mut self.session.flows.queued);
        // A flow that sheds never pauses its publisher, so charging it would not limit these
        // reads. They are for the sake of the topic whose turn it is.
        let charged = queued.iter().filter(|run| !run.had_to_shed);
        cx.pass_on(charged.map(|run| (run.topic, run.bytes)), applied.consumed, began);

        let connection = &self.session.connection;

        let (read, left_more) = self.input.latest_read;
        self.demand = if left_more || read >= FLOOD_READ { Demand::Flood } else { Demand::Trickle };
        let mut footprint = connection.footprint.lock();
        footprint.demand = self.demand;
        footprint.backed_up_since = left_more.then(|| footprint.backed_up_since.unwrap_or(cx.now));
        let direct = (applied.direct > 0).then_some((cx.topic.id, applied.direct));
        for (topic, bytes) in queued.iter().map(|run| (run.topic, run.bytes)).chain(direct) {
            footprint.published(topic, bytes, cx.now);
        }
        if let Some(topic) = footprint.reading_topic(&cx.hub.topics, cx.now) {
            cx.move_to(topic);
        }
        let is_deaf = footprint.backed_up_since.is_some_and(|since| cx.now > since + DEAF_AFTER);
        drop(footprint);
        self.set_deaf(is_deaf);
    }

    fn set_deaf(&mut self, is_deaf: bool) {
        if std::mem::replace(&mut self.is_deaf, is_deaf) != is_deaf {
            let Session { connection, courier, .. } = &mut self.session;
            courier.owe(connection, connection.output().outbox.set_deaf(is_deaf));
        }
    }

    fn begin_closing(&mut self, cause: Cause, last_word: Option<&[u8]>, cx: &mut Context) -> Next {
        cx.hub.shutdown.source_ended();
        self.input.discard();
        self.set_deaf(true);
        if let Some(frame) = last_word {
            self.session.courier.send_after_all(&self.session.connection, frame, cx);
        }
        self.stage =
            Stage::Closing(Box::new(Closer::new(cause, self.session.take_subscriptions())));
        cx.move_to(TopicId::UNRESERVED);
        Next::Again
    }
}
