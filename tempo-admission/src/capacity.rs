//! What a machine can do, as learnt from its samples.

use std::fmt;

use crate::accuracy::quantile;
use crate::linear::{Bill, Prices};
use crate::{Accuracy, Estimator, Load, Method, Sample, Shape, Work};

/// The margin covers this fraction of the topics in held-out samples. Fewer than the rest miss their
/// rates: a short measurement exaggerates the error, and a topic that overruns gets what others leave.
const COVERED: f64 = 0.9;
/// However steady a machine was while it was measured, it will not always be.
const LEAST_MARGIN: f64 = 1.1;

/// A machine's costs, and how far they can be trusted.
pub struct Capacity {
    estimator: Box<dyn Estimator>,
    work: Prices<8>,
    workers: f64,
    margin: f64,
    largest: Shape,
}

/// What a [`Capacity`] expects of a configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    /// For each topic, the worker seconds that a message takes when there is a backlog to batch.
    pub costs: Vec<f64>,
    /// The worker seconds that there are in a second.
    pub workers: f64,
}

/// There were too few samples to learn from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "only {usable} of the {} measurements that are needed have been made; \
     run `tempo calibrate` for longer",
    Capacity::LEAST_SAMPLES
)]
pub struct FitError {
    /// The samples in which the broker was the limit.
    pub usable: usize,
}

impl Capacity {
    /// With fewer samples than this, not even the error could be told.
    pub const LEAST_SAMPLES: usize = 4;

    /// Learns from `samples` by the [default method](Method::DEFAULT).
    pub fn fit(samples: &[Sample]) -> Result<Self, FitError> {
        let usable = samples.iter().filter(|sample| sample.r_max().is_some()).count();
        let estimator = Method::DEFAULT.fit(samples).filter(|_| usable >= Self::LEAST_SAMPLES);
        let estimator = estimator.ok_or(FitError { usable })?;

        let held_out = Accuracy::held_out(Method::DEFAULT, samples).costs;
        let overruns = held_out.iter().map(|guess| guess.measured / guess.predicted);
        let topics = || samples.iter().flat_map(|sample| &sample.topics).filter(|t| t.time > 0.0);
        Ok(Self {
            estimator,
            work: Prices::fit(topics().map(|t| Bill { amounts: amounts(&t.work), time: t.time })),
            workers: quantile(samples.iter().map(|sample| sample.workers), 0.25).unwrap_or(0.0),
            margin: quantile(overruns, COVERED).unwrap_or(0.0).max(LEAST_MARGIN),
            largest: topics().map(|topic| topic.load.shape).fold(Shape::new(0, 0), larger),
        })
    }

    /// The costs of `loads`. They do not depend on the rates.
    pub fn estimate(&self, loads: &[Load]) -> Estimate {
        Estimate { costs: self.estimator.costs(loads), workers: self.workers }
    }

    /// The factor by which a cost may turn out higher than estimated.
    pub fn margin(&self) -> f64 {
        self.margin
    }

    /// The worker seconds that `work` should take, however it was batched.
    pub fn time_for(&self, work: &Work) -> f64 {
        self.work.time(amounts(work))
    }

    /// The largest size, fan-out, number of publishers and reply that were measured.
    pub fn largest(&self) -> Shape {
        self.largest
    }
}

impl fmt::Debug for Capacity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capacity")
            .field("work", &self.work)
            .field("workers", &self.workers)
            .field("margin", &self.margin)
            .finish_non_exhaustive()
    }
}

fn amounts(work: &Work) -> [f64; 8] {
    let Work { messages, bytes, batches, copies, copied_bytes, turns, writes } = *work;
    let batch_copies = if messages > 0.0 { copies * batches / messages } else { 0.0 };
    [messages, bytes, batches, batch_copies, copies, copied_bytes, turns, writes]
}

fn larger(a: Shape, b: Shape) -> Shape {
    Shape {
        size: a.size.max(b.size),
        fanout: a.fanout.max(b.fanout),
        publishers: a.publishers.max(b.publishers),
        reply_size: a.reply_size.max(b.reply_size),
        uniform: false,
    }
}
