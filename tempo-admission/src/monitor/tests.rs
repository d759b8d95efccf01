use std::num::NonZeroUsize;
use std::sync::LazyLock;

use super::*;
use crate::{Limits, Load, Shape, Transport, Work, synthetic};

const LIMITS: Limits = Limits {
    workers: NonZeroUsize::MIN,
    queue_memory: 128 << 20,
    bandwidth: None,
    unreserved_share: 2.0,
};
const PRICES: Shape = Shape::new(256, 4);
const REQUESTS: Shape = Shape { reply_size: Some(4096), ..PRICES };
const NOTHING: [&str; 0] = [];

static SAMPLES: LazyLock<Vec<Sample>> =
    LazyLock::new(|| [synthetic::samples(1, 40), synthetic::layered_samples(1, 12)].concat());
static CAPACITY: LazyLock<Arc<Capacity>> =
    LazyLock::new(|| Arc::new(Capacity::fit(&SAMPLES).unwrap()));

/// A broker with one topic's traffic, on a virtual clock.
struct Bench {
    controller: Controller,
    monitor: Monitor,
    now: Duration,
    name: &'static str,
    reading: Reading,
    events: Vec<Event>,
}

/// What happens in each second.
#[derive(Clone, Copy)]
struct Traffic {
    shape: Shape,
    rate: f64,
    /// Messages in a turn.
    batch: f64,
    /// Its time, over what the calibration expects.
    slowness: f64,
    conforming: bool,
    stable: bool,
    dropped: u64,
}

fn paced(shape: Shape, rate: f64) -> Traffic {
    Traffic { shape, rate, batch: 1.0, slowness: 1.0, conforming: true, stable: true, dropped: 0 }
}

/// Takes this fraction of the worker, in full batches.
fn batched(time: f64) -> Traffic {
    Traffic { batch: 222.0, ..paced(PRICES, (time / synthetic::cost(PRICES)).round()) }
}

fn flood() -> Traffic {
    Traffic { conforming: false, stable: false, ..batched(0.9) }
}

impl Bench {
    fn new(demand: Demand) -> Self {
        let mut monitor = Monitor::default();
        monitor.calibrate(CAPACITY.clone(), &SAMPLES[..], &[Transport::PLAIN]);
        let controller = Controller::new(CAPACITY.clone(), LIMITS, vec![demand]);
        let (now, reading, events) = Default::default();
        Self { controller, monitor, now, name: "topic", reading, events }
    }

    fn declaring(Traffic { shape, rate, .. }: Traffic) -> Self {
        Self::new(Demand::by_rate("topic", Load { shape, rate }))
    }

    fn offering(mut self, transports: &[Transport]) -> Self {
        self.monitor.calibrate(CAPACITY.clone(), &SAMPLES[..], transports);
        self
    }

    /// Returns the kinds of the events, which are kept.
    fn run(&mut self, seconds: u32, traffic: Traffic) -> Vec<&'static str> {
        let Traffic { shape, rate, batch, slowness, conforming, stable, dropped } = traffic;
        let one = shape.work();
        let add = |to: Work| Work {
            messages: to.messages + one.messages * rate,
            bytes: to.bytes + one.bytes * rate,
            batches: to.batches + one.batches * rate / if shape.uniform { batch } else { 1.0 },
            copies: to.copies + one.copies * rate,
            copied_bytes: to.copied_bytes + one.copied_bytes * rate,
            turns: to.turns + one.turns * rate / batch,
            writes: to.writes + one.writes * rate / batch,
        };
        let time = Duration::from_secs_f64(
            CAPACITY.time_for(&add(Work::default()), shape.transport) * slowness,
        );
        self.events.clear();
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.reading = Reading {
                work: add(self.reading.work),
                replies: self.reading.replies + ((one.messages - 1.0) * rate) as u64,
                time_used: self.reading.time_used + time,
                dropped: self.reading.dropped + dropped,
                conforming,
                stable,
            };
            let readings = [(self.name, self.reading)];
            self.events.extend(self.monitor.observe(self.now, &self.controller, readings));
        }
        for event in &self.events {
            assert_is_well_formed(event);
        }
        self.events.iter().map(Event::kind).collect()
    }
}

fn assert_is_well_formed(event: &Event) {
    let json = serde_json::to_value(event).unwrap();
    assert_eq!(json["kind"], event.kind());
    assert_eq!(serde_json::from_value::<Event>(json).unwrap(), *event);
    assert!(!event.to_string().contains(char::is_control), "{event}");
}

