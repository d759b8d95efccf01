//! Routes one publisher's messages in one topic, for one turn.
//!
//! Nothing here locks or allocates per message. Frames are gathered in a parcel for each receiving
//! connection, and [`Router::commit`] hands each parcel over under one lock.

mod unrouted;

use std::sync::Arc;

use bytes::Bytes;
use tempo_core::rcu::Pin;

use super::Courier;
use super::parcel::Parcels;
use super::route::{Rota, Route, Shape};
use crate::access::{Edition, Screen};
use crate::connection::Connection;
use crate::hub::{Hub, Subscription};
use crate::job::{Context, cost};
use crate::outbound::Chunk;
use crate::protocol::{Options, Publish};
use crate::routing::Replies;
use crate::system;
use crate::topics::Term;

/// Bytes are shared only if there are this many: fewer are quicker to copy than to count.
const MIN_SHARED: usize = 512;
/// A body that is shared needs a chunk of its own for each subscriber, which takes as long as
/// copying about this much. At 512 B, wide fan-outs cost nine times what they did just below.
const MIN_SHARED_BODY: usize = 4 << 10;
/// Either way, only if it saves copying this many in all.
const MIN_SAVED: usize = 8 << 10;

/// What a worker keeps from one router to the next.
#[derive(Default)]
pub(crate) struct Desk {
    parcel_index: Vec<u32>,
    rota: Rota,
}

pub(crate) struct Router<'t> {
    hub: &'t Hub,
    pin: &'t Pin,
    replies: &'t Replies,
    publisher: &'t Arc<Connection>,
    pub options: Options,
    term: Term,
    /// The buffer that the input lies in, if subscribers may keep slices of it.
    owner: Option<&'t Bytes>,
    route: Route<'t>,
    /// Whether some of the route's subscribers may have to be left out.
    is_choosy: bool,
    edition: Edition,
    screen: Screen<'t>,
    only_for: Option<u64>,
    parcels: Parcels<'t>,
    rota: &'t mut Rota,
    visits: u32,
    /// Messages that went in the batch of an earlier one.
    repeats: usize,
    routed: usize,
    unmatched: usize,
}

/// A message and those that repeat its control line, and how their bytes reach a subscriber.
struct Batch<'m, 't> {
    message: &'m Publish<'t>,
    frames: &'t [u8],
    count: usize,
    method: Method<'t>,
}

