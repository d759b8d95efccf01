//! Topics get the workers' time by their shares, and publishers within one get it fairly.

use std::num::NonZeroUsize;
use std::thread;
use std::time::Duration;

use tempo_broker::{Config, TopicStats};

use crate::fixture::{Fixture, MIB, alone, config};
use crate::traffic::{Flood, PER_MIB, bulk, chatter};

const SHARES: [(&str, f64); 2] = [("large", 72.0), ("small", 24.0)];

#[test]
fn one_worker_delivers_by_share() {
    assert_three_to_one(flood_ratio(1, [1, 1], delivered));
}

#[test]
fn more_connections_buy_no_more() {
    assert_three_to_one(flood_ratio(1, [1, 4], delivered));
}

#[test]
fn two_workers_divide_their_time_by_share() {
    assert_three_to_one(flood_ratio(2, [4, 4], time_used));
}

#[test]
fn two_workers_give_more_connections_no_more_time() {
    assert_three_to_one(flood_ratio(2, [3, 12], time_used));
}

#[test]
fn a_subscriber_that_limits_the_pace_is_divided_by_share() {
    let mut config = config(&SHARES);
    config.limits.max_pending = 16 * MIB;
    let fixture = Fixture::start(config);
    let mut subscriber = fixture.subscriber(">");
    let floods =
        [("large.x", 1), ("small.x", 4)].map(|(to, n)| Flood::start(&fixture, n, bulk(to)));
    fixture.wait_until(|stats| stats.topics[1..].iter().all(|topic| topic.received > 0));

    let mut ratio_in = |messages: u64| {
        let large = (0..messages).filter(|&n| subscriber.dawdle(n).subject == "large.x").count();
        large as f64 / (messages as f64 - large as f64)
    };
    // Whichever flood came first has filled the backlog by itself.
    ratio_in(20 * PER_MIB);
    let ratio = median(|| ratio_in(4 * PER_MIB), 5);

    floods.iter().for_each(Flood::end);
    let ping = subscriber.pinger();
    thread::scope(|scope| {
        scope.spawn(|| subscriber.until_pong().len());
        floods.into_iter().for_each(Flood::finish);
        ping();
    });
    fixture.audit_lossless([subscriber]);
    assert_three_to_one(ratio);
}

#[test]
fn a_light_publisher_overtakes_floods_without_any_configuration() {
    let fixture = Fixture::start(config(&[]));
    let (mut light, mut subscriber) = (fixture.client(), fixture.subscriber("watched.*"));
    let mut batch = chatter("flood");
    batch.add("watched.batch", None, &[], &[]);
    let per_batch = batch.messages();
    let flood = Flood::start(&fixture, 6, batch);

    // Served in order of arrival, it would wait for all that the floods had sent before it.
    let mut batches_seen = 0;
    let mut part_waited_for = || {
        fixture.wait_until(|stats| fixture.published() > stats.topics[0].received + 50 * per_batch);
        let sent_before = fixture.published();
        light.publish("watched.light", &[]);
        light.send();
        let routed_before = fixture.topic("unreserved").received;
        while subscriber.message().subject == "watched.batch" {
            batches_seen += 1;
        }
        let waited_for = (batches_seen * per_batch).saturating_sub(routed_before);
        waited_for as f64 / sent_before.saturating_sub(routed_before).max(1) as f64
    };
    let part = median(&mut part_waited_for, 21);
    flood.finish();
    fixture.audit_lossless([light, subscriber]);
    assert!(part < 0.1, "it waited for {part} of the floods' backlog");
}

#[test]
fn a_stray_message_is_written_while_the_flood_around_it_goes_unheard() {
    let fixture = Fixture::start(config(&[]));
    let subscriber = fixture.subscriber("stray");
    let mut batch = chatter("unheard");
    batch.add("stray", None, &[], &[]);
    let flood = Flood::start(&fixture, 1, batch);
    fixture.wait_until(|stats| stats.topics[0].copies >= 50);
    let unwritten = || {
        thread::sleep(Duration::from_millis(10));
        let topic = fixture.topic("unreserved");
        topic.copies.saturating_sub(topic.delivered) as f64
    };
    let unwritten = median(unwritten, 9);
    flood.finish();
    fixture.audit_lossless([subscriber]);
    assert!(unwritten <= 2.0, "{unwritten} messages were routed and not written");
}

fn delivered(topic: &TopicStats) -> f64 {
    topic.delivered as f64
}

fn time_used(topic: &TopicStats) -> f64 {
    topic.usage.time_used.as_secs_f64()
}

/// Floods both topics, and returns how much faster `figure` grows in the large one.
fn flood_ratio(workers: usize, connections: [usize; 2], figure: fn(&TopicStats) -> f64) -> f64 {
    let alone = alone();
    let config = Config { workers: NonZeroUsize::new(workers), ..config(&SHARES) };
    let fixture = Fixture::start_alone(config, &alone);
    let subscribers = SHARES.map(|(name, _)| {
        let mut subscriber = fixture.subscriber(&format!("{name}.*"));
        let ping = subscriber.pinger();
        let reader = thread::spawn(move || {
            subscriber.skim_until_pong(&format!("MSG {name}.0 1 0\r\n\r\n"));
            subscriber
        });
        (ping, reader)
    });
    let floods = [0, 1].map(|n| Flood::start(&fixture, connections[n], chatter(SHARES[n].0)));

    let read = || {
        thread::sleep(Duration::from_millis(200));
        let stats = fixture.stats();
        SHARES.map(|(name, _)| figure(stats.topic(name).unwrap()))
    };
    let mut latest = read();
    let ratio_in_interval = || {
        let before = std::mem::replace(&mut latest, read());
        (latest[0] - before[0]) / (latest[1] - before[1])
    };
    let ratio = median(ratio_in_interval, 9);

    floods.iter().for_each(Flood::end);
    floods.into_iter().for_each(Flood::finish);
    fixture.audit_lossless(subscribers.map(|(ping, reader)| {
        ping();
        reader.join().unwrap()
    }));
    ratio
}

/// A median is not moved by the moments in which the kernel does not run a client.
fn median(measure: impl FnMut() -> f64, samples: usize) -> f64 {
    let mut all: Vec<_> = std::iter::repeat_with(measure).take(samples).collect();
    println!("samples: {all:.2?}");
    all.sort_by(f64::total_cmp);
    all[samples / 2]
}

#[track_caller]
fn assert_three_to_one(ratio: f64) {
    println!("ratio: {ratio:.3}");
    assert!((2.7..=3.3).contains(&ratio), "the ratio is {ratio}");
}
