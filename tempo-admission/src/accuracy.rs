//! How wrong an estimator is about configurations that it has not seen.

use crate::{Estimator, Method, Sample};

/// Predictions beside what was measured.
#[derive(Clone, Debug, Default)]
pub struct Accuracy {
    /// The R_max of each configuration.
    pub r_max: Vec<Guess>,
    /// The cost of each saturated topic's messages.
    pub costs: Vec<Guess>,
}

/// One prediction.
#[derive(Clone, Copy, Debug)]
pub struct Guess {
    /// What the estimator said.
    pub predicted: f64,
    /// What the broker did.
    pub measured: f64,
}

/// Each part of the samples is judged by a fit on the others.
const FOLDS: usize = 4;
/// Judging more samples than this takes longer, and changes little.
const ENOUGH: usize = 400;

impl Accuracy {
    /// Judges `estimator` on `samples`, which should be new to it.
    pub fn of<'a>(
        estimator: &dyn Estimator,
        samples: impl IntoIterator<Item = &'a Sample>,
    ) -> Self {
        let mut accuracy = Self::default();
        accuracy.judge(estimator, samples);
        accuracy
    }

    /// Judges `method` on `samples`, each time having learnt only from others.
    pub fn held_out(method: Method, samples: &[Sample]) -> Self {
        Self::after(samples.len(), method, samples)
    }

    /// As [`held_out`](Self::held_out), having learnt from no more than `lessons` samples.
    pub fn after(lessons: usize, method: Method, samples: &[Sample]) -> Self {
        let mut accuracy = Self::default();
        for fold in (0..FOLDS).take(ENOUGH.div_ceil(samples.len().div_ceil(FOLDS).max(1))) {
            let others = samples.iter().enumerate().filter(|(index, _)| index % FOLDS != fold);
            // Each fold starts elsewhere, so that a few lessons are not always the same few.
            let others = others.cycle().skip(samples.len() * fold / FOLDS);
            let others = others.take(lessons.min(Self::lessons(samples)));
            if let Some(estimator) = method.fit(others.map(|(_, sample)| sample)) {
                accuracy.judge(&*estimator, samples.iter().skip(fold).step_by(FOLDS));
            }
        }
        accuracy
    }

    /// How many of `samples` are left to learn from while some are held out.
    pub fn lessons(samples: &[Sample]) -> usize {
        samples.len() - samples.len().div_ceil(FOLDS)
    }

    /// The relative error in R_max that this `fraction` of the predictions stay within.
    pub fn error(&self, fraction: f64) -> Option<f64> {
        quantile(self.r_max.iter().map(Guess::error), fraction)
    }

    fn judge<'a>(
        &mut self,
        estimator: &dyn Estimator,
        samples: impl IntoIterator<Item = &'a Sample>,
    ) {
        for sample in samples {
            let Some(measured) = sample.r_max() else { continue };
            let (mut rate, mut time) = (0.0, 0.0);
            for (topic, predicted) in sample.beside(estimator.costs(&sample.loads())) {
                rate += topic.load.rate;
                time += topic.load.rate * predicted;
                self.costs.push(Guess { predicted, measured: topic.cost() });
            }
            self.r_max.push(Guess { predicted: rate / time, measured });
        }
    }
}

impl Guess {
    /// The difference, as a fraction of what was measured.
    pub fn error(&self) -> f64 {
        (self.predicted / self.measured - 1.0).abs()
    }
}

/// The value that `fraction` of `values` do not exceed, if there are any.
pub fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    let rank = (values.len().checked_sub(1)? as f64 * fraction).round() as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}
