//! What each operation of the protocol does to a connection.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use tempo_core::rcu::{self, Pin};
use tempo_core::time;

use super::flows::Flows;
use super::input::Portion;
use crate::connection::Connection;
use crate::dispatch::{Courier, Desk, Router};
use crate::hub::Subscription;
use crate::job::{Context, cost};
use crate::protocol::{self, Connect, Op, Options, Parsed, Publish, Violation, reply};
use crate::subject;
use crate::topics::TopicId;

/// Operations other than publishing that a reserved topic's turn takes. More than the odd request
/// inbox must wait for unreserved time.
const CONTROL_IN_RESERVED_TURN: usize = 16;
/// The characters of a client's name that are kept for the log.
const MAX_NAME: usize = 64;

pub(super) struct Session {
    pub connection: Arc<Connection>,
    options: Options,
    has_connected: bool,
    /// By sid.
    subscriptions: HashMap<Box<[u8]>, Arc<Subscription>>,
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
    /// The bytes that were routed without being queued.
    pub direct: usize,
    /// How many messages those were.
    pub messages: usize,
    pub stop: Stop,
}

impl Session {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self {
            connection,
            options: Options::default(),
            has_connected: false,
            subscriptions: HashMap::default(),
            flows: Flows::default(),
            courier: Courier::default(),
        }
    }

    /// Applies the frames of `portion`, as far as the turn allows.
    pub fn apply(&mut self, portion: &Portion, desk: &mut Desk, cx: &mut Context) -> Applied {
        let (hub, pin, publisher) = (cx.hub, rcu::pin(), Arc::clone(&self.connection));
        let mut router = Router::new(&publisher, self.options, portion.owner(), hub, &pin, desk);
        // Straight from the buffer, unless that would overtake what is queued.
        let direct_topic = self.flows.is_idle_in(cx.topic.id).then_some(cx.topic.id);
        let limits = hub.frame_limits();
        let (mut input, mut direct, mut received, mut controls) = (portion.bytes(), 0, 0, 0);
        let mut classified: (&[u8], _) = (&[], TopicId::UNRESERVED);
        let stop = loop {
            let (op, len) = match protocol::parse(input, &limits) {
                Ok(Parsed::Frame { op, len }) => (op, len),
                Ok(Parsed::Incomplete { frame_len }) => break Stop::NeedMore(frame_len),
                Err(violation) => break Stop::Violation(violation),
            };
            // At least one frame a turn, however much else the turn has done.
            if cx.is_over() && input.len() < portion.bytes().len() {
                break Stop::TurnOver;
            }
            let Op::Publish(message) = op else {
                controls += 1;
                if cx.topic.id != TopicId::UNRESERVED && controls > CONTROL_IN_RESERVED_TURN {
                    break Stop::NeedUnreserved;
                }
                match self.control(op, &mut router, &pin, cx) {
                    Ok(()) => input = &input[len..],
                    Err(stop) => break stop,
                }
                continue;
            };
            let run = match self.acknowledge(&message, &mut router, cx) {
                Ok(false) => input,
                Ok(true) => &input[..len],
                Err(violation) => break Stop::Violation(violation),
            };
            if hub.topics.has_reserved() && message.subject != classified.0 {
                classified = (message.subject, hub.topics.classify(message.subject, cx.now));
            }
            let taken = if Some(classified.1) == direct_topic {
                let messages = router.publish(message, run, cx);
                received += messages;
                direct += messages * len;
                messages * len
            } else {
                let frames = message.with_repeats(run, usize::MAX);
                self.flows.stage(classified.1, &message, frames, &publisher, cx);
                frames.len()
            };
            input = &input[taken..];
        };
        cx.topic.counters.received.add(received);
        self.commit(&mut router, cx);
        Applied { consumed: portion.bytes().len() - input.len(), direct, messages: received, stop }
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
        if cx.hub.topics.has_reserved() {
            // The next turn may be another topic's, and its lane could overtake this one's.
            cx.spend(cost::RECEIVER);
            self.courier.send_after_all(&self.connection, frame, cx);
        } else {
            router.answer(frame, cx);
        }
    }

    fn commit(&mut self, router: &mut Router, cx: &mut Context) {
        router.commit(&mut self.courier, cx);
        self.flows.seal(self.options, cx);
    }

    #[inline(never)]
    fn control(
        &mut self,
        op: Op,
        router: &mut Router,
        pin: &Pin,
        cx: &mut Context,
    ) -> Result<(), Stop> {
        cx.spend(cost::RECEIVER);
        match op {
            Op::Ping if !self.flows.has_room_for_ping() => return Err(Stop::Barrier),
            Op::Ping => {
                self.commit(router, cx);
                self.flows.ping();
                self.answer_pings(cx);
            }
            Op::Pong => {
                let mark = self.connection.output().outbox.ponged(cx.now);
                self.courier.owe(&self.connection, mark);
            }
            Op::Connect(_) if !self.flows.is_idle() => return Err(Stop::Barrier),
            Op::Connect(json) => {
                self.commit(router, cx);
                if self.has_connected {
                    // To nats-server a second CONNECT is a new login, which starts with nothing.
                    router.forget_route();
                    self.unsubscribe_all(pin, cx)?;
                }
                unreserved(cx, |_| self.connect(json)).map_err(Stop::Violation)?;
                router.options = self.options;
                self.confirm(router, cx);
            }
            Op::Subscribe { subject, .. } if self.flows.might_match(subject) => {
                return Err(Stop::Barrier);
            }
            Op::Subscribe { subject, queue, sid } => {
                router.forget_route();
                match unreserved(cx, |cx| self.subscribe(subject, queue, sid, pin, cx)) {
                    Ok(()) => self.confirm(router, cx),
                    Err(refusal) => self.answer(refusal, router, cx),
                }
            }
            Op::Unsubscribe { sid, max } => {
                if let Some(subscription) = self.subscriptions.get(sid).cloned() {
                    if self.flows.might_match(subscription.pattern()) {
                        return Err(Stop::Barrier);
                    }
                    // The limit counts what this turn has routed too.
                    router.commit(&mut self.courier, cx);
                    router.forget_route();
                    unreserved(cx, |cx| self.unsubscribe(&subscription, max, pin, cx));
                }
                self.confirm(router, cx);
            }
            Op::Publish(_) | Op::Ignored => {}
        }
        Ok(())
    }

    fn connect(&mut self, json: &[u8]) -> Result<(), Violation> {
        let Connect { options, name } = Connect::parse(json, self.options)?;
        (self.options, self.has_connected) = (options, true);
        self.connection.wants_headers.store(options.headers, Relaxed);
        if let Some(name) = name {
            self.connection.name.get_or_init(|| name.chars().take(MAX_NAME).collect());
        }
        Ok(())
    }

    /// Adds a subscription, or returns the `-ERR` that refuses it. A sid in use keeps its meaning.
    fn subscribe(
        &mut self,
        pattern: &[u8],
        queue: Option<&[u8]>,
        sid: &[u8],
        pin: &Pin,
        cx: &mut Context,
    ) -> Result<(), &'static [u8]> {
        self.remove_spent(cx);
        cx.spend(pattern.len() * cost::LOOKUP / 2);
        if cx.hub.limits.max_subscriptions.is_some_and(|most| self.subscriptions.len() >= most) {
            return Err(reply::MAX_SUBSCRIPTIONS);
        }
        if let Some(spent) = self.subscriptions.get(sid).filter(|old| old.is_spent()).cloned() {
            self.unsubscribe(&spent, None, pin, cx);
        }
        if !self.subscriptions.contains_key(sid) {
            let subscriber = Arc::clone(&self.connection);
            let new = cx.hub.subscriptions.subscribe(subscriber, pattern, queue, sid, pin);
            self.subscriptions.insert(sid.into(), new.ok_or(reply::INVALID_SUBJECT)?);
        }
        Ok(())
    }

    fn unsubscribe(&mut self, old: &Subscription, max: Option<u64>, pin: &Pin, cx: &Context) {
        if !old.is_spent() {
            old.set_limit(max.unwrap_or(0));
        }
        if old.is_spent() {
            self.subscriptions.remove(&*old.sid);
            cx.hub.subscriptions.unsubscribe(old, pin);
        }
    }

    /// Ends every subscription, or as many as the turn allows.
    fn unsubscribe_all(&mut self, pin: &Pin, cx: &mut Context) -> Result<(), Stop> {
        for (_, old) in self.subscriptions.extract_if(|_, _| true) {
            old.set_limit(0);
            unreserved(cx, |cx| cx.hub.subscriptions.unsubscribe(&old, pin));
            if cx.is_over() {
                return Err(Stop::TurnOver);
            }
        }
        Ok(())
    }

    /// Removes the subscriptions that have had all the messages they asked for.
    pub fn remove_spent(&mut self, cx: &mut Context) {
        let pop = |connection: &Connection| connection.spent.lock().pop();
        while let Some(old) = pop(&self.connection) {
            let Some(old) = old.upgrade() else { continue };
            if self.subscriptions.get(&*old.sid).is_some_and(|current| Arc::ptr_eq(current, &old)) {
                unreserved(cx, |cx| self.unsubscribe(&old, None, &rcu::pin(), cx));
            }
            if cx.is_over() {
                return cx.wake(&cx.task);
            }
        }
    }

    /// Sends the PONGs whose earlier publishes have all been routed.
    pub fn answer_pings(&mut self, cx: &Context) {
        while self.flows.take_answerable_ping() {
            self.courier.send_after_all(&self.connection, reply::PONG, cx);
        }
    }

    pub fn take_subscriptions(&mut self) -> Vec<Arc<Subscription>> {
        std::mem::take(&mut self.subscriptions).into_values().collect()
    }
}

/// Does work that belongs to no topic, and charges it so.
fn unreserved<R>(cx: &mut Context, work: impl FnOnce(&mut Context) -> R) -> R {
    cx.spend(cost::SUBSCRIPTION);
    if cx.topic.id == TopicId::UNRESERVED {
        return work(cx);
    }
    let began = time::now();
    let result = work(cx);
    cx.pass_on([(TopicId::UNRESERVED, 1)], 1, began);
    result
}
