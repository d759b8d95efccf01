//! Draws the messages that a workload brings.

use std::{ops::Range, time::Duration};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::{Exp1, Poisson};

use super::Workload;

/// A Poisson process whose rate is the workload's, raised during bursts.
pub(super) struct Arrivals<'a> {
    workload: &'a Workload,
    random: Xoshiro256PlusPlus,
    /// The present or the next burst, in seconds.
    burst: Range<f64>,
}

impl<'a> Arrivals<'a> {
    pub(super) fn new(workload: &'a Workload, seed: u64) -> Self {
        Self { workload, random: SeedableRng::seed_from_u64(seed), burst: 0.0..0.0 }
    }

    /// The rate at a time, which is no earlier than the last one asked about.
    pub(super) fn rate_at(&mut self, at: Duration) -> f64 {
        let (rate, seconds) = (self.workload.rate_at(at), at.as_secs_f64());
        let Some(bursts) = self.workload.bursts else { return rate };
        while self.burst.end <= seconds {
            let length = bursts.length.as_secs_f64();
            let mean_gap = length * (1.0 - bursts.share) / bursts.share;
            let start = self.burst.end + mean_gap * self.random.sample::<f64, _>(Exp1);
            self.burst = start..start + length;
        }
        if self.burst.contains(&seconds) { rate * (1.0 + bursts.rise) } else { rate }
    }

    /// How many messages come when `mean` are expected.
    pub(super) fn draw(&mut self, mean: f64) -> f64 {
        Poisson::new(mean).map_or(0.0, |poisson| self.random.sample(poisson))
    }
}
