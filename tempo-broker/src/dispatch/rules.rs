//! What to do about a subscriber that is behind.

use tempo_core::time::{Nanos, nanos};

use crate::config::{Limits, WhenSlow};
use crate::outbound::Backlog;
use crate::stats::Cause;

/// A subscriber that has taken nothing for this long has stopped, and easing off will not help.
const STOPPED: Nanos = 20_000_000;

/// What a publisher has to send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Demand {
    #[default]
    Nothing,
    Trickle,
    Flood,
}

/// Who else would wait if a publisher were paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Harm {
    Nobody,
    Others,
    /// A topic that is inside its reservation.
    Reservation,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Situation {
    pub backlog: Backlog,
    pub when_slow: WhenSlow,
    pub demand: Demand,
    /// Whether a pause harms nobody, or those that it harms have patience left.
    pub may_pause: bool,
    /// Whether the publisher has just sat out a pause.
    pub has_paused: bool,
    pub short_of_memory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    CaughtUp,
    CarryOn,
    Pause,
    Disconnect(Cause),
    /// Memory is short and the publisher cannot wait, so somebody has to go.
    Reclaim,
}

/// The length of a lane at which floods ease off, so that the backlog stays in the cache.
pub(crate) fn ease_mark(limits: &Limits) -> usize {
    (limits.max_pending / 2).min(1 << 20)
}

fn headroom(limits: &Limits) -> usize {
    limits.max_pending / 8
}

/// Whether a client has to be stopped from drawing more answers. Short of this, a backlog that
/// others have filled is theirs to wait for.
pub(super) fn is_past_headroom(pending: usize, limits: &Limits) -> bool {
    pending >= limits.max_pending + headroom(limits)
}

pub(super) fn is_behind(backlog: &Backlog, short_of_memory: bool, limits: &Limits) -> bool {
    backlog.lane >= ease_mark(limits)
        || backlog.total >= limits.max_pending
        || (short_of_memory && backlog.is_its_own)
}

pub(super) fn judge(situation: Situation, limits: &Limits) -> Verdict {
    let Situation { backlog, when_slow, demand, may_pause, .. } = situation;
    if !is_behind(&backlog, situation.short_of_memory, limits) {
        return Verdict::CaughtUp;
    }
    // Only the flood that fills a backlog is held to the limit itself. Others have some headroom,
    // or they would pay for it.
    let headroom = headroom(limits);
    let is_the_flood = demand != Demand::Trickle && backlog.lane >= headroom;
    let is_full = match when_slow {
        // What could be dropped has been, so only answers can be left. PONGs are in no lane.
        WhenSlow::DropOldest => {
            backlog.lane.max(backlog.total / 2) >= limits.max_pending + limits.max_payload
        }
        _ if is_the_flood => backlog.total >= limits.max_pending,
        _ => is_past_headroom(backlog.total, limits),
    };
    let may_pause = may_pause || when_slow == WhenSlow::Wait;
    if is_full {
        return if !backlog.is_its_own {
            Verdict::Pause
        } else if backlog.stalled_for >= Some(nanos(limits.write_deadline)) {
            Verdict::Disconnect(Cause::WriteDeadline)
        } else if may_pause && when_slow != WhenSlow::Disconnect {
            Verdict::Pause
        } else {
            Verdict::Disconnect(Cause::SlowConsumer)
        };
    }
    if when_slow == WhenSlow::DropOldest {
        return Verdict::CarryOn;
    }
    if situation.short_of_memory {
        return if may_pause { Verdict::Pause } else { Verdict::Reclaim };
    }
    let eases_off = demand == Demand::Flood
        && backlog.lane >= ease_mark(limits)
        && backlog.stalled_for < Some(STOPPED)
        && !situation.has_paused;
    if eases_off && may_pause { Verdict::Pause } else { Verdict::CarryOn }
}

/// How long others may still be kept waiting: a quarter of the time.
#[derive(Default)]
pub(super) struct Patience {
    /// When all waiting so far will have been earned back.
    restored_at: Nanos,
}

impl Patience {
    /// The waiting that can be saved up is a quarter of this.
    const MEMORY: Nanos = 100_000_000;

    pub fn is_left(&self, now: Nanos) -> bool {
        self.restored_at < now + Self::MEMORY
    }

    pub fn spend(&mut self, since: Nanos, now: Nanos) {
        let restored_at = self.restored_at.max(since) + 4 * now.saturating_sub(since);
        self.restored_at = restored_at.min(now + 10 * Self::MEMORY);
    }
}

#[cfg(test)]
mod tests;