enum Method<'t> {
    Copy,
    /// One large body, behind each subscriber's own control line.
    ShareBody(Bytes),
    /// Whole frames, the same for all subscribers with the same sid and taste for headers.
    ShareFrames(Option<(&'t [u8], bool, Bytes)>),
}

impl<'t> Router<'t> {
    pub fn new<'c: 't>(
        publisher: &'t Arc<Connection>,
        options: Options,
        term: Term,
        owner: Option<&'t Bytes>,
        desk: &'t mut Desk,
        cx: &Context<'c>,
    ) -> Self {
        Self {
            hub: cx.hub,
            pin: cx.pin,
            replies: &cx.topics().replies,
            publisher,
            options,
            term,
            owner,
            route: Route::default(),
            is_choosy: false,
            edition: cx.hub.logins.edition(),
            screen: Screen::default(),
            only_for: None,
            parcels: Parcels::new(&mut desk.parcel_index),
            rota: &mut desk.rota,
            visits: 0,
            repeats: 0,
            routed: 0,
            unmatched: 0,
        }
    }

    /// Leaves out every subscriber but the `client` with this id. Call it before routing.
    pub fn confine_to(&mut self, client: u64) {
        self.only_for = Some(client);
    }

    /// Routes `message`, with which `input` begins, and perhaps some that repeat it there.
    /// Returns how many messages that was.
    #[inline]
    pub fn publish<'c: 't>(
        &mut self,
        message: &Publish<'t>,
        input: &'t [u8],
        cx: &mut Context<'c>,
    ) -> usize {
        if message.subject != self.route.subject {
            let is_the_brokers = system::owns(message.subject);
            if is_the_brokers && self.intercept(message, cx) {
                return 1;
            }
            self.is_choosy = is_the_brokers | !self.options.echo | self.only_for.is_some();
            self.route.find(message.subject, self.hub, self.pin, cx);
        }
        if let Some(reply) = message.reply {
            if !system::may_ask_for_replies(self.publisher, reply) {
                self.nobody_heard(message, 1, cx);
                return 1;
            }
            if cx.topic.replies {
                self.replies.expect(reply, cx.topic.id, cx.now);
            }
        }
        let mut batch = self.plan(message, input, cx);
        let (publisher, echo, edition) = (self.publisher, self.options.echo, self.edition);
        let mut offer = |subscription: &'t Arc<Subscription>| {
            let is_cleared = edition.has_cleared(subscription)
                || self.screen.lets_through(subscription, message.subject);
            if !self.is_choosy && is_cleared {
                return batch.deliver(subscription, &mut self.parcels, cx);
            }
            let subscriber = &subscription.subscriber;
            let is_left_out = (!echo && Arc::ptr_eq(publisher, subscriber))
                || self.only_for.is_some_and(|id| id != subscriber.id());
            if is_left_out {
                cx.spend(cost::COPY);
                return 0;
            }
            batch.deliver_if_allowed(
                subscription,
                publisher,
                edition,
                &mut self.screen,
                &mut self.parcels,
                cx,
            )
        };
        let mut reached = self.route.plain().fold(0, |most, plain| most.max(offer(plain)));
        for members in self.route.groups() {
            reached |= usize::from(self.rota.offer(&members, |member| offer(member) > 0));
        }
        cx.spend(batch.count * cost::MESSAGE);

        self.routed += reached;
        if reached < batch.count {
            self.nobody_heard(message, batch.count - reached, cx);
        }
        batch.count
    }

    /// Answers the publisher, in order with the messages that it gets from itself.
    pub fn answer(&mut self, frame: &[u8], cx: &mut Context) {
        cx.spend(cost::COPY + frame.len());
        self.parcels.of(self.publisher, cx).answer(frame);
    }

    /// Call this after changing the subscriptions.
    pub fn forget_route(&mut self) {
        self.route.subject = &[];
    }

    /// Puts what has been routed so far into the subscribers' lanes.
    pub fn commit(&mut self, courier: &mut Courier, cx: &mut Context) {
        cx.topic
            .counters
            .batches
            .add(self.routed + self.unmatched - std::mem::take(&mut self.repeats));
        cx.topic.counters.routed.add(std::mem::take(&mut self.routed));
        cx.topic.counters.unmatched.add(std::mem::take(&mut self.unmatched));
        if !self.parcels.all.is_empty() {
            courier.hand_over(self.parcels.all.drain(..), self.publisher, self.term, cx);
        }
    }

    #[inline(always)]
    fn plan<'m>(
        &mut self,
        message: &'m Publish<'t>,
        input: &'t [u8],
        cx: &mut Context,
    ) -> Batch<'m, 't> {
        let (len, fan_out) = (message.len(), self.route.fan_out);
        let worth_sharing =
            |bytes: usize, spared: usize| bytes >= MIN_SHARED && bytes * spared >= MIN_SAVED;
        let mut batch = Batch { message, frames: &input[..len], count: 1, method: Method::Copy };
        let body = message.body;
        // A slice keeps its whole buffer alive, so it has to be most of it.
        if let Some(owner) = self.owner.filter(|owner| len >= MIN_SAVED.max(owner.len() / 2)) {
            batch.method = Method::ShareBody(owner.slice_ref(body));
        } else if body.len() >= MIN_SHARED_BODY
            && worth_sharing(body.len(), fan_out.saturating_sub(1))
        {
            cx.spend(body.len());
            batch.method = Method::ShareBody(self.hub.buffers.hold(body.to_vec()));
        } else if message.is_repeated_by(&input[len..])
            && let Shape::Together { framings, longest_sid } = self.shape(cx)
        {
            let framed_len = len + longest_sid;
            let spared = fan_out - framings;
            let most =
                |copies: usize| cx.left() / (cost::MESSAGE + copies * (cost::COPY + framed_len));
            let shared =
                message.with_repeats(input, most(framings).min(Chunk::TARGET / framed_len));
            if worth_sharing(shared.len(), spared) {
                (batch.frames, batch.method) = (shared, Method::ShareFrames(None));
            } else {
                batch.frames = &shared[..shared.len().min((1 + most(fan_out)) * len)];
            }
            batch.count = batch.frames.len() / len;
            self.repeats += batch.count - 1;
        }
        batch
    }

    #[inline]
    fn shape(&mut self, cx: &mut Context) -> Shape {
        if let Some(shape) = self.route.shape {
            return shape;
        }
        self.visits += 1;
        let (mut framings, mut longest_sid, mut previous) = (0, 0, None);
        let each_once = self.route.plain().all(|subscription| {
            let parcel = self.parcels.of(&subscription.subscriber, cx);
            longest_sid = longest_sid.max(subscription.sid.len());
            let framing = Some((&subscription.sid, parcel.wants_headers));
            framings += usize::from(std::mem::replace(&mut previous, framing) != framing);
            std::mem::replace(&mut parcel.visited, self.visits) != self.visits
        });
        let together = each_once && self.route.groups().next().is_none();
        *self.route.shape.insert(if together {
            Shape::Together { framings, longest_sid }
        } else {
            Shape::OneByOne
        })
    }
}

