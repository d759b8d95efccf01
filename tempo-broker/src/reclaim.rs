//! Gets back under the memory budget, by closing the connections that hold the most.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tempo_core::time::Nanos;

use crate::connection::{Connection, Hoard};
use crate::job::{Context, cost};
use crate::stats::Cause;

/// A subscriber that reads nothing for this long is stuck, and not merely descheduled. A guess.
const STUCK_OUTPUT: Nanos = 250_000_000;
/// So is a publisher that takes this long over one frame.
const STUCK_FRAME: Nanos = 2_000_000_000;
/// A connection that is moving is not what has used the memory up if it holds less than this.
const WORTH_CLOSING: usize = 256 << 10;
/// A search looks at every connection, and what it closes is not freed at once.
pub(crate) const SEARCH_INTERVAL: Nanos = 10_000_000;

#[derive(Default)]
pub(crate) struct Reclaimer {
    /// When the next search of each [`Reach`] may begin.
    next_search: [AtomicU64; 2],
    /// Until then, one that is stuck is spared if a larger one might yet turn out to be.
    undecided_until: AtomicU64,
}

/// Whom a search may close.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Stuck,
    /// The stuck first, then any other, because somebody can wait no longer.
    Anybody,
}

struct Candidate {
    is_stuck: bool,
    bytes: usize,
    connection: Arc<Connection>,
}

impl Reclaimer {
    /// Closes connections until a tenth of the budget is free, or none in `reach` is left.
    ///
    /// Returns true if it searched and found nobody who will free memory, by moving or by being closed.
    pub fn reclaim(&self, reach: Reach, cx: &mut Context) -> bool {
        let is_due = |next| (cx.now >= next).then_some(cx.now + SEARCH_INTERVAL);
        let Ok(due_at) = self.next_search[reach as usize].fetch_update(Relaxed, Relaxed, is_due)
        else {
            return false;
        };
        let is_new_shortage =
            reach == Reach::Stuck && (due_at == 0 || cx.now > due_at + 2 * STUCK_OUTPUT);
        if is_new_shortage {
            self.undecided_until.store(cx.now + STUCK_OUTPUT, Relaxed);
        }
        let mut candidates = hoarders(cx);
        let is_hopeless = candidates.is_empty();
        self.narrow(&mut candidates, reach, cx.now);
        let budget = &cx.hub.buffers;
        let mut excess = budget.used().saturating_sub(budget.limit() / 10 * 9);
        while excess > 0
            && let Some(Candidate { bytes, connection, .. }) = candidates.pop()
        {
            connection.disconnect(Cause::MemoryBudget, cx);
            cx.spend(cost::CONNECTION);
            excess = excess.saturating_sub(bytes);
            self.undecided_until.store(cx.now + STUCK_OUTPUT, Relaxed);
        }
        is_hopeless
    }

    /// Keeps those that may be closed, the first to go last.
    fn narrow(&self, all: &mut Vec<Candidate>, reach: Reach, now: Nanos) {
        if reach == Reach::Stuck {
            let is_undecided = now < self.undecided_until.load(Relaxed);
            let doubtful = all.iter().filter(|other| is_undecided && !other.is_stuck);
            let least = doubtful.map(|other| other.bytes).max().unwrap_or(0);
            all.retain(|candidate| candidate.is_stuck && candidate.bytes >= least);
        }
        all.sort_unstable_by_key(|candidate| (candidate.is_stuck, candidate.bytes));
    }
}

fn hoarders(cx: &Context) -> Vec<Candidate> {
    let connections = cx.hub.connections.read();
    let candidates = connections.iter().filter_map(|(_, connection)| {
        let hoard = connection.hoard(cx.now);
        let (is_stuck, bytes) = (is_stuck(&hoard), hoard.bytes);
        (is_stuck || bytes >= WORTH_CLOSING).then(|| Candidate {
            is_stuck,
            bytes,
            connection: Arc::clone(connection),
        })
    });
    candidates.collect()
}

fn is_stuck(hoard: &Hoard) -> bool {
    hoard.output_stalled_for >= Some(STUCK_OUTPUT) || hoard.frame_age >= Some(STUCK_FRAME)
}