#[test]
fn healthy_and_idle_topics_raise_nothing() {
    for traffic in [paced(PRICES, 1.0), paced(PRICES, 1e3), paced(REQUESTS, 1e3), batched(0.6)] {
        let mut bench = Bench::declaring(traffic);
        assert_eq!(bench.run(100, traffic), NOTHING);
        assert_eq!(bench.run(100, paced(PRICES, 0.0)), NOTHING);
    }
    assert_eq!(Bench::new(Demand::by_share("topic", 98.0)).run(100, paced(PRICES, 0.0)), NOTHING);
}

#[test]
fn an_unreserved_flood_raises_nothing_unless_it_loses_messages() {
    let mut bench = Bench { name: "unreserved", ..Bench::declaring(batched(0.1)) };
    assert_eq!(bench.run(100, Traffic { slowness: 3.0, ..flood() }), NOTHING);
    assert_eq!(bench.run(1, Traffic { dropped: 1, ..flood() }), ["dropped"]);
}

#[test]
fn blips_are_ignored_and_a_lasting_condition_is_repeated_each_minute() {
    let (mut bench, calm) = (Bench::new(Demand::by_share("topic", 20.0)), batched(0.1));
    for _ in 0..10 {
        assert_eq!([bench.run(2, flood()), bench.run(1, calm)], [NOTHING; 2]);
    }
    let both = ["non_conforming", "unstable"];
    assert_eq!(bench.run(5, flood()), both);
    assert!(matches!(bench.events[0], Event::NonConforming { share: 20.0, used: 85.0..95.0, .. }));
    assert_eq!([bench.run(5, calm), bench.run(50, flood())], [NOTHING; 2]);
    assert_eq!(bench.run(60, flood()), both);
    assert_eq!(bench.run(10, calm), NOTHING);
    assert_eq!(bench.run(5, flood()), both);
}

#[test]
fn a_uniform_topic_is_held_to_it_only_where_batches_could_form() {
    let declaring_uniform = |traffic: Traffic| {
        Bench::declaring(Traffic { shape: Shape { uniform: true, ..traffic.shape }, ..traffic })
    };
    let (varied, alone) = (batched(0.3), paced(PRICES, 1000.0));
    let uniform = Traffic { shape: Shape { uniform: true, ..PRICES }, ..varied };
    let large = Traffic { batch: 16.0, ..paced(Shape::new(8192, 4), 1000.0) };
    assert_eq!(declaring_uniform(varied).run(20, varied), ["not_uniform"]);
    for traffic in [uniform, alone, large] {
        assert_eq!(declaring_uniform(traffic).run(20, traffic), NOTHING);
    }
}

#[test]
fn size_and_fanout_are_held_to_the_declaration() {
    for (declared, sent, expected) in [
        (PRICES, Shape { size: 1024, ..PRICES }, &["size_exceeded"][..]),
        (PRICES, Shape { fanout: 5, ..PRICES }, &["fanout_exceeded"]),
        (PRICES, Shape { size: 280, fanout: 1, ..PRICES }, &[]),
        (REQUESTS, Shape { reply_size: Some(8192), ..REQUESTS }, &["size_exceeded"]),
        (REQUESTS, Shape { fanout: 8, ..REQUESTS }, &["fanout_exceeded"]),
        (REQUESTS, PRICES, &[]),
    ] {
        for rate in [1.0, 1000.0] {
            let events = Bench::declaring(paced(declared, rate)).run(50, paced(sent, rate));
            assert_eq!(events, expected, "{sent:?} at {rate}");
        }
    }
}

#[test]
fn every_loss_is_reported_once() {
    let (mut bench, calm) = (Bench::new(Demand::by_share("topic", 20.0)), batched(0.1));
    let report = |messages| Event::Dropped { topic: "topic".into(), messages };
    bench.run(15, Traffic { dropped: 7, ..calm });
    assert_eq!(bench.events, [report(7), report(70)]);
    bench.run(100, calm);
    assert_eq!(bench.events, [report(28)]);

    // As when the topic is removed and added again between two readings.
    bench.reading = Reading::default();
    bench.run(1, Traffic { dropped: 2, ..calm });
    assert_eq!(bench.events, [report(2)]);
}

#[test]
fn headroom_is_taken_by_promises_excess_and_busy_shares() {
    let is_low = |mut bench: Bench, traffic| bench.run(10, traffic).contains(&"headroom_low");
    assert!(is_low(Bench::declaring(batched(0.85)), paced(PRICES, 0.0)));
    assert!(is_low(Bench::declaring(batched(0.2)), batched(0.95)));
    assert!(is_low(Bench::new(Demand::by_share("topic", 95.0)), batched(0.95)));
    assert!(!is_low(Bench::new(Demand::by_share("topic", 20.0)), batched(0.95)));
}

