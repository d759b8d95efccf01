//! The model against two calculations that share nothing with it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempo_admission::{Contender, achieved_rates};

/// Pours time in for all at once, in proportion to shares, until one is full; then again.
fn water_filling(workers: f64, topics: &[Contender]) -> Vec<f64> {
    let brim = |i: usize| (topics[i].rate * topics[i].cost).min(topics[i].most_time);
    let mut times = vec![0.0; topics.len()];
    let mut open: Vec<usize> = (0..topics.len()).collect();
    while !open.is_empty() {
        let until_full = |i: usize| (brim(i) - times[i]) / topics[i].share;
        let until_dry = (workers - times.iter().sum::<f64>())
            / open.iter().map(|&i| topics[i].share).sum::<f64>();
        let first =
            *open.iter().min_by(|&&a, &&b| until_full(a).total_cmp(&until_full(b))).unwrap();
        let step = until_full(first).min(until_dry);
        open.iter().for_each(|&i| times[i] += step * topics[i].share);
        open.retain(|&i| i != first && step < until_dry);
    }
    times.iter().zip(topics).map(|(time, topic)| time / topic.cost).collect()
}

/// The paper's formula, as it is written there. The shares `z` add up to 1.
fn paper(r_max: f64, z: &[f64], s: &[f64]) -> Vec<f64> {
    let x = |k: usize| z[k] * s.iter().sum::<f64>() / s[k];
    let mut by_falling_x: Vec<usize> = (0..z.len()).collect();
    by_falling_x.sort_by(|&a, &b| x(b).total_cmp(&x(a)));
    let mut r = vec![0.0; z.len()];
    for i in by_falling_x {
        let sum = |of: &[f64]| (0..z.len()).filter(|&j| x(j) > x(i)).map(|j| of[j]).sum::<f64>();
        r[i] = s[i].min(z[i] * (r_max - sum(&r)) / (1.0 - sum(z)));
    }
    r
}

fn assert_close(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-6 * b);
    assert!(is_close, "{found:?} is not {expected:?}");
}

fn powers_of_ten(range: std::ops::Range<f64>) -> impl Strategy<Value = f64> {
    range.prop_map(|exponent| 10f64.powf(exponent))
}

prop_compose! {
    fn contender()(
        share in powers_of_ten(-3.0..2.0),
        time in prop_oneof![1 => Just(f64::INFINITY), 6 => powers_of_ten(-4.0..1.0)],
        cost in powers_of_ten(-8.0..-2.0),
        publishers in 1..6u8,
    ) -> Contender {
        Contender { share, rate: time / cost, cost, most_time: publishers.into() }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn equals_water_filling(workers in 0.5..16.0, topics in vec(contender(), 0..24)) {
        assert_close(&achieved_rates(workers, &topics), &water_filling(workers, &topics));
    }

    #[test]
    fn is_the_papers_formula_for_equal_costs(
        r_max in powers_of_ten(4.0..6.0),
        cost in powers_of_ten(-8.0..-4.0),
        topics in vec((1.0..100.0, powers_of_ten(2.0..5.5)), 1..=20),
    ) {
        let (weights, s): (Vec<f64>, Vec<f64>) = topics.iter().copied().unzip();
        let z: Vec<_> = weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect();
        let contender = |(share, rate)| Contender { rate, cost, ..Contender::flood(share) };
        let contenders: Vec<_> = topics.into_iter().map(contender).collect();
        assert_close(&achieved_rates(r_max * cost, &contenders), &paper(r_max, &z, &s));
    }
}

#[test]
fn what_a_light_topic_and_a_lone_publisher_leave_goes_to_the_flood() {
    let light = Contender { rate: 500.0, cost: 1e-3, ..Contender::flood(40.0) };
    let lone = Contender { cost: 1e-6, most_time: 1.0, ..Contender::flood(58.0) };
    assert_close(&achieved_rates(4.0, &[light, lone, Contender::flood(2.0)]), &[500.0, 1e6, 2.5]);
}
