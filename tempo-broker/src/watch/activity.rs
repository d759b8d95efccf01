//! What one connection has done. Workers add to it once a turn, never for each message.

use std::collections::BTreeMap;
use std::iter;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tempo_core::time::Nanos;

use crate::connection::Connection;
use crate::hub::Subscription;
use crate::protocol::Violation;
use crate::stats::{Counter, Intake};
use crate::topics::TopicId;

/// Subscriptions that are copied under one hold of their lock.
const SUBSCRIPTIONS_PER_STEP: usize = 128;
/// A pause is shown for this long. One that goes on is noted again four times as often.
const PAUSE_SHOWN_FOR: Nanos = 1_000_000_000;
/// The characters that are kept of a client's language and version.
const MAX_LABEL: usize = 32;

#[derive(Default)]
pub(crate) struct Activity {
    pub(super) started: Nanos,
    pub(super) is_websocket: bool,
    last_active: AtomicU64,
    last_topic: AtomicU32,
    pub(super) in_msgs: Counter,
    pub(super) in_bytes: Counter,
    pub(super) out_msgs: Counter,
    pub(super) out_bytes: Counter,
    /// The nanoseconds that it has waited for subscribers, and that publishers have waited for it.
    pub(super) paused: Counter,
    pub(super) pausing: Counter,
    /// By serial number, so that a reader can let go of the lock and find its place again.
    subscriptions: Mutex<BTreeMap<u64, Weak<Subscription>>>,
    pub(super) notes: Mutex<Notes>,
}

#[derive(Clone, Default)]
pub(super) struct Notes {
    pub lang: Option<Arc<str>>,
    pub version: Option<Arc<str>>,
    pub violation: Option<Violation>,
    /// The bytes that were left unwritten when its output was closed.
    pub abandoned: usize,
    /// Whether it is in the history. It may still be written to for a while.
    pub is_closed: bool,
    pause: Option<Pause>,
}

#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub subscriber: u64,
    pub topic: TopicId,
    noted: Nanos,
}

impl Activity {
    pub(super) fn new(is_websocket: bool, now: Nanos) -> Self {
        Self { started: now, is_websocket, last_active: now.into(), ..Self::default() }
    }

    pub fn introduced(&self, lang: Option<&str>, version: Option<&str>) {
        let label = |text: &str| text.chars().take(MAX_LABEL).collect::<String>().into();
        let labels = (lang.map(label), version.map(label));
        let notes = &mut *self.notes.lock();
        (notes.lang, notes.version) = labels;
    }

    /// Its language and its version.
    pub fn labels(&self) -> (Option<String>, Option<String>) {
        let notes = self.notes.lock();
        (notes.lang.as_deref().map(String::from), notes.version.as_deref().map(String::from))
    }

    pub fn published(&self, intake: &Intake, topic: TopicId, now: Nanos) {
        if intake.messages > 0 {
            self.in_msgs.add(intake.messages);
            self.in_bytes.add(intake.bytes);
            self.last_topic.store(topic.0, Relaxed);
            self.last_active.store(now, Relaxed);
        }
    }

    pub fn was_sent(&self, messages: usize, bytes: usize, now: Nanos) {
        if messages > 0 {
            self.out_msgs.add(messages);
            self.out_bytes.add(bytes);
            self.last_active.store(now, Relaxed);
        }
    }

    /// Notes that it has waited `time` longer for a subscriber's lane of `topic`.
    pub fn waited_for(&self, subscriber: &Connection, topic: TopicId, time: Nanos, now: Nanos) {
        self.paused.add(time as usize);
        if let Some(theirs) = subscriber.activity() {
            theirs.pausing.add(time as usize);
        }
        self.notes.lock().pause = Some(Pause { subscriber: subscriber.id(), topic, noted: now });
    }

    pub fn subscribed(&self, new: &Arc<Subscription>, now: Nanos) {
        self.subscriptions.lock().insert(new.serial(), Arc::downgrade(new));
        self.last_active.store(now, Relaxed);
    }

    pub fn unsubscribed(&self, old: &Subscription) {
        self.subscriptions.lock().remove(&old.serial());
    }

    pub fn violated(&self, violation: Violation) {
        self.notes.lock().violation = Some(violation);
    }

    pub fn abandoned(&self, bytes: usize) {
        self.notes.lock().abandoned += bytes;
    }

    pub(super) fn last_active(&self) -> Nanos {
        self.last_active.load(Relaxed)
    }

    /// The topic of its latest message.
    pub(super) fn last_topic(&self) -> TopicId {
        TopicId(self.last_topic.load(Relaxed))
    }

    pub(super) fn subscription_count(&self) -> usize {
        self.subscriptions.lock().len()
    }

    /// Its subscriptions, oldest first.
    pub(super) fn subscriptions(&self) -> impl Iterator<Item = Arc<Subscription>> {
        let mut next = 0;
        let step = move || {
            let all = self.subscriptions.lock();
            let step = all.range(next..).take(SUBSCRIPTIONS_PER_STEP);
            let step: Vec<_> = step.map(|(&serial, it)| (serial, it.clone())).collect();
            next = step.last()?.0 + 1;
            Some(step)
        };
        iter::from_fn(step).flatten().filter_map(|(_, subscription)| subscription.upgrade())
    }
}

impl Notes {
    /// Whom it is waiting for, or was a moment ago.
    pub fn pause(&self, now: Nanos) -> Option<Pause> {
        self.pause.filter(|pause| now < pause.noted + PAUSE_SHOWN_FOR)
    }
}
