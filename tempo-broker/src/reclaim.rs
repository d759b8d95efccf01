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
    pub fn reclaim(&self, reach: Reach, cx: &mut Context) {
        let is_due = |next| (cx.now >= next).then_some(cx.now + SEARCH_INTERVAL);
        let Ok(due_at) = self.next_search[reach as usize].fetch_update(Relaxed, Relaxed, is_due)
        else {
            return;
        };
        let is_new_shortage =
            reach == Reach::Stuck && (due_at == 0 || cx.now > due_at + 2 * STUCK_OUTPUT);
        if is_new_shortage {
            self.undecided_until.store(cx.now + STUCK_OUTPUT, Relaxed);
        }
        let mut candidates = self.candidates(reach, cx);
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
    }

    /// Those that may be closed, the first to go last.
    fn candidates(&self, reach: Reach, cx: &Context) -> Vec<Candidate> {
        let mut all: Vec<_> = (cx.hub.connections.read().iter())
            .map(|(_, connection)| (connection.hoard(cx.now), connection))
            .filter(|(hoard, _)| hoard.bytes > 0)
            .map(|(hoard, connection)| Candidate {
                is_stuck: is_stuck(&hoard),
                bytes: hoard.bytes,
                connection: Arc::clone(connection),
            })
            .collect();
        if reach == Reach::Stuck {
            let is_undecided = cx.now < self.undecided_until.load(Relaxed);
            let doubtful = all.iter().filter(|other| is_undecided && !other.is_stuck);
            let least = doubtful.map(|other| other.bytes).max().unwrap_or(0);
            all.retain(|candidate| candidate.is_stuck && candidate.bytes >= least);
        }
        all.sort_unstable_by_key(|candidate| (candidate.is_stuck, candidate.bytes));
        all
    }
}

fn is_stuck(hoard: &Hoard) -> bool {
    hoard.output_stalled_for >= Some(STUCK_OUTPUT) || hoard.frame_age >= Some(STUCK_FRAME)
}
