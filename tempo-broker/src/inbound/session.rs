//! What each operation of the protocol does to a connection.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::door;
use super::flows::Flows;
use super::input::Portion;
use super::subscriptions::{Subscriptions, may_subscribe};
use crate::access::{Leave, Rights, Shortlist};
use crate::connection::Connection;
use crate::dispatch::{Courier, Desk, Router};
use crate::hub::Hub;
use crate::job::{Context, cost};
use crate::protocol::{self, Connect, Op, Options, Parsed, Publish, Violation, reply};
use crate::stats::Intake;
use crate::subject;
use crate::topics::{Class, Term, TopicId};

/// Operations other than publishing that a reserved topic's turn takes. More than the odd request
/// inbox must wait for unreserved time.
const CONTROL_IN_RESERVED_TURN: usize = 16;
/// The characters of a client's name that are kept for the log.
const MAX_NAME: usize = 64;

pub(super) struct Session {
    pub connection: Arc<Connection>,
    pub options: Options,
    pub has_connected: bool,
    was_denied: bool,
    has_ponged: bool,
    pub subscriptions: Subscriptions,
    pub flows: Flows,
    pub courier: Courier,
}

/// Why a turn stopped applying its input.
pub(super) enum Stop {
    /// The rest is the beginning of a frame, of this length if that is known yet.
    NeedMore(Option<usize>),
    TurnOver,
    /// The next operation is to be done in unreserved time.
    NeedUnreserved,
    /// The next operation has to wait for queued messages.
    Barrier,
    Violation(Violation),
}

/// What a turn did with its input.
pub(super) struct Applied {
    pub consumed: usize,
    /// The bytes that were routed without being queued, and in which term.
    pub direct: usize,
    pub term: Term,
    pub direct_messages: usize,
    /// The bytes that were staged for a flow, and the work that took.
    pub staged: usize,
    pub staging: usize,
    pub stop: Stop,
}

impl Session {
    pub fn new(connection: Arc<Connection>, hub: &Hub) -> Self {
        Self {
            connection,
            options: Options::default(),
            has_connected: false,
            was_denied: false,
            has_ponged: false,
            subscriptions: Subscriptions::new(hub),
            flows: Flows::new(hub),
            courier: Courier::default(),
        }
    }

