//! Decides when a calibration has measured enough.

use crate::{Accuracy, Capacity, Method, Sample};

/// The error is looked at each time there are this many more samples.
const STEP: usize = 10;
/// Fewer than this leave corners of the range unseen, however small the median error is.
const ENOUGH: usize = 150;
/// The error has stopped improving when this many looks in a row have not brought it down by
/// `GAIN` of itself.
const PATIENCE: usize = 5;
const GAIN: f64 = 0.03;

/// The held-out error of the default estimator, as samples come in.
#[derive(Debug, Default)]
pub struct Progress {
    samples: usize,
    error: Option<f64>,
    best: Option<f64>,
    looks_since_best: usize,
}

impl Progress {
    /// Takes all the samples so far, after each new one.
    pub fn update(&mut self, samples: &[Sample]) {
        if samples.len() >= self.samples + STEP.min(self.samples.max(Capacity::LEAST_SAMPLES)) {
            let accuracy = Accuracy::held_out(Method::DEFAULT, samples);
            self.error = accuracy.error(0.5);
            // A median of configurations jumps about too much to show a trend; a mean of topics does not.
            let errors =
                accuracy.costs.iter().map(|guess| (guess.predicted / guess.measured).ln().abs());
            self.look(samples.len(), errors.sum::<f64>() / accuracy.costs.len().max(1) as f64);
        }
    }

    /// The median error in R_max, once there is one.
    pub fn error(&self) -> Option<f64> {
        self.error
    }

    /// Whether more samples have stopped helping.
    pub fn has_levelled_off(&self) -> bool {
        self.samples >= ENOUGH && self.looks_since_best >= PATIENCE
    }

    fn look(&mut self, samples: usize, error: f64) {
        self.samples = samples;
        self.looks_since_best += 1;
        // The error of a handful of samples may be low by luck.
        if samples <= ENOUGH / 2 || self.best.is_none_or(|best| error < best * (1.0 - GAIN)) {
            (self.best, self.looks_since_best) = (Some(error), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stops_at(error: impl Fn(f64) -> f64) -> Option<usize> {
        let mut progress = Progress::default();
        (STEP..1_000).step_by(STEP).find(|&samples| {
            progress.look(samples, error(samples as f64));
            progress.has_levelled_off()
        })
    }

    #[test]
    fn stops_once_the_error_is_level_and_not_before() {
        assert_eq!(stops_at(|_| 0.05), Some(ENOUGH));
        assert_eq!(stops_at(|samples| (10.0 / samples).max(0.05)), Some(200 + PATIENCE * STEP));
        assert_eq!(stops_at(|samples| 1.0 / samples), None);
    }
}
