//! What is admitted, and who hears of it.

use std::sync::{Arc, Barrier};
use std::thread;

use tempo_broker::{
    Broker, CalibrationSource, Config, Event, Limits, Origin, Plan, Reason, TopicConfig,
};

use crate::*;

#[test]
fn the_highest_rate_of_a_refusal_is_admitted_and_no_higher() {
    let broker = Broker::start(calibrated()).unwrap();
    assert_added(&broker, by_share("orders", 50.0));

    let refused = broker.add_topic(by_rate("prices", 1e10));
    let most = refused.max_rate.unwrap() as f64;
    assert!(!refused.admitted && refused.reason.contains(&most.to_string()), "{refused:?}");
    assert!(!broker.check_topic(&by_rate("prices", most * 1.001)).admitted);
    assert!(broker.check_topic(&by_rate("prices", most)).admitted);
    assert_eq!(names(&broker), ["orders"]);

    let share = broker.add_topic(by_rate("prices", most)).share.unwrap();
    assert!((47.9..=48.0).contains(&share), "{share}");
    assert!((broker.stats().topic("prices").unwrap().share - share).abs() < 1e-6);

    assert_refused(&broker, by_share("late", 1.0), "worker time");
    assert!(broker.remove_topic("prices").removed);
    assert_added(&broker, by_share("late", 1.0));
    assert!(broker.stats().topic("prices").is_none());
}

#[test]
fn a_share_beside_a_rate_is_a_minimum() {
    let broker = Broker::start(calibrated()).unwrap();
    assert_added(&broker, TopicConfig { share: Some(30.0), ..by_rate("slow", 10.0) });
    assert_added(&broker, TopicConfig { share: Some(0.001), ..by_rate("fast", 100_000.0) });
    assert_eq!(status(&broker, "slow").share, 30.0);
    assert!(status(&broker, "fast").share > 0.1);
}

#[test]
fn a_bandwidth_limit_binds() {
    let limits = Limits { bandwidth: Some(1_000_000), ..Limits::default() };
    let broker = Broker::start(Config { limits, ..calibrated() }).unwrap();
    let verdict = broker.check_topic(&by_rate("prices", 10_000.0));
    assert!(matches!(verdict.limit, Some(Reason::Bandwidth { .. })), "{verdict:?}");
    assert!(verdict.max_rate.unwrap() <= 1_000_000 / (4 * 256));
}