    /// Applies the frames of `portion`, as far as the turn allows.
    pub fn apply(&mut self, portion: &Portion, desk: &mut Desk, cx: &mut Context) -> Applied {
        // The whole portion is classified by one table.
        let (topics, publisher) = (cx.topics(), Arc::clone(&self.connection));
        let term = topics[cx.topic.id].term;
        if !self.has_connected
            && let Err(stop) = door::knock(portion.bytes(), &publisher, cx)
        {
            return Applied {
                consumed: 0,
                direct: 0,
                term,
                direct_messages: 0,
                staged: 0,
                staging: 0,
                stop,
            };
        }
        let mut router = Router::new(&publisher, self.options, term, portion.owner(), desk, cx);
        self.flows.follow(topics, cx);
        // Straight from the buffer, unless that would overtake what is queued, or pass a cap.
        let is_direct = self.flows.is_clear_for(term) && cx.topic.cap.is_none();
        let direct_topic = is_direct.then_some(term.topic);
        let (limits, has_reserved) =
            (publisher.clearance.raise_to(cx.limits()), topics.has_reserved());
        let rights = publisher.pass.as_deref().and_then(|pass| pass.rights(cx.pin));
        let pass =
            publisher.pass.as_deref().filter(|_| rights.is_none_or(Rights::limits_publishing));
        let mut rules = rights.map(Shortlist::new);
        let minds_subjects = has_reserved || pass.is_some();
        let mut input = portion.bytes();
        let (mut direct, mut intake, mut controls) = (0, Intake::default(), 0);
        let (mut staged, mut staging) = (0, 0);
        let mut classified: &[u8] = &[];
        let mut class = Class { term: topics.unreserved().term, is_reply: false };
        let stop = loop {
            // At least one frame a turn, however much else the turn has done.
            if cx.is_over() && (1..portion.bytes().len()).contains(&input.len()) {
                break Stop::TurnOver;
            }
            // Asked for by itself, the usual frame stays in registers.
            let message = match protocol::usual_publish(input, &limits) {
                Some(message) => message,
                None => match protocol::parse(input, &limits) {
                    Ok(Parsed::Frame { op: Op::Publish(message), .. }) => message,
                    Ok(Parsed::Frame { op, len }) => {
                        controls += 1;
                        if cx.topic.id != TopicId::UNRESERVED && controls > CONTROL_IN_RESERVED_TURN
                        {
                            break Stop::NeedUnreserved;
                        }
                        match self.control(op, &mut router, cx) {
                            Ok(()) => input = &input[len..],
                            Err(stop) => break stop,
                        }
                        continue;
                    }
                    Ok(Parsed::Incomplete { frame_len }) => break Stop::NeedMore(frame_len),
                    Err(violation) => break Stop::Violation(violation),
                },
            };
            let len = message.len();
            let mut run = input;
            if minds_subjects && !subject::is_same(message.subject, classified) {
                match pass.map_or(Leave::Always, |it| {
                    it.leave_to_publish(rules.as_mut(), message.subject, cx.now)
                }) {
                    Leave::Always => classified = message.subject,
                    Leave::Once => (classified, run) = (&[], &input[..len]),
                    Leave::Denied => {
                        self.deny(&reply::publish_denied(message.subject), &mut router, cx);
                        input = &input[len..];
                        continue;
                    }
                }
                if has_reserved {
                    class = topics.classify(message.subject, cx.now);
                }
            }
            match self.acknowledge(&message, &mut router, cx) {
                Ok(false) => {}
                Ok(true) => run = &input[..len],
                Err(violation) => break Stop::Violation(violation),
            }
            let taken = if Some(class.term.topic) == direct_topic {
                let messages = router.publish(&message, run, cx);
                intake.add(&message, messages, class.is_reply);
                direct += messages * len;
                messages * len
            } else {
                let frames = message.with_repeats(run, usize::MAX);
                let spent = cx.spent();
                self.flows.stage(class, &message, frames, &publisher, cx);
                staging += cx.spent() - spent;
                staged += frames.len();
                frames.len()
            };
            input = &input[taken..];
        };
        cx.topic.count_received(&intake, &publisher, cx.now);
        router.commit(&mut self.courier, cx);
        let consumed = portion.bytes().len() - input.len();
        Applied { consumed, direct, term, direct_messages: intake.messages, staged, staging, stop }
    }

    /// Checks and answers a publish. Returns whether it needed an answer, as a repeat would.
    #[inline]
    fn acknowledge(
        &mut self,
        message: &Publish,
        router: &mut Router,
        cx: &mut Context,
    ) -> Result<bool, Violation> {
        if message.header_len.is_some() && !self.options.headers {
            return Err(Violation::HeadersNotDeclared);
        }
        let is_frowned_on = self.options.pedantic && !subject::is_valid_literal(message.subject);
        if is_frowned_on {
            self.answer(reply::INVALID_PUBLISH_SUBJECT, router, cx);
        }
        self.confirm(router, cx);
        Ok(is_frowned_on || self.options.verbose)
    }

    #[inline]
    fn confirm(&mut self, router: &mut Router, cx: &mut Context) {
        if self.options.verbose {
            self.answer(reply::OK, router, cx);
        }
    }

    /// Sends `+OK` or `-ERR`. A client can tell what each is for only by their order.
    #[inline(never)]
    fn answer(&mut self, frame: &[u8], router: &mut Router, cx: &mut Context) {
        if cx.topics().has_never_reserved() {
            router.answer(frame, cx);
        } else {
            // The next turn may be another topic's, and its lane could overtake this one's.
            cx.spend(cost::RECEIVER);
            self.courier.send_after_all(&self.connection, frame, cx);
        }
    }

    /// Refuses an operation with the `-ERR` in `frame`. Only a client's first is worth a warning.
    #[cold]
    fn deny(&mut self, frame: &str, router: &mut Router, cx: &mut Context) {
        cx.spend(cost::RECEIVER + frame.len());
        if !std::mem::replace(&mut self.was_denied, true) {
            tracing::warn!(client = %self.connection, "Denied: {}", frame.trim_end());
        }
        self.answer(frame.as_bytes(), router, cx);
    }

