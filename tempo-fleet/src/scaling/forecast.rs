//! Estimates of the load to come, from the load that has been.

use std::{collections::VecDeque, time::Duration};

use crate::Reading;

/// Holt's linear smoothing of the arrival rate, with a quicker mean beside it to notice steps.
#[derive(Clone, Debug, Default)]
pub(super) struct Forecaster {
    seen_seconds: f64,
    recent: f64,
    level: f64,
    trend: f64,
}

impl Forecaster {
    // The time constants, tuned in the simulator on seeds 0 to 9.
    const RECENT_SECONDS: f64 = 20.0;
    const LEVEL_SECONDS: f64 = 200.0;
    const TREND_SECONDS: f64 = 1500.0;

    pub(super) fn observe(&mut self, reading: &Reading) {
        let (seconds, rate) = (reading.interval.as_secs_f64(), reading.rate());
        if seconds == 0.0 {
            return;
        }
        self.seen_seconds += seconds;
        // Until a time constant has passed, this weight gives the plain mean.
        let weight = |constant: f64| (seconds / constant.min(self.seen_seconds)).min(1.0);
        self.recent += weight(Self::RECENT_SECONDS) * (rate - self.recent);
        let expected = self.level + self.trend * seconds;
        let correction = weight(Self::LEVEL_SECONDS) * (rate - expected);
        self.level = (expected + correction).max(0.0);
        if self.is_settled() {
            self.trend += correction / Self::TREND_SECONDS.max(seconds);
        }
    }

    /// Whether it has seen enough for its forecasts to be more than noise.
    pub(super) fn is_settled(&self) -> bool {
        self.seen_seconds > Self::LEVEL_SECONDS
    }

    /// The rate of the last few seconds.
    pub(super) fn recent(&self) -> f64 {
        self.recent
    }

    /// The highest rate to expect between now and `ahead`.
    pub(super) fn highest_within(&self, ahead: Duration) -> f64 {
        let extrapolated = self.level + self.trend.max(0.0) * ahead.as_secs_f64();
        // An exponential mean is as noisy as a plain one over twice its time constant.
        extrapolated.max(beyond_chance(self.recent, 2.0 * Self::RECENT_SECONDS))
    }
}

/// A rate measured over `seconds`, less two standard deviations of Poisson arrivals.
pub(super) fn beyond_chance(rate: f64, seconds: f64) -> f64 {
    rate - 2.0 * (rate / seconds).sqrt()
}

/// The highest of the values that have not expired.
#[derive(Clone, Debug, Default)]
pub(super) struct Peak {
    /// Each with its expiry. A value that a later one exceeds can never be the highest, so these
    /// descend.
    candidates: VecDeque<(f64, Duration)>,
}

impl Peak {
    /// Adds a value that counts from `now` for `span`, and returns the highest.
    pub(super) fn add(&mut self, value: f64, now: Duration, span: Duration) -> f64 {
        while self.candidates.pop_front_if(|(_, expiry)| *expiry < now).is_some() {}
        while self.candidates.pop_back_if(|(earlier, _)| *earlier <= value).is_some() {}
        self.candidates.push_back((value, now + span));
        self.candidates[0].0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_ramp_is_extrapolated() {
        let mut forecaster = Forecaster::default();
        for second in 0..=14_400 {
            let arrived = f64::from(1000 + second);
            forecaster.observe(&Reading { interval: SECOND, arrived, ..Reading::default() });
        }
        assert!((forecaster.highest_within(100 * SECOND) - 15_500.0).abs() < 1.0);
    }

    #[test]
    fn a_peak_lasts_for_its_span() {
        let mut peak = Peak::default();
        let values = [3.0, 1.0, 2.0, 1.0, 0.0, 0.0, 5.0].into_iter().zip(0..);
        let peaks: Vec<_> = values.map(|(v, at)| peak.add(v, at * SECOND, 2 * SECOND)).collect();
        assert_eq!(peaks, [3.0, 3.0, 3.0, 2.0, 2.0, 1.0, 5.0]);
    }
}