#[test]
fn reloaded_limits_bind_rates_and_break_no_promise() {
    let broker = Broker::start(calibrated()).unwrap();
    let limits = Limits { bandwidth: Some(1_000_000), ..Limits::default() };
    let narrow = Config { limits, ..calibrated() };
    assert_added(&broker, by_rate("prices", 10_000.0));
    let error = broker.reload(&narrow).unwrap_err().to_string();
    assert!(error.contains(r#""prices" would not fit"#), "{error}");

    assert!(broker.remove_topic("prices").removed);
    broker.reload(&narrow).unwrap();
    assert!(!broker.check_topic(&by_rate("prices", 10_000.0)).admitted);
}

#[test]
fn racing_requests_are_not_given_the_same_room() {
    let broker = Broker::start(uncalibrated()).unwrap();
    let start = Barrier::new(16);
    let admitted = thread::scope(|scope| {
        let (broker, start) = (&broker, &start);
        let race = move |number: usize| {
            start.wait();
            broker.add_topic(by_share(&number.to_string(), 30.0)).admitted
        };
        let racers: Vec<_> = (0..16).map(|number| scope.spawn(move || race(number))).collect();
        racers.into_iter().map(|racer| usize::from(racer.join().unwrap())).sum::<usize>()
    });
    assert_eq!((admitted, broker.topics().len()), (3, 3));
}

#[test]
fn an_added_topic_obeys_the_rules_of_the_file() {
    let broker = Broker::start(Config { topics: vec![by_share("orders", 1.0)], ..calibrated() });
    let broker = broker.unwrap();
    assert_refused(&broker, TopicConfig::new("eu", ["*.eu"], 1.0), r#"overlaps "orders.>""#);
    assert_refused(&broker, TopicConfig::new("own", ["$TEMPO.>"], 1.0), "the broker's own");
    assert_refused(&broker, by_share("unreserved", 1.0), "choose another");
    assert_refused(&broker, by_share("odd", f64::NAN), "from 0.0001 to 98");
    let huge = TopicConfig { size: Some(2 << 20), ..by_rate("huge", 1.0) };
    assert_refused(&broker, huge, "max_payload");
}

#[test]
fn asking_again_is_harmless_and_asking_otherwise_is_refused() {
    let broker = Broker::start(calibrated()).unwrap();
    let topic = TopicConfig::with_rate("prices", ["prices.*"], 1000.0, 64);
    assert_added(&broker, topic.clone());
    assert_added(&broker, TopicConfig { fanout: Some(1), ..topic.clone() });
    assert_refused(&broker, TopicConfig { fanout: Some(2), ..topic }, "remove it first");
    assert_eq!(names(&broker), ["prices"]);
}

#[test]
fn only_an_added_topic_can_be_removed() {
    let config = Config { topics: vec![by_share("orders", 1.0)], ..uncalibrated() };
    let broker = Broker::start(config).unwrap();
    for (name, words) in [("orders", "comes from the configuration"), ("none", "no topic called")] {
        let removal = broker.remove_topic(name);
        assert!(!removal.removed && removal.reason.contains(words), "{removal:?}");
    }
    assert_eq!(status(&broker, "orders").origin, Origin::Config);
}

#[test]
fn without_a_calibration_shares_work_and_rates_do_not() {
    let broker = Broker::start(uncalibrated()).unwrap();
    assert_added(&broker, by_share("orders", 20.0));
    assert_refused(&broker, by_rate("prices", 1.0), "`tempo calibrate`");
    let config = Config { topics: vec![by_rate("prices", 1.0)], ..uncalibrated() };
    assert_does_not_start(config, "`tempo calibrate`");
}

#[test]
fn another_machines_calibration_is_refused_but_stops_no_shares() {
    let mut foreign = calibration();
    foreign.machine.cpu_model = "Zilog Z80".to_owned();
    let calibration = CalibrationSource::Given(Arc::new(foreign));
    let config = Config { calibration, topics: vec![by_share("orders", 1.0)], ..uncalibrated() };
    assert_refused(&Broker::start(config).unwrap(), by_rate("prices", 1.0), "Zilog Z80");
}

#[test]
fn a_broker_starts_with_what_its_plan_says() {
    let topics = vec![by_share("orders", 20.0), by_rate("prices", 50_000.0)];
    let mut config = Config { topics, ..calibrated() };
    let plan = Plan::new(&config).unwrap();
    assert!(plan.fits);
    assert_eq!(Broker::start(config.clone()).unwrap().topics(), plan.topics);

    config.topics.push(by_rate("flood", 1e10));
    assert!(!Plan::new(&config).unwrap().fits);
    assert_does_not_start(config, r#"topic "flood" does not fit: "#);
}

#[test]
fn a_consumer_that_stalls_loses_only_its_own_oldest_events() {
    let broker = Broker::start(uncalibrated()).unwrap();
    let (stalled, attentive) = (broker.events(), broker.events());
    let refused = |event| match event {
        Event::Refused { topic, .. } => topic,
        other => panic!("{other:?}"),
    };
    for name in (0..2000).map(|number| number.to_string()) {
        assert!(!broker.check_topic(&by_rate("only-checked", 1.0)).admitted);
        assert!(!broker.add_topic(by_rate(&name, 1.0)).admitted);
        assert_eq!(refused(attentive.try_recv().unwrap()), name);
    }
    broker.shutdown();
    let kept: Vec<_> = std::iter::from_fn(|| stalled.recv_blocking().ok()).map(refused).collect();
    assert_eq!((kept.len(), &*kept[1023]), (1024, "1999"));
}
