//! The subscriptions of one connection, by sid. Changing them is charged to unreserved traffic.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use serde_bytes::ByteBuf;
use tempo_core::rcu::{self, Pin};

use crate::access::Review;
use crate::budget::Lease;
use crate::connection::Connection;
use crate::dispatch::Courier;
use crate::handover::format;
use crate::hub::{Hub, Subscription};
use crate::job::{Context, cost};
use crate::protocol::reply;
use crate::system;

/// The memory that a connection's subscriptions may take even when their budget is used up.
const ALWAYS_ALLOWED: usize = 8 << 10;

pub(super) struct Subscriptions {
    /// Not a hash map, which stops everything to grow once it holds a million.
    by_sid: BTreeMap<Box<[u8]>, Arc<Subscription>>,
    memory: Lease,
}

/// Whether both the broker's own subjects and the user's rights allow a subscription.
pub(super) fn may_subscribe(
    client: &Connection,
    pattern: &[u8],
    queue: Option<&[u8]>,
    pin: &Pin,
) -> bool {
    system::may_subscribe(client, pattern)
        && client
            .pass
            .as_ref()
            .is_none_or(|pass| pass.rights(pin).is_some_and(|it| it.may_subscribe(pattern, queue)))
}

impl Subscriptions {
    pub fn new(hub: &Hub) -> Self {
        Self { by_sid: BTreeMap::new(), memory: hub.subscription_memory.lease(0) }
    }

    pub fn get(&self, sid: &[u8]) -> Option<Arc<Subscription>> {
        self.by_sid.get(sid).cloned()
    }

