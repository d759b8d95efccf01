//! What a machine can do, as learnt from its samples.

use std::collections::HashMap;
use std::fmt;

use crate::accuracy::quantile;
use crate::linear::{Bill, Prices};
use crate::surcharge::Surcharge;
use crate::{Accuracy, Estimator, Load, Method, Sample, Shape, Transport, Work};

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
    largest: Shape,
    /// For each transport that was measured.
    margins: HashMap<Transport, f64>,
    surcharges: HashMap<Transport, Surcharge>,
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

    /// Learns from the plain `samples` by the [default method](Method::DEFAULT), and from the
    /// others what their transports add.
    pub fn fit(samples: &[Sample]) -> Result<Self, FitError> {
        let mut capacity = Self::fit_plain(&Sample::over(Transport::PLAIN, samples))?;
        for transport in Transport::LAYERED {
            capacity.fit_surcharge(transport, &Sample::over(transport, samples));
        }
        Ok(capacity)
    }

    fn fit_plain(samples: &[Sample]) -> Result<Self, FitError> {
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
            largest: topics().map(|topic| topic.load.shape).fold(Shape::new(0, 0), larger),
            margins: [(Transport::PLAIN, margin(overruns, LEAST_MARGIN))].into(),
            surcharges: HashMap::new(),
        })
    }

    fn fit_surcharge(&mut self, transport: Transport, samples: &[Sample]) {
        let plain_time = |work: &Work| self.time_for(work, Transport::PLAIN);
        let Some(surcharge) = Surcharge::fit(samples, &*self.estimator, plain_time) else { return };
        self.surcharges.insert(transport, surcharge);
        // So few prices flatter their own samples little, and the plain margin is a floor.
        let costs = samples.iter().flat_map(|it| it.beside(self.estimate(&it.loads()).costs));
        let overruns = costs.map(|(topic, predicted)| topic.cost() / predicted);
        self.margins.insert(transport, margin(overruns, self.margin(Transport::PLAIN)));
    }

    /// Whether `transport` was measured enough. If not, its costs, times and margin are infinite.
    pub fn covers(&self, transport: Transport) -> bool {
        self.margins.contains_key(&transport)
    }

    /// The costs of `loads`. They do not depend on the rates.
    pub fn estimate(&self, loads: &[Load]) -> Estimate {
        let mut costs = self.estimator.costs(loads);
        for (cost, &Load { shape, .. }) in costs.iter_mut().zip(loads) {
            *cost += self.surcharge(shape.transport, |it| it.cost(shape));
        }
        Estimate { costs, workers: self.workers }
    }

    /// The factor by which a cost may turn out higher than estimated.
    pub fn margin(&self, transport: Transport) -> f64 {
        self.margins.get(&transport).copied().unwrap_or(f64::INFINITY)
    }

    /// The worker seconds that `work` should take, however it was batched.
    pub fn time_for(&self, work: &Work, transport: Transport) -> f64 {
        self.work.time(amounts(work)) + self.surcharge(transport, |it| it.time_for(work))
    }

    /// The largest size, fan-out, number of publishers and reply that were measured.
    pub fn largest(&self) -> Shape {
        self.largest
    }

    fn surcharge(&self, transport: Transport, of: impl FnOnce(&Surcharge) -> f64) -> f64 {
        match transport {
            Transport::PLAIN => 0.0,
            _ => self.surcharges.get(&transport).map_or(f64::INFINITY, of),
        }
    }
}

impl fmt::Debug for Capacity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capacity")
            .field("work", &self.work)
            .field("workers", &self.workers)
            .field("margins", &self.margins)
            .field("surcharges", &self.surcharges)
            .finish_non_exhaustive()
    }
}

fn margin(overruns: impl Iterator<Item = f64>, least: f64) -> f64 {
    quantile(overruns, COVERED).unwrap_or(0.0).max(least)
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
        ..a
    }
}
