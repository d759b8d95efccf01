//! The scheduler's promises, on a virtual clock. With `--nocapture`, the worst figures are shown.
#![cfg(not(crossbeam_loom))]

mod figures;
mod latency;
mod machine;
mod shares;
mod tasks;
mod turns;

use tempo_core::time::Nanos;

const US: Nanos = 1_000;
const MS: Nanos = 1_000 * US;
const SECOND: Nanos = 1_000 * MS;
/// The default period.
const PERIOD: Nanos = 2 * MS;
/// A typical turn.
const TURN: Nanos = 50 * US;

/// `count` random percentages that add up to `total`, the largest at most `spread` times the least.
fn random_shares(rng: &mut fastrand::Rng, count: usize, total: f64, spread: f64) -> Vec<f64> {
    let weights: Vec<f64> = (0..count).map(|_| spread.powf(rng.f64())).collect();
    let sum: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / sum * total).collect()
}

#[track_caller]
fn assert_within_1_percent(actual: f64, expected: f64) {
    assert!((actual / expected - 1.0).abs() <= 0.01, "{actual} is not within 1% of {expected}");
}