    /// Adds a subscription, or returns the `-ERR` that refuses it. A sid in use keeps its meaning.
    pub fn add(
        &mut self,
        owner: &Arc<Connection>,
        pattern: &[u8],
        queue: Option<&[u8]>,
        sid: &[u8],
        cx: &mut Context,
    ) -> Result<(), &'static [u8]> {
        let hub = cx.hub;
        self.remove_spent(owner, cx);
        if let Some(old) = self.get(sid).filter(|old| old.is_spent()) {
            self.remove(&old, cx);
        }
        if cx.limits().max_subscriptions.is_some_and(|most| self.by_sid.len() >= most) {
            return Err(reply::MAX_SUBSCRIPTIONS);
        }
        if self.by_sid.contains_key(sid) {
            return Ok(());
        }
        let memory = self.memory.bytes() + Subscription::memory_for(pattern, queue, sid);
        if hub.subscription_memory.is_exhausted() && memory > ALWAYS_ALLOWED {
            return Err(reply::MAX_SUBSCRIPTIONS);
        }
        self.insert(owner, pattern, queue, sid, cx).map(drop).ok_or(reply::INVALID_SUBJECT)
    }

    /// Those that are not spent, oldest first.
    pub fn hand_over(&self) -> Vec<format::Subscription> {
        let mut all = Vec::from_iter(self.by_sid.values().filter(|it| !it.is_spent()));
        all.sort_unstable_by_key(|it| it.serial());
        let describe = |it: &Arc<Subscription>| {
            let (delivered, limit) = it.progress();
            let [pattern, sid] = [it.pattern(), &it.sid].map(ByteBuf::from);
            format::Subscription {
                pattern,
                queue: it.queue().map(ByteBuf::from),
                sid,
                delivered,
                limit,
            }
        };
        all.into_iter().map(describe).collect()
    }

    /// Takes on one of an earlier broker's, whatever the limits are now.
    pub fn resume(
        &mut self,
        owner: &Arc<Connection>,
        old: &format::Subscription,
        cx: &mut Context,
    ) {
        let queue = old.queue.as_ref().map(|queue| &queue[..]);
        if let Some(new) = self.insert(owner, &old.pattern, queue, &old.sid, cx) {
            new.count(old.delivered as usize);
            old.limit.into_iter().for_each(|limit| new.set_limit(limit));
        }
    }

    fn insert(
        &mut self,
        owner: &Arc<Connection>,
        pattern: &[u8],
        queue: Option<&[u8]>,
        sid: &[u8],
        cx: &mut Context,
    ) -> Option<Arc<Subscription>> {
        let hub = cx.hub;
        let new = cx.as_unreserved(|| {
            hub.subscriptions.subscribe(Arc::clone(owner), pattern, queue, sid, &rcu::pin())
        })?;
        if let Some(pass) = &owner.pass {
            // If a reload has just forbidden it, the next review removes it.
            cx.as_unreserved(|| pass.approve(&new, hub, &rcu::pin()));
        }
        if let Some(activity) = owner.activity() {
            activity.subscribed(&new, cx.now);
        }
        self.memory.resize(self.memory.bytes() + new.memory());
        self.by_sid.insert(sid.into(), Arc::clone(&new));
        Some(new)
    }

    /// Ends `subscription` after `max` messages in all, or now.
    pub fn limit(&mut self, subscription: &Subscription, max: Option<u64>, cx: &mut Context) {
        if !subscription.is_spent() {
            subscription.set_limit(max.unwrap_or(0));
        }
        if subscription.is_spent() {
            self.remove(subscription, cx);
        }
    }

    /// Removes those that have had all the messages they asked for, as far as the turn allows.
    pub fn remove_spent(&mut self, owner: &Connection, cx: &mut Context) {
        let pop = || owner.spent.lock().pop();
        while let Some(spent) = pop() {
            // The sid may have been given to a new subscription since.
            if let Some(old) = spent.upgrade()
                && self.by_sid.get(&*old.sid).is_some_and(|current| Arc::ptr_eq(current, &old))
            {
                self.remove(&old, cx);
            }
            if cx.is_over() {
                return cx.wake(&cx.task);
            }
        }
    }

    /// Removes those that a reload has forbidden, and tells the client. Says whether the turn had time
    /// to look at them all.
    pub fn review(
        &mut self,
        owner: &Arc<Connection>,
        courier: &mut Courier,
        cx: &mut Context,
    ) -> bool {
        let (hub, pin) = (cx.hub, cx.pin);
        let Some(pass) = owner.pass.as_ref().filter(|it| it.rights(pin).is_some()) else {
            return true;
        };
        let (mut review, edition) = (pass.review.lock(), hub.logins.edition());
        if review.edition != edition {
            pass.review_grants(pin);
            *review = Review { edition, next: self.by_sid.keys().next().cloned() };
        }
        while let Some(from) = review.next.take() {
            let mut rest = self.by_sid.range::<[u8], _>((Included(&*from), Unbounded));
            let Some(subscription) = rest.next().map(|(_, it)| Arc::clone(it)) else { break };
            review.next = rest.next().map(|(sid, _)| sid.clone());
            cx.spend(cost::RECEIVER);
            let (pattern, queue) = (subscription.pattern(), subscription.queue());
            let is_allowed = cx.as_unreserved(|| {
                may_subscribe(owner, pattern, queue, pin) && pass.approve(&subscription, hub, pin)
            });
            if !is_allowed {
                let frame = reply::subscription_withdrawn(pattern, queue, &subscription.sid);
                tracing::warn!(client = %owner, "Removed a subscription: {}", frame.trim_end());
                self.remove(&subscription, cx);
                courier.send_after_all(owner, frame.as_bytes(), cx);
            }
            if cx.is_over() {
                break;
            }
        }
        review.next.is_none()
    }

    /// Removes as many as the turn allows, and says whether none is left.
    pub fn remove_all(&mut self, cx: &mut Context) -> bool {
        while let Some(old) = self.by_sid.values().next().cloned() {
            self.remove(&old, cx);
            if cx.is_over() {
                break;
            }
        }
        self.by_sid.is_empty()
    }

    fn remove(&mut self, old: &Subscription, cx: &mut Context) {
        let hub = cx.hub;
        cx.as_unreserved(|| hub.subscriptions.unsubscribe(old, &rcu::pin()));
        cx.spend(cost::RECEIVER);
        if let Some(activity) = old.subscriber.activity() {
            activity.unsubscribed(old);
        }
        self.memory.resize(self.memory.bytes() - old.memory());
        self.by_sid.remove(&*old.sid);
    }
}
