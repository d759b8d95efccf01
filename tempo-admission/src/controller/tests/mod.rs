mod changes;
mod properties;
mod refusals;
mod transports;

use std::sync::{Arc, LazyLock};

use super::*;
use crate::{Load, Shape, Transport, synthetic};

const WORKERS: usize = 4;
const LIMITS: Limits = Limits {
    workers: std::num::NonZeroUsize::new(WORKERS).unwrap(),
    queue_memory: 128 << 20,
    bandwidth: None,
    unreserved_share: 2.0,
};

/// Enough publishers for every worker.
const PRICES: Shape = Shape { publishers: 8, ..Shape::new(256, 4) };

static CAPACITY: LazyLock<Arc<Capacity>> = LazyLock::new(|| slower_by(1.0));

/// The synthetic machine, with every rate divided by `factor`.
fn slower_by(factor: f64) -> Arc<Capacity> {
    let mut samples = synthetic::samples(WORKERS, 60);
    samples.iter_mut().flat_map(|it| &mut it.topics).for_each(|topic| topic.time *= factor);
    Arc::new(Capacity::fit(&samples).unwrap())
}

fn controller(demands: impl Into<Vec<Demand>>) -> Controller {
    Controller::new(CAPACITY.clone(), LIMITS, demands.into())
}

fn by_rate(name: &str, shape: Shape, rate: f64) -> Demand {
    Demand::by_rate(name, Load { shape, rate })
}

fn max_rate(controller: &Controller, shape: Shape) -> f64 {
    let refusal = controller.check(&by_rate("probe", shape, 1e12)).unwrap_err();
    refusal.max_rate.unwrap() as f64
}

/// A topic that needs about this fraction of all that can be reserved.
fn taking(name: &str, fraction: f64) -> Demand {
    by_rate(name, PRICES, (max_rate(&controller([]), PRICES) * fraction).floor())
}

fn guarantees(controller: &Controller) -> Vec<bool> {
    controller.topics().map(|(_, topic)| topic.is_guaranteed()).collect()
}

fn shares(controller: &Controller) -> Vec<f64> {
    controller.topics().map(|(_, topic)| topic.share).collect()
}

#[track_caller]
fn assert_shares_are_sound(controller: &Controller) {
    let (shares, free) = (shares(controller), controller.allocation().free_share);
    assert!(shares.iter().all(|&share| share >= 1e-7), "{shares:?}");
    let total: f64 = shares.iter().sum();
    assert!(controller.topics().map(|(_, topic)| topic.lent).sum::<f64>() <= free / 2.0 + 1e-9);
    assert!(total <= 98.0 + 2e-8 && (total + free - 98.0).abs() < 1e-6, "{total} and {free}");
}
