//! Applies the [`rules`](super::rules) to the subscribers that one publisher has found behind.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use tempo_core::time::{Nanos, nanos};

use super::rules::{Demand, Harm, Situation, Verdict, ease_mark, is_past_headroom, judge};
use crate::connection::Connection;
use crate::job::{Context, cost};
use crate::outbound::{Backlog, Place};
use crate::reclaim::Reach;
use crate::stats::Cause;
use crate::topics::TopicId;

/// How long a pause lasts if the subscriber does not end it sooner, by catching up. It is this much
/// longer for each publisher ahead in line, so that many cannot push in any faster than one.
const PAUSE: Nanos = 2_000_000;
const LONGEST_PAUSE: Nanos = 250_000_000;

#[derive(Default)]
pub(super) struct Pacer {
    /// Those that have to be judged before the publisher goes on. Any other is forgotten until the
    /// publisher adds to its backlog again.
    laggards: VecDeque<Laggard>,
    has_news: bool,
    /// For the first laggard.
    pause: Option<Pause>,
}

struct Laggard {
    subscriber: Arc<Connection>,
    /// The lane that the publisher added to. The turn may be another topic's by now.
    topic: TopicId,
}

struct Pause {
    place: Place,
    /// The part before this has been accounted for.
    since: Nanos,
    until: Nanos,
}

/// What pausing a publisher would mean.
#[derive(Clone, Copy)]
struct Standing {
    /// Whether it has anything to hold back.
    can_wait: bool,
    harm: Harm,
    may_pause: bool,
}

impl Pacer {
    pub fn watch(&mut self, subscriber: &Arc<Connection>, topic: TopicId) {
        let is_it =
            |last: &Laggard| Arc::ptr_eq(&last.subscriber, subscriber) && last.topic == topic;
        if !self.laggards.back().is_some_and(is_it) {
            self.laggards.push_back(Laggard { subscriber: Arc::clone(subscriber), topic });
        }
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
        let first = self.laggards.front()?;
        if let Some(pause) = &self.pause {
            first.count_pause(publisher, cx.now.saturating_sub(pause.since), cx);
        }
        let standing = self.weigh(publisher, first.topic, demand, cx);
        let has_paused = self.pause.is_some();
        self.end_pause_if_due(standing, cx);
        if self.pause.is_none() {
            self.judge_laggards(standing, demand, has_paused, cx);
        }
        self.pause.as_ref().map(|pause| pause.until)
    }

    /// Like [`check`](Self::check), for a publisher that cannot pause. A backlog gets the headroom
    /// that any trickle has, and no more.
    pub fn press_on(&mut self, cx: &mut Context) {
        self.has_news = false;
        let short_of_memory = cx.hub.buffers.is_exhausted();
        for laggard in mem::take(&mut self.laggards) {
            let backlog = laggard.trimmed_backlog(short_of_memory, cx);
            if backlog.is_its_own && is_past_headroom(backlog.total, cx.limits()) {
                laggard.subscriber.disconnect(Cause::SlowConsumer, cx);
            }
        }
        if short_of_memory {
            cx.hub.reclaimer.reclaim(Reach::Anybody, cx);
        }
    }

    /// Finds out who waits with the publisher, and takes the current pause from their patience.
    fn weigh(
        &mut self,
        publisher: &Connection,
        topic: TopicId,
        demand: Demand,
        cx: &Context,
    ) -> Standing {
        // At a shutdown what is left has been accepted, and only the deadline limits it.
        let can_wait = demand != Demand::Nothing && !cx.hub.shutdown.is_past_intake(cx.now);
        let mut footprint = publisher.footprint.lock();
        let harm = if can_wait { footprint.harm(topic, cx.topics(), cx.now) } else { Harm::Nobody };
        if let Some(pause) = &mut self.pause {
            let since = mem::replace(&mut pause.since, cx.now);
            if harm != Harm::Nobody {
                footprint.patience.spend(since, cx.now);
            }
        }
        let may_pause = match harm {
            Harm::Nobody => true,
            Harm::Others => footprint.patience.is_left(cx.now),
            Harm::Reservation => false,
        };
        Standing { can_wait, harm, may_pause }
    }