    /// Queues the staged frames that are due, and says whether the turn had time for them all.
    pub fn seal(&mut self, cx: &mut Context) -> bool {
        self.flows.seal(self.options, &self.connection, cx)
    }

    /// Catches up with what has happened since the last turn, and says whether it had time to.
    pub fn tidy(&mut self, cx: &mut Context) -> bool {
        self.answer_pings(cx);
        self.flows.follow(cx.topics(), cx);
        self.flows.sweep(cx);
        self.subscriptions.remove_spent(&self.connection, cx);
        self.subscriptions.review(&self.connection, &mut self.courier, cx) && self.seal(cx)
    }

    #[inline(never)]
    fn control(&mut self, op: Op, router: &mut Router, cx: &mut Context) -> Result<(), Stop> {
        cx.spend(cost::RECEIVER);
        match op {
            Op::Ping if !self.flows.has_room_for_ping() => return Err(Stop::Barrier),
            Op::Ping => {
                self.flows.hurry();
                if !self.seal(cx) {
                    return Err(Stop::TurnOver);
                }
                router.commit(&mut self.courier, cx);
                self.flows.ping();
                self.answer_pings(cx);
            }
            Op::Pong => {
                let mark = self.connection.output().outbox.ponged(cx.now);
                self.courier.owe(&self.connection, mark);
            }
            Op::Connect(_) if self.has_connected && self.connection.pass.is_some() => {
                return Err(Stop::Violation(Violation::SecondLogin));
            }
            Op::Connect(_) if !self.flows.is_idle() => return Err(Stop::Barrier),
            Op::Connect(json) => {
                router.commit(&mut self.courier, cx);
                router.forget_route();
                // To nats-server a second CONNECT is a new login, which starts with nothing.
                if self.has_connected && !self.subscriptions.remove_all(cx) {
                    return Err(Stop::TurnOver);
                }

                cx.as_unreserved(|| self.connect(json)).map_err(Stop::Violation)?;
                router.options = self.options;
                self.confirm(router, cx);
            }
            Op::Subscribe { subject, queue, .. }
                if !may_subscribe(&self.connection, subject, queue, cx.pin) =>
            {
                self.deny(&reply::subscription_denied(subject, queue), router, cx);
            }
            Op::Subscribe { subject, .. } if self.flows.might_match(subject, cx) => {
                return Err(Stop::Barrier);
            }
            Op::Subscribe { subject, queue, sid } => {
                router.forget_route();
                match self.subscriptions.add(&self.connection, subject, queue, sid, cx) {
                    Ok(()) => self.confirm(router, cx),
                    Err(refusal) => self.answer(refusal, router, cx),
                }
            }
            Op::Unsubscribe { sid, max } => {
                if let Some(subscription) = self.subscriptions.get(sid) {
                    if self.flows.might_match(subscription.pattern(), cx) {
                        return Err(Stop::Barrier);
                    }
                    // The limit counts what this turn has routed too.
                    router.commit(&mut self.courier, cx);
                    router.forget_route();
                    self.subscriptions.limit(&subscription, max, cx);
                }
                self.confirm(router, cx);
            }
            Op::Publish(_) | Op::Ignored => {}
        }
        Ok(())
    }

    fn connect(&mut self, json: &[u8]) -> Result<(), Violation> {
        let Connect { options, name, lang, version } = Connect::parse(json, self.options)?;
        (self.options, self.has_connected) = (options, true);
        self.connection.wants_headers.store(options.headers, Relaxed);
        if let Some(activity) = self.connection.activity() {
            activity.introduced(lang.as_deref(), version.as_deref());
        }
        if let Some(name) = name {
            self.connection.name.get_or_init(|| name.chars().take(MAX_NAME).collect());
        }
        Ok(())
    }

    /// Sends the PONGs whose earlier publishes have all been routed.
    fn answer_pings(&mut self, cx: &Context) {
        while self.flows.take_answerable_ping() {
            self.courier.send_after_all(&self.connection, reply::PONG, cx);
            if !std::mem::replace(&mut self.has_ponged, true) {
                let socket = self.connection.output().socket.clone();
                let greeting = socket.and_then(|socket| socket.take_plain_greeting());
                greeting.inspect(|line| self.courier.send_after_all(&self.connection, line, cx));
            }
        }
    }
}
