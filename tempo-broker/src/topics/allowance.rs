//! Whether a topic keeps within the rate that it declared.
//!
//! Its share is sized for what its messages cost in batches. With time to spare they come singly
//! and take more than that share, at nobody's expense, so time alone would misjudge it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tempo_core::time::Nanos;

/// How far a topic may run ahead of its rate: twice the time over which its share is judged, for a
/// publisher that catches up after a stall, and a handful of messages, for a slow one. Guesses.
const BURST_TIME: Nanos = 100_000_000;
const BURST_MESSAGES: f64 = 16.0;
/// A topic that has gone over its rate is forgiven this long after it stops, as for its share.
const MEMORY: Nanos = 50_000_000;

/// A token bucket in one number.
pub(crate) struct Allowance {
    /// Messages a second.
    pub(super) rate: f64,
    burst: Nanos,
    /// When the rate will have paid for the messages so far.
    paid_off_at: AtomicU64,
}

impl Allowance {
    pub(super) fn new(rate: f64) -> Self {
        let burst = BURST_TIME.saturating_add(time_for(BURST_MESSAGES, rate));
        Self { rate, burst, paid_off_at: AtomicU64::new(0) }
    }

    pub fn spend(&self, messages: usize, now: Nanos) {
        let cost = time_for(messages as f64, self.rate);
        let limit = (now + MEMORY).saturating_add(self.burst);
        self.paid_off_at.update(Relaxed, Relaxed, |at| at.max(now).saturating_add(cost).min(limit));
    }

    pub(super) fn is_kept(&self, now: Nanos) -> bool {
        self.paid_off_at.load(Relaxed) <= now.saturating_add(self.burst)
    }
}

fn time_for(messages: f64, rate: f64) -> Nanos {
    (messages / rate * 1e9) as Nanos
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends `batch` messages at a time at `pace` times `rate`, and says whether the rate was kept.
    fn keeps(rate: f64, pace: f64, batch: usize) -> bool {
        let (allowance, interval) = (Allowance::new(rate), time_for(batch as f64, rate * pace));
        (0..100_000).map(|turn| turn * interval).all(|now| {
            allowance.spend(batch, now);
            allowance.is_kept(now)
        })
    }

    #[test]
    fn a_rate_is_kept_in_any_batches_up_to_the_burst() {
        for (rate, batch) in [(0.1, 1), (1.0, 16), (1000.0, 100), (5e6, 200), (5e6, 400_000)] {
            assert!(keeps(rate, 1.0, batch) && !keeps(rate, 1.1, batch), "{rate} by {batch}");
        }
    }

    #[test]
    fn a_flood_is_soon_forgiven() {
        let allowance = Allowance::new(1000.0);
        allowance.spend(1 << 30, 0);
        assert!(!allowance.is_kept(MEMORY - 1) && allowance.is_kept(MEMORY));
    }
}