    fn end_pause_if_due(&mut self, standing: Standing, cx: &Context) {
        let (Some(pause), Some(laggard)) = (&self.pause, self.laggards.front()) else { return };
        let mut output = laggard.subscriber.output();
        let may_last = standing.can_wait && standing.may_pause && cx.now < pause.until;
        if !(may_last && output.line.has(pause.place)) {
            output.line.leave(pause.place);
            self.pause = None;
        }
    }

    /// Goes through the laggards, up to the first that the publisher pauses for.
    fn judge_laggards(
        &mut self,
        standing: Standing,
        demand: Demand,
        has_paused: bool,
        cx: &mut Context,
    ) {
        let (hub, may_pause) = (cx.hub, standing.may_pause);
        let short_of_memory = hub.buffers.is_exhausted();
        let mut reach = Reach::Stuck;
        for _ in 0..self.laggards.len() {
            let Some(laggard) = self.laggards.pop_front() else { break };
            cx.spend(cost::COPY);
            let backlog = laggard.trimmed_backlog(short_of_memory, cx);
            let when_slow = cx.topics()[laggard.topic].when_slow;
            let situation =
                Situation { backlog, when_slow, demand, may_pause, has_paused, short_of_memory };
            match judge(situation, cx.limits()) {
                Verdict::CaughtUp | Verdict::CarryOn => {}
                Verdict::Reclaim => reach = Reach::Anybody,
                Verdict::Disconnect(cause) => laggard.subscriber.disconnect(cause, cx),
                Verdict::Pause if standing.can_wait => {
                    self.pause = Some(laggard.begin_pause(standing.harm, cx));
                    self.laggards.push_front(laggard);
                    break;
                }
                // The pause is owed when there is input again. The deadline runs even if not.
                Verdict::Pause if demand == Demand::Nothing => {
                    let allowed = nanos(cx.limits().write_deadline);
                    let left = allowed.checked_sub(backlog.stalled_for.unwrap_or(0));
                    cx.wake_at(cx.now + left.unwrap_or(LONGEST_PAUSE));
                    self.laggards.push_back(laggard);
                }
                // The broker is shutting down.
                Verdict::Pause => {}
            }
        }
        if short_of_memory {
            hub.reclaimer.reclaim(reach, cx);
        }
        if self.laggards.is_empty() {
            self.laggards = VecDeque::new();
        }
    }
}

impl Laggard {
    fn begin_pause(&self, harm: Harm, cx: &Context) -> Pause {
        let (place, ahead) = self.subscriber.output().line.join(self.topic, cx.task.clone());
        let length = if harm == Harm::Nobody { PAUSE * (1 + ahead as Nanos) } else { PAUSE };
        Pause { place, since: cx.now, until: cx.now + length.min(LONGEST_PAUSE) }
    }

    fn count_pause(&self, publisher: &Connection, time: Nanos, cx: &Context) {
        cx.topics()[self.topic].counters.paused.add(time as usize);
        if let Some(activity) = publisher.activity() {
            activity.waited_for(&self.subscriber, self.topic, time, cx.now);
        }
    }

    /// Its backlog, once the lanes that drop their oldest have made room.
    fn trimmed_backlog(&self, short_of_memory: bool, cx: &Context) -> Backlog {
        let limits = cx.limits();
        let mut output = self.subscriber.output();
        let backlog = output.outbox.backlog(self.topic, cx.now);
        let limit = if short_of_memory { ease_mark(limits) / 8 } else { limits.max_pending };
        if !backlog.is_its_own || backlog.total < limit {
            return backlog;
        }
        let dropped = output.outbox.trim(limit);
        let backlog = output.outbox.backlog(self.topic, cx.now);
        drop(output);
        for (topic, copies) in dropped.messages() {
            cx.topics()[topic].count_oldest(0, copies, cx.now);
        }
        backlog
    }
}
