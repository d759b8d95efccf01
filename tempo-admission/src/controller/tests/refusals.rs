//! One topic's verdict.

use super::*;

#[track_caller]
fn refusal(controller: &Controller, demand: Demand, words: &str) -> Refusal {
    let refusal = controller.check(&demand).unwrap_err();
    assert!(refusal.to_string().contains(words), "{refusal}");
    refusal
}

fn limited(limits: Limits) -> Controller {
    Controller::new(CAPACITY.clone(), limits, Vec::new())
}

#[test]
fn a_lone_topic_may_have_what_the_machine_can_carry_less_the_margin() {
    let carried = WORKERS as f64 / synthetic::cost(PRICES);
    let fraction = max_rate(&controller([]), PRICES) / carried;
    assert!((0.93..1.03).contains(&(fraction * CAPACITY.margin(Transport::PLAIN))), "{fraction}");
}

#[test]
fn a_slow_topic_gets_a_share_for_messages_that_travel_alone() {
    let share = controller([]).check(&by_rate("slow", PRICES, 200.0)).unwrap().share;
    let alone = 200.0 * CAPACITY.time_for(&PRICES.work(), Transport::PLAIN);
    assert!(alone > 10.0 * 200.0 * synthetic::cost(PRICES));
    assert!((2.0..2.2).contains(&(share / 100.0 * WORKERS as f64 / alone)), "{share}");
}

#[test]
fn a_rare_message_is_paid_for_within_the_time_that_conformance_looks_back() {
    let wide = Shape::new(64, 100);
    let share = controller([]).check(&by_rate("rare", wide, 1.0)).unwrap().share;
    assert!(
        share / 100.0 * WORKERS as f64 * 0.05 >= CAPACITY.time_for(&wide.work(), Transport::PLAIN)
    );
}

#[test]
fn spare_share_is_lent_for_promptness_until_it_is_reserved() {
    let mut controller = controller([by_rate("brisk", PRICES, 5_000.0)]);
    let got = |controller: &Controller| controller.allocation().topics[0].clone();
    let (before, alone) =
        (got(&controller), 5_000.0 * CAPACITY.time_for(&PRICES.work(), Transport::PLAIN));
    assert!(before.share / 100.0 * (WORKERS as f64) < alone);
    assert!(before.scheduled_share() / 100.0 * WORKERS as f64 > alone);

    controller.add(Demand::by_share("rest", controller.allocation().free_share)).unwrap();
    assert_eq!((got(&controller).share, got(&controller).lent), (before.share, 0.0));
}

#[test]
fn a_share_beside_a_rate_is_a_minimum() {
    let share = |fraction| {
        let demand = Demand { share: Some(30.0), ..taking("both", fraction) };
        controller([]).check(&demand).unwrap().share
    };
    assert_eq!(share(0.1), 30.0);
    assert!(share(0.5) > 45.0);

    let demand = Demand { share: Some(30.0), ..taking("both", 0.1) };
    let full = controller([Demand::by_share("first", 70.0)]);
    assert_eq!(refusal(&full, demand, "share of 30%, and 28% is left").max_rate, Some(0));
}

#[test]
fn worker_time_binds() {
    let half = controller([Demand::by_share("first", 49.0)]);
    let refused = refusal(&half, taking("second", 0.6), "49% is left; the highest rate that fits");
    assert!(matches!(refused.reason, Reason::WorkerTime { needed: 58.0..60.0, .. }), "{refused}");
}

#[test]
fn one_publisher_binds_before_worker_time_does() {
    let lone = Shape { publishers: 1, ..PRICES };
    let refused = refusal(&controller([]), by_rate("lone", lone, 1e9), "one for each publisher");
    let workers = refused.max_rate.unwrap() as f64 * synthetic::cost(lone);
    assert!((0.95..1.05).contains(&(workers * CAPACITY.margin(Transport::PLAIN))), "{workers}");
}

#[test]
fn queue_memory_raises_the_share_and_then_binds() {
    let small = limited(Limits { queue_memory: 2 << 20, ..LIMITS });
    let large = Shape { size: 65_536, fanout: 1, ..PRICES };
    let share = small.check(&by_rate("large", large, 1.0)).unwrap().share;
    assert!((12.5..12.6).contains(&share), "four messages are an eighth of it, not {share}%");
    let refused = refusal(&small, by_rate("large", large, 1e4), "5.002 MiB, and 1.96 MiB is left");
    assert!(matches!(refused.reason, Reason::QueueMemory { .. }));
}

#[test]
fn bandwidth_counts_framing_replies_and_earlier_topics() {
    let mut controller = limited(Limits { bandwidth: Some(1_000_000), ..LIMITS });
    let requests = Shape { reply_size: Some(268), ..Shape::new(168, 2) };
    assert_eq!(max_rate(&controller, requests), 1000.0);
    controller.add(by_rate("first", requests, 400.0)).unwrap();
    let refused = refusal(&controller, by_rate("second", requests, 601.0), "bandwidth: it sends");
    assert_eq!(refused.max_rate, Some(600));
}

#[test]
fn nothing_is_promised_far_outside_what_was_measured() {
    let (controller, largest) = (controller([]), CAPACITY.largest());
    let shapes = |beyond: usize| {
        let reply_size = largest.reply_size.map(|size| size * 2 + beyond);
        [
            ("size", Shape { size: largest.size * 2 + beyond, ..PRICES }),
            ("fanout", Shape { fanout: largest.fanout * 2 + beyond, ..PRICES }),
            ("publishers", Shape { publishers: largest.publishers * 2 + beyond, ..PRICES }),
            ("reply_size", Shape { reply_size, ..PRICES }),
        ]
    };
    for ((key, inside), (_, outside)) in shapes(0).into_iter().zip(shapes(1)) {
        controller.check(&by_rate("inside", inside, 1.0)).unwrap();
        refusal(&controller, by_rate("outside", outside, 1.0), &format!("range: {key} is"));
    }
}

#[test]
fn without_a_calibration_only_shares_are_admitted() {
    let mut controller = Controller::uncalibrated("there is none", LIMITS, Vec::new());
    refusal(&controller, by_rate("rate", PRICES, 1.0), "there is none; run `tempo calibrate`");
    for index in 0..980 {
        let admission = controller.add(Demand::by_share(index.to_string(), 0.1));
        assert_eq!(admission, Ok(Admission { share: 0.1, max_rate: None }));
    }
    refusal(&controller, Demand::by_share("more", 0.0001), "0.0001%, and 0% is left");
}

#[test]
fn nonsense_is_named_and_harms_nobody() {
    let mut cases = vec![
        (by_rate("a", Shape { fanout: 0, ..PRICES }, 1.0), "fanout is 0"),
        (by_rate("a", Shape { publishers: 0, ..PRICES }, 1.0), "publishers is 0"),
        (by_rate("a", Shape::new(usize::MAX, usize::MAX), 1.0), "size is"),
        (Demand { share: None, ..Demand::by_share("a", 1.0) }, "needs a share or a rate"),
    ];
    for figure in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1.0, 0.0, 1e300] {
        cases.push((by_rate("a", PRICES, figure), "rate is"));
        cases.push((Demand::by_share("a", figure), "share is"));
    }
    for (demand, words) in cases {
        refusal(&controller([]), demand.clone(), words);
        let saved = Demand { saved_share: Some(f64::NAN), ..demand };
        let controller = controller([saved, taking("sound", 0.5)]);
        assert_eq!(guarantees(&controller), [false, true]);
        assert_shares_are_sound(&controller);
    }
    refusal(&controller([taking("a", 0.1)]), taking("a", 0.1), "already a topic called \"a\"");
}