#[test]
fn a_topic_that_is_not_guaranteed_is_reported_at_once() {
    let mut bench = Bench::declaring(batched(2.0));
    assert_eq!(bench.run(1, paced(PRICES, 0.0)), ["not_guaranteed"]);
    let refusal = bench.controller.check(&Demand::by_share("a\nb", 1.0)).unwrap_err();
    assert_is_well_formed(&Event::Refused { topic: "a\nb".into(), refusal });
}

#[test]
fn drift_is_told_from_the_calibration_and_only_under_load() {
    let mut bench = Bench::declaring(batched(0.3));
    assert_eq!(bench.run(30, Traffic { slowness: 3.0, ..batched(0.01) }), NOTHING);
    assert_eq!(bench.run(30, Traffic { slowness: 1.3, ..batched(0.3) }), NOTHING);
    for _ in 0..3 {
        assert_eq!(bench.run(60, Traffic { slowness: 2.0, ..batched(0.3) }), ["cost_drifting"]);
        assert!(matches!(bench.events[0], Event::CostDrifting { ratio: 1.99..2.01 }));
        let refitted = bench.monitor.take_refit().unwrap().run().unwrap();
        bench.controller.refit(Arc::new(refitted));
    }
}

#[test]
fn live_samples_are_few_and_saturated_only_with_full_batches_and_a_backlog() {
    let saturation = |traffic| {
        let mut bench = Bench::declaring(batched(0.1));
        bench.run(1000, traffic);
        let refit = bench.monitor.take_refit()?;
        assert!(bench.monitor.take_refit().is_none());
        assert_eq!(refit.live_samples().len(), Sample::over(Transport::PLAIN, &SAMPLES).len() / 4);
        Some(refit.live_samples()[0].topics[0].is_saturated)
    };
    assert_eq!(saturation(flood()), Some(true));
    assert_eq!(saturation(batched(0.5)), Some(false));
    assert_eq!(saturation(Traffic { rate: 50e3, batch: 1.0, ..flood() }), Some(false));
    assert_eq!(saturation(batched(0.01)), None);
    assert_eq!(saturation(Traffic { slowness: 10.0, ..batched(0.05) }), None);
}

#[test]
fn a_refit_learns_that_the_machine_has_slowed() {
    let mut bench = Bench::declaring(batched(0.1));
    let share = |bench: &Bench| bench.controller.allocation().topics[0].share;
    let before = share(&bench);
    bench.run(100, Traffic { slowness: 1.8, rate: flood().rate / 1.8, ..flood() });
    bench.controller.refit(Arc::new(bench.monitor.take_refit().unwrap().run().unwrap()));
    assert!(share(&bench) > before * 1.3, "from {before} to {}", share(&bench));
}

/// Takes half of the worker, in full batches.
fn batched_over(transport: Transport) -> Traffic {
    let shape = Shape { transport, ..PRICES };
    Traffic { shape, rate: (0.5 / synthetic::cost(shape)).round(), ..batched(0.5) }
}

#[test]
fn traffic_by_any_transport_on_offer_is_no_drift_and_teaches_nothing() {
    let offered = [Transport::PLAIN, Transport::SECURE_WEBSOCKET];
    let mut bench = Bench::declaring(batched(0.3)).offering(&offered);
    for transport in offered {
        let traffic = Traffic { rate: batched_over(offered[1]).rate, ..batched_over(transport) };
        assert_eq!(bench.run(100, traffic), NOTHING);
    }
    assert!(bench.monitor.take_refit().is_none());
    let slow = Traffic { slowness: 1.8, ..batched_over(offered[1]) };
    assert_eq!(bench.run(20, slow), ["cost_drifting"]);
}

#[test]
fn encrypted_traffic_corrects_its_own_price_and_no_other() {
    let traffic = batched_over(Transport::TLS);
    let mut bench = Bench::declaring(traffic).offering(&[Transport::TLS]);
    assert_eq!(bench.run(30, traffic), NOTHING);
    bench.run(60, Traffic { slowness: 1.3, stable: false, ..traffic });
    let refitted = bench.monitor.take_refit().unwrap().run().unwrap();
    let costs = |shape| {
        [&**CAPACITY, &refitted].map(|it| it.estimate(&[Load { shape, rate: 1.0 }]).costs[0])
    };
    let (plain, encrypted) = (costs(PRICES), costs(traffic.shape));
    assert!(plain[0] == plain[1] && encrypted[0] < encrypted[1], "{plain:?} {encrypted:?}");
}