impl<'t> Batch<'_, 't> {
    /// Delivers, unless the subscriber may not hear the subject.
    #[inline(never)]
    fn deliver_if_allowed<'c: 't>(
        &mut self,
        subscription: &'t Arc<Subscription>,
        publisher: &Connection,
        edition: Edition,
        screen: &mut Screen<'t>,
        parcels: &mut Parcels<'t>,
        cx: &mut Context<'c>,
    ) -> usize {
        let (subscriber, subject) = (&subscription.subscriber, self.message.subject);
        let pass = subscriber.pass.as_deref().filter(|_| !edition.has_cleared(subscription));
        if pass.is_some_and(|pass| !pass.may_hear(subscription, subject, edition, screen, cx.pin))
            || (system::owns(subject) && !system::may_hear(subscriber, subscription.pattern()))
        {
            cx.spend(cost::COPY);
            return 0;
        }
        let delivered = self.deliver(subscription, parcels, cx);
        if let (Some(pass), Some(reply), 1..) = (pass, self.message.reply, delivered) {
            pass.is_asked(publisher, reply, delivered, cx);
        }
        delivered
    }

    /// Gives `subscription` as many of the messages as it may have, and says how many.
    #[inline(always)]
    fn deliver(
        &mut self,
        subscription: &'t Arc<Subscription>,
        parcels: &mut Parcels<'t>,
        cx: &mut Context,
    ) -> usize {
        let parcel = parcels.of(&subscription.subscriber, cx);
        let admitted = parcel.admit(subscription, self.count, cx);
        let (sid, message) = (&*subscription.sid, self.message);
        match &mut self.method {
            _ if admitted == 0 => cx.spend(cost::COPY),
            Method::ShareBody(body) => {
                cx.spend(4 * cost::COPY + message.line_bound(sid));
                parcel.share_body(sid, message, body);
            }
            Method::ShareFrames(latest) if admitted == self.count => {
                let headers = parcel.wants_headers;
                latest.take_if(|latest| (latest.0, latest.1) != (sid, headers));
                let (.., framed) = latest.get_or_insert_with(|| {
                    let bound = message.line_bound(sid) + message.body.len();
                    cx.spend(admitted * (cost::COPY + bound));
                    let mut framed = Vec::with_capacity(admitted * bound);
                    message.write_repeats(self.frames, sid, headers, &mut framed);
                    (sid, headers, cx.hub.buffers.hold(framed))
                });
                cx.spend(4 * cost::COPY);
                parcel.share(framed.clone(), admitted);
            }
            _ => {
                cx.spend(admitted * (cost::COPY + message.len() + sid.len()));
                parcel.copy(sid, message, &self.frames[..admitted * message.len()]);
            }
        }
        admitted
    }
}
