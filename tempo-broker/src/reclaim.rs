//! Gets back under the memory budget, by closing the connections that hold the most.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tempo_core::time::Nanos;

use crate::connection::Hoard;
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
}

/// Whom a search may close.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Stuck,
    /// The stuck first, then any other, because somebody can wait no longer.
    Anybody,
}

impl Reclaimer {
    /// Closes connections until a tenth of the budget is free, or none in `reach` is left.
    pub fn reclaim(&self, reach: Reach, cx: &mut Context) {
        let is_due = |next| (cx.now >= next).then_some(cx.now + SEARCH_INTERVAL);
        if self.next_search[reach as usize].fetch_update(Relaxed, Relaxed, is_due).is_err() {
            return;
        }
        let mut candidates: Vec<_> = (cx.hub.connections.read().iter())
            .filter_map(|(_, connection)| {
                let hoard = connection.hoard(cx.now);
                let stuck = is_stuck(&hoard);
                (hoard.bytes > 0 && (stuck || reach == Reach::Anybody))
                    .then(|| ((stuck, hoard.bytes), Arc::clone(connection)))
            })
            .collect();
        candidates.sort_unstable_by_key(|&(rank, _)| rank);

        let budget = &cx.hub.buffers;
        let mut excess = budget.used().saturating_sub(budget.limit() / 10 * 9);
        while excess > 0
            && let Some(((_, bytes), connection)) = candidates.pop()
        {
            connection.disconnect(Cause::MemoryBudget, cx);
            cx.spend(cost::CONNECTION);
            excess = excess.saturating_sub(bytes);
        }
    }
}

fn is_stuck(hoard: &Hoard) -> bool {
    hoard.output_stalled_for >= Some(STUCK_OUTPUT) || hoard.frame_age >= Some(STUCK_FRAME)
}
