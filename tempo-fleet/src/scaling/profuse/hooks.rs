//! Notices a burst between two of the controller's decisions.

use std::time::Duration;

use super::fuzzy::Inputs;
use super::histogram::{HOURS, hour_of_day};

/// Utilisation, misses and queue.
type Watched<T> = [T; 3];

/// Compares each figure with its mean plus one standard deviation in this hour of the day before,
/// or on the first day in the hour before.
#[derive(Clone, Debug, Default)]
pub struct Hooks {
    limits: [Option<Watched<f64>>; HOURS],
    latest_limits: Watched<f64>,
    hour: usize,
    this_hour: Watched<Spread>,
}

impl Hooks {
    /// Adds `inputs` to the history, and says whether any stands out from it.
    pub fn trip(&mut self, now: Duration, inputs: Inputs) -> bool {
        let ended = std::mem::replace(&mut self.hour, hour_of_day(now));
        if ended != self.hour && self.this_hour[0].count > 0.0 {
            self.latest_limits = std::mem::take(&mut self.this_hour).map(Spread::limit);
            self.limits[ended] = Some(self.latest_limits);
        }
        let figures = [inputs.util, inputs.miss, inputs.queue];
        self.this_hour.iter_mut().zip(figures).for_each(|(spread, figure)| spread.add(figure));
        let limits = self.limits[self.hour].unwrap_or(self.latest_limits);
        figures.into_iter().zip(limits).any(|(figure, limit)| figure > limit)
    }
}

/// Welford's running mean and variance.
#[derive(Clone, Copy, Debug, Default)]
struct Spread {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Spread {
    fn add(&mut self, figure: f64) {
        let distance = figure - self.mean;
        self.count += 1.0;
        self.mean += distance / self.count;
        self.squares += distance * (figure - self.mean);
    }

    fn limit(self) -> f64 {
        self.mean + (self.squares / self.count).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_trips_one_deviation_above_the_mean() {
        let mut hooks = Hooks::default();
        let mut trips = |hour: u64, util| {
            hooks.trip(Duration::from_secs(hour * 3600), Inputs { util, ..Inputs::default() })
        };
        trips(0, 0.5);
        trips(0, 0.7);
        assert!(!trips(1, 0.69) && trips(1, 0.71) && trips(1, 9.0));
        assert!(!trips(2, 0.71), "the hour before was wild");
        assert!(trips(24, 0.71), "this hour was calm yesterday");
    }
}
