//! The usual load in each hour of the day.

use std::time::Duration;

use crate::Reading;

pub const HOURS: usize = 24;
const HOUR: Duration = Duration::from_secs(3600);

pub fn hour_of_day(now: Duration) -> usize {
    (now.as_secs() / HOUR.as_secs()) as usize % HOURS
}

pub fn time_to_next_hour(now: Duration) -> Duration {
    HOUR - Duration::from_secs(now.as_secs() % HOUR.as_secs())
}

/// The mean rate in each hour of the day. The default knows none, and learns each hour the first
/// time that it passes. As in the thesis, a known hour is never revised.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    rates: [Option<f64>; HOURS],
    hour: usize,
    this_hour: Reading,
}

impl Histogram {
    /// The histogram of an earlier day, given its rate at each time since midnight.
    pub fn of_day(rate_at: impl Fn(Duration) -> f64) -> Self {
        let mean = |hour: usize| {
            let minutes = (0..60).map(|minute| HOUR * hour as u32 + HOUR * (2 * minute + 1) / 120);
            Some(minutes.map(&rate_at).sum::<f64>() / 60.0)
        };
        Self { rates: std::array::from_fn(mean), ..Self::default() }
    }

    pub(super) fn learn(&mut self, now: Duration, reading: &Reading) {
        self.this_hour = self.this_hour.followed_by(reading);
        let ended = std::mem::replace(&mut self.hour, hour_of_day(now));
        if ended != self.hour {
            let whole = std::mem::take(&mut self.this_hour);
            // A few minutes do not speak for their hour.
            if whole.interval >= HOUR / 2 {
                self.rates[ended].get_or_insert(whole.rate());
            }
        }
    }

    /// The change from this hour to the next, over the day's largest in the same direction.
    pub(super) fn change(&self, now: Duration) -> f64 {
        let step = |hour: usize| Some(self.rates[(hour + 1) % HOURS]? - self.rates[hour]?);
        step(hour_of_day(now)).filter(|&change| change != 0.0).map_or(0.0, |change| {
            let alike = (0..HOURS).filter_map(step).map(|step| step * change.signum());
            change / alike.fold(0.0, f64::max)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate_at(at: Duration) -> f64 {
        [100.0, 50.0, 200.0].get(hour_of_day(at)).copied().unwrap_or(100.0)
    }

    #[test]
    fn a_change_is_relative_to_the_largest_in_its_direction() {
        let histogram = Histogram::of_day(rate_at);
        assert_eq!([0, 1, 2, 23].map(|hour| histogram.change(HOUR * hour)), [-0.5, 1.0, -1.0, 0.0]);
    }

    #[test]
    fn an_empty_histogram_forecasts_only_from_what_has_passed() {
        let mut histogram = Histogram::default();
        for hour in 0..24 {
            assert_eq!(histogram.change(HOUR * hour), 0.0);
            let arrived = rate_at(HOUR * hour) * 3600.0;
            let reading = Reading { interval: HOUR, arrived, ..Reading::default() };
            histogram.learn(HOUR * (hour + 1), &reading);
        }
        assert_eq!(histogram.change(HOUR * 24), -0.5);
    }
}
