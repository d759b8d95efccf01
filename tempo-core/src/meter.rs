//! What a topic has used and how long it has waited, in real time.
//!
//! The figures guard no memory and steer no credit, so they use the real atomics, even under
//! loom. Workers that race may misplace a moment by one turn.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::time::Nanos;

/// The verdicts look back over this many periods, so that one burst does not flip them. A guess.
const WINDOW_PERIODS: u64 = 25;

/// A topic's figures since it was added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Worker time charged to it.
    pub time_used: Duration,
    /// Turns that it has had.
    pub turns: u64,
    /// Time from work becoming runnable to its turn, summed over the turns.
    pub time_waited: Duration,
    /// The longest such wait.
    pub longest_wait: Duration,
    /// Over the last 25 periods, it has needed no more than its share.
    pub conforming: bool,
    /// In each of the last 25 periods, it has run out of work at least once.
    pub stable: bool,
}

pub(crate) struct Meter {
    period: Nanos,
    time_used: AtomicU64,
    turns: AtomicU64,
    time_waited: AtomicU64,
    longest_wait: AtomicU64,
    /// When the share alone will have paid for the time used: a token bucket in one number.
    paid_off_at: AtomicU64,
    /// Tasks that are waiting for a turn or having one.
    busy_tasks: AtomicU64,
    /// When `busy_tasks` last rose from zero.
    busy_since: AtomicU64,
    unstable_until: AtomicU64,
}

impl Meter {
    pub(crate) fn new(period: Nanos) -> Self {
        Self {
            period,
            time_used: AtomicU64::new(0),
            turns: AtomicU64::new(0),
            time_waited: AtomicU64::new(0),
            longest_wait: AtomicU64::new(0),
            paid_off_at: AtomicU64::new(0),
            busy_tasks: AtomicU64::new(0),
            busy_since: AtomicU64::new(0),
            unstable_until: AtomicU64::new(0),
        }
    }

    pub(crate) fn task_got_work(&self, now: Nanos) {
        if self.busy_tasks.load(Relaxed) == 0 {
            self.busy_since.store(now, Relaxed);
        }
        // Counted second, or `busy_for` could take a long rest for a long stretch of work.
        self.busy_tasks.fetch_add(1, Release);
    }

    pub(crate) fn turn_began(&self, waited: Nanos) {
        self.turns.fetch_add(1, Relaxed);
        self.time_waited.fetch_add(waited, Relaxed);
        if waited > self.longest_wait.load(Relaxed) {
            self.longest_wait.fetch_max(waited, Relaxed);
        }
    }

    /// Records `cost`, for a topic that is entitled to `credit` each period.
    pub(crate) fn charged(&self, cost: Nanos, credit: f64, now: Nanos) {
        self.time_used.fetch_add(cost, Relaxed);
        let time_to_earn = (cost as f64 / credit * self.period as f64) as Nanos;
        let limit = self.window_after(self.window_after(now));
        let _ = self.paid_off_at.fetch_update(Relaxed, Relaxed, |at| {
            Some(at.max(now).saturating_add(time_to_earn).min(limit))
        });
    }

    pub(crate) fn task_ran_out_of_work(&self, now: Nanos) {
        if self.busy_for(now) > self.period {
            self.unstable_until.store(self.window_after(now), Relaxed);
        }
        self.busy_tasks.fetch_sub(1, Relaxed);
    }

    /// A topic that gets exactly its share and stays busy needs more, though it has used no more.
    pub(crate) fn is_conforming(&self, now: Nanos) -> bool {
        self.paid_off_at.load(Relaxed) <= self.window_after(now)
            && self.busy_for(now) <= self.window()
    }

    pub(crate) fn usage(&self, now: Nanos) -> Usage {
        let duration = |counter: &AtomicU64| Duration::from_nanos(counter.load(Relaxed));
        Usage {
            time_used: duration(&self.time_used),
            turns: self.turns.load(Relaxed),
            time_waited: duration(&self.time_waited),
            longest_wait: duration(&self.longest_wait),
            conforming: self.is_conforming(now),
            stable: self.busy_for(now) <= self.period && now >= self.unstable_until.load(Relaxed),
        }
    }

    fn busy_for(&self, now: Nanos) -> Nanos {
        match self.busy_tasks.load(Acquire) {
            0 => 0,
            _ => now.saturating_sub(self.busy_since.load(Relaxed)),
        }
    }

    fn window(&self) -> Nanos {
        self.period.saturating_mul(WINDOW_PERIODS)
    }

    fn window_after(&self, moment: Nanos) -> Nanos {
        moment.saturating_add(self.window())
    }
}
