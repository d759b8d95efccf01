//! Applies the [`rules`](super::rules) to the subscribers that one publisher has found behind.

use std::sync::Arc;

use foldhash::HashMap;
use tempo_core::time::Nanos;

use super::rules::{Demand, Harm, Situation, Verdict, ease_mark, judge};
use crate::connection::Connection;
use crate::job::{Context, cost};
use crate::outbound::Backlog;
use crate::reclaim::Reach;

/// How long a pause lasts if the subscriber does not end it sooner, by catching up. It is this much
/// longer for each publisher ahead in line, so that many cannot push in any faster than one.
const PAUSE: Nanos = 2_000_000;
const LONGEST_PAUSE: Nanos = 250_000_000;

#[derive(Default)]
pub(super) struct Pacer {
    /// By address.
    laggards: HashMap<usize, Arc<Connection>>,
    has_news: bool,
    pause: Option<Pause>,
}

struct Pause {
    subscriber: Arc<Connection>,
    /// The part before this has been accounted for.
    since: Nanos,
    until: Nanos,
}

impl Pacer {
    pub fn watch(&mut self, subscriber: &Arc<Connection>) {
        self.laggards
            .entry(Arc::as_ptr(subscriber).addr())
            .or_insert_with(|| Arc::clone(subscriber));
        self.has_news = true;
    }

    /// Whether a backlog has grown since the last check.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// Trims or disconnects the subscribers that need it, and says until when to pause, if at all.
    pub fn check(
        &mut self,
        publisher: &Connection,
        demand: Demand,
        cx: &mut Context,
    ) -> Option<Nanos> {
        self.has_news = false;
        if self.laggards.is_empty() {
            return None;
        }
        let (hub, now) = (cx.hub, cx.now);
        // At a shutdown what is left has been accepted, and only the deadline limits it.
        let can_wait = demand != Demand::Nothing && !hub.shutdown.is_past_intake(now);
        let mut footprint = publisher.footprint.lock();
        let harm =
            if can_wait { footprint.harm(cx.topic.id, &hub.topics, now) } else { Harm::Nobody };
        if let Some(pause) = self.pause.as_mut().filter(|_| harm != Harm::Nobody) {
            footprint.patience.spend(std::mem::replace(&mut pause.since, now), now);
        }
        let may_pause = match harm {
            Harm::Nobody => true,
            Harm::Others => footprint.patience.is_left(now),
            Harm::Reservation => false,
        };
        drop(footprint);

        let has_paused = self.pause.is_some();
        if let Some(pause) = self.pause.take() {
            let mut output = pause.subscriber.output();
            if can_wait && may_pause && now < pause.until && output.outbox.is_enlisted(&cx.task) {
                drop(output);
                return Some(self.pause.insert(pause).until);
            }
            output.outbox.withdraw(&cx.task);
        }

        let short_of_memory = hub.buffers.is_exhausted();
        let mut reach = Reach::Stuck;
        self.laggards.retain(|_, subscriber| {
            if self.pause.is_some() {
                return true;
            }
            cx.spend(cost::COPY);
            let backlog = trimmed_backlog(subscriber, short_of_memory, cx);
            let when_slow = cx.topic.when_slow;
            let situation =
                Situation { backlog, when_slow, demand, may_pause, has_paused, short_of_memory };
            match judge(situation, &hub.limits) {
                Verdict::CaughtUp => return false,
                Verdict::Pause if can_wait => self.pause = Some(Pause::begin(subscriber, harm, cx)),
                Verdict::Pause | Verdict::CarryOn => {}
                Verdict::Reclaim => reach = Reach::Anybody,
                Verdict::Disconnect(cause) => {
                    subscriber.disconnect(cause, cx);
                    return false;
                }
            }
            true
        });
        if short_of_memory {
            hub.reclaimer.reclaim(reach, cx);
        }
        if self.laggards.is_empty() {
            self.laggards = HashMap::default();
        }
        self.pause.as_ref().map(|pause| pause.until)
    }
}

impl Pause {
    fn begin(subscriber: &Arc<Connection>, harm: Harm, cx: &Context) -> Self {
        let ahead = subscriber.output().outbox.enlist(cx.topic.id, cx.task.clone()) as Nanos;
        let length = if harm == Harm::Nobody { PAUSE * (1 + ahead) } else { PAUSE };
        let until = cx.now + length.min(LONGEST_PAUSE);
        Self { subscriber: Arc::clone(subscriber), since: cx.now, until }
    }
}

/// The subscriber's backlog, once the lanes that drop their oldest have made room.
fn trimmed_backlog(subscriber: &Connection, short_of_memory: bool, cx: &Context) -> Backlog {
    let limits = &cx.hub.limits;
    let mut output = subscriber.output();
    let backlog = output.outbox.backlog(cx.topic.id, cx.now);
    let limit = if short_of_memory { ease_mark(limits) / 8 } else { limits.max_pending };
    if !backlog.is_its_own || backlog.total < limit {
        return backlog;
    }
    let dropped = output.outbox.trim(limit);
    let backlog = output.outbox.backlog(cx.topic.id, cx.now);
    drop(output);
    for (topic, copies) in dropped.messages() {
        cx.hub.topics[topic].count_oldest(0, copies, cx.now);
    }
    backlog
}
