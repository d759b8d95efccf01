//! The linear cost of a message, which the learners correct.

use super::Estimator;
use crate::linear::{Bill, Prices};
use crate::{Load, Sample, Shape};

/// A price for each message, delivery and reply, and for each of their bytes.
#[derive(Clone, Copy)]
pub(super) struct Tariff(Prices<9>);

/// A topic within its configuration, as the learners that compare whole configurations see it.
#[derive(Clone, Copy, Default)]
pub(super) struct Member {
    /// Its part of the configuration's time, by the tariff.
    pub weight: f64,
    pub traits: [f64; TRAITS],
}

/// About the size up to which a broker copies a body for each subscriber.
const COPIED_SIZE: f64 = 4096.0;

pub(super) const TRAITS: usize = 5;

impl Tariff {
    pub fn fit(samples: &[&Sample]) -> Self {
        let topics = samples.iter().flat_map(|sample| sample.saturated());
        Self(Prices::fit(topics.map(|t| Bill { amounts: amounts(t.load.shape), time: t.cost() })))
    }

    pub fn cost(&self, shape: Shape) -> f64 {
        self.0.time(amounts(shape))
    }

    /// The logarithm of the factor by which `sample` took longer than the tariff says.
    pub fn correction(&self, sample: &Sample) -> f64 {
        let times = sample.saturated().map(|topic| (topic.time, self.time(&topic.load)));
        let (measured, priced) = times.fold((0.0, 0.0), |sum, t| (sum.0 + t.0, sum.1 + t.1));
        (measured / priced).ln()
    }

    pub fn corrected(&self, loads: &[Load], correction: f64) -> Vec<f64> {
        loads.iter().map(|load| self.cost(load.shape) * correction.exp()).collect()
    }

    /// The heaviest first, which makes an unordered set comparable.
    pub fn members(&self, loads: &[Load]) -> Vec<Member> {
        let total = loads.iter().map(|load| self.time(load)).sum::<f64>().max(f64::MIN_POSITIVE);
        let member = |load| Member { weight: self.time(load) / total, traits: traits(load.shape) };
        let mut members: Vec<_> = loads.iter().map(member).collect();
        members.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        members
    }

    fn time(&self, load: &Load) -> f64 {
        load.rate * self.cost(load.shape)
    }
}

impl Estimator for Tariff {
    fn costs(&self, loads: &[Load]) -> Vec<f64> {
        self.corrected(loads, 0.0)
    }
}

fn amounts(shape: Shape) -> [f64; 9] {
    let (size, fanout) = (shape.size as f64, shape.fanout as f64);
    let replies = shape.reply_size.map_or(0.0, |_| fanout);
    let reply_bytes = replies * shape.reply_size.unwrap_or(0) as f64;
    let singly = f64::from(!shape.uniform);
    // A byte costs more to copy when there are many places to put it. Large bodies are not copied.
    let scattered = fanout * fanout.max(1.0).ln() * size.min(COPIED_SIZE);
    [1.0, size, fanout, fanout * size, scattered, singly, singly * fanout, replies, reply_bytes]
}

/// In logarithms, so that doubling is the same step at any size.
pub(super) fn traits(shape: Shape) -> [f64; TRAITS] {
    let reply = shape.reply_size.map_or(0, |size| size + 1);
    [shape.size, shape.fanout, shape.publishers, reply, usize::from(shape.uniform)]
        .map(|count| (count as f64).ln_1p())
}
