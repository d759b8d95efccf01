//! What holds for any topics under any limits.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn spread(low: f64, high: f64) -> impl Strategy<Value = f64> {
    (low.ln()..high.ln()).prop_map(f64::exp)
}

fn count(low: f64, high: f64) -> impl Strategy<Value = usize> {
    spread(low, high).prop_map(|count| count as usize)
}

prop_compose! {
    fn shape()(
        size in count(1.0, 100e3),
        fanout in count(1.0, 150.0),
        publishers in count(1.0, 100.0),
        reply_size in option::weighted(0.2, count(1.0, 50e3)),
        uniform in any::<bool>(),
    ) -> Shape {
        Shape { publishers, reply_size, uniform, ..Shape::new(size, fanout) }
    }
}

prop_compose! {
    fn limits()(
        queue_memory in count(2e6, 1e10),
        bandwidth in option::weighted(0.3, count(1e6, 1e11)),
    ) -> Limits {
        Limits { queue_memory, bandwidth: bandwidth.map(|bytes| bytes as u64), ..LIMITS }
    }
}

fn demands() -> impl Strategy<Value = Vec<Demand>> {
    let load = (shape(), spread(1e-6, 4.0))
        .prop_map(|(shape, time)| Load { shape, rate: time / synthetic::cost(shape) });
    let parts = (option::weighted(0.3, spread(0.01, 60.0)), option::weighted(0.8, load));
    vec(parts, 0..12).prop_map(|all| {
        let demand = |(index, (share, load)): (usize, _)| Demand {
            name: index.to_string(),
            share,
            load,
            saved_share: None,
        };
        all.into_iter().enumerate().map(demand).collect()
    })
}

/// Every guaranteed rate is predicted, and its share alone covers it at `margin`.
fn assert_promises_hold(controller: &Controller, margin: f64) {
    assert_shares_are_sound(controller);
    let is_priced = |load: &Load| in_range(load.shape, &CAPACITY).is_ok();
    let priced = |demand: &Demand| demand.load.filter(is_priced);
    let loads: Vec<_> = controller.topics().filter_map(|(demand, _)| priced(demand)).collect();
    let mut costs = CAPACITY.estimate(&loads).costs.into_iter();
    let mut sent = 0.0;
    for (demand, topic) in controller.topics() {
        let cost = priced(demand).and_then(|_| costs.next());
        if !topic.is_guaranteed() {
            continue;
        }
        // Topics for which nothing is left take a ten-thousandth.
        let share = topic.share * 1.0002;
        assert!(share >= demand.share.unwrap_or(0.0));
        let Some(load) = demand.load else { continue };
        let time = load.rate * cost.unwrap() * margin;
        assert!(time <= (share / 100.0 * WORKERS as f64).min(load.shape.publishers as f64));
        assert_eq!(topic.predicted_rate, Some(load.rate));
        sent += load.rate * load.shape.work().copied_bytes;
    }
    assert!(controller.limits().bandwidth.is_none_or(|limit| sent <= limit as f64 + 1e-3));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn max_rate_is_admitted_and_one_more_is_not(
        limits in limits(),
        earlier in demands(),
        shape in shape(),
        rate in spread(1.0, 1e9),
    ) {
        let controller = Controller::new(CAPACITY.clone(), limits, earlier);
        let check = |rate| controller.check(&by_rate("new", shape, rate));
        let told = |verdict: Verdict| verdict.map_or_else(|no| no.max_rate, |yes| yes.max_rate);
        let most = told(check(rate)).unwrap() as f64;
        prop_assert_eq!(check(rate.floor()).is_ok(), rate.floor() <= most);
        prop_assert!(check(most + 1.0).is_err());
        prop_assert_eq!(told(check(most + 1.0)), Some(most as u64));
        if most > 0.0 {
            let mut filled = controller.clone();
            let admission = filled.add(by_rate("new", shape, most)).unwrap();
            let (_, added) = filled.topics().last().unwrap();
            prop_assert!(added.is_guaranteed());
            prop_assert_eq!(added.share, admission.share);
        }
    }

    #[test]
    fn whatever_is_admitted_keeps_its_rate(limits in limits(), demands in demands()) {
        let mut controller = Controller::new(CAPACITY.clone(), limits, Vec::new());
        for demand in demands {
            let before = controller.allocation().clone();
            if controller.add(demand).is_err() {
                prop_assert_eq!(controller.allocation(), &before);
            }
            prop_assert!(controller.allocation().fits());
            assert_promises_hold(&controller, CAPACITY.margin(Transport::PLAIN));
        }
        let saved = controller.topics().map(|(demand, _)| demand.clone()).collect();
        let restarted = Controller::new(CAPACITY.clone(), limits, saved);
        prop_assert_eq!(shares(&restarted), shares(&controller));
    }

    #[test]
    fn all_are_served_and_those_that_fit_are_guaranteed(limits in limits(), demands in demands()) {
        let controller = Controller::new(CAPACITY.clone(), limits, demands);
        assert_promises_hold(&controller, CAPACITY.margin(Transport::PLAIN));
    }
}
