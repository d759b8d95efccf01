//! What happens by default when a topic or a subscriber cannot keep up.

use std::num::NonZeroUsize;
use std::thread;
use std::time::Duration;

use tempo_broker::{Cause, Config};

use crate::client::Batch;
use crate::fixture::{Fixture, KIB, MIB, config, disconnections};
use crate::traffic::{BULK, Flood, PER_MIB, bulk, chatter, numbers, payload};

pub const MAX_PENDING: usize = 4 * MIB;
/// Several times what a backlog and the kernel's buffers hold together.
pub const OVERFLOW: u64 = 24 * PER_MIB;

pub fn short_backlogs() -> Config {
    let mut config = config(&[("a", 30.0), ("b", 30.0)]);
    config.limits.max_pending = MAX_PENDING;
    config
}

/// One worker, which `busy` can keep from `starved` nearly all the time.
pub fn starving() -> Config {
    Config { workers: NonZeroUsize::new(1), ..config(&[("starved", 0.1), ("busy", 70.0)]) }
}

/// Bulk for `starved`, on a connection that is read for the sake of an unreserved trickle.
pub fn bulk_and_trickle() -> Batch {
    let mut batch = bulk("starved.x");
    batch.add("trickle", None, &[], &[]);
    batch
}

#[test]
fn a_topic_that_is_out_of_credit_holds_its_publisher_back() {
    let fixture = Fixture::start(starving());
    let busy = Flood::start(&fixture, 2, chatter("busy"));
    let starved = Flood::start(&fixture, 1, bulk_and_trickle());
    let mut samples = 0;
    fixture.wait_until(|stats| {
        let queued = stats.topic("starved").unwrap().queued_bytes;
        assert!(queued < 2 * MIB, "{queued} bytes are queued");
        samples += usize::from(queued > 0);
        samples == 200
    });
    starved.end();
    [busy, starved].into_iter().for_each(Flood::finish);
    fixture.audit_lossless([]);
}

#[test]
fn a_subscriber_that_stops_for_a_while_delays_nobody_and_loses_nothing() {
    let fixture = Fixture::start(config(&[]));
    let [mut stopped, mut healthy] = [(); 2].map(|()| fixture.subscriber("x"));
    let (mut publisher, count) = (fixture.client(), 48 * PER_MIB);
    thread::scope(|scope| {
        scope.spawn(|| publisher.publish_bulk("x", count));
        healthy.expect_bulk(count);
    });
    assert!(fixture.stats().buffered_bytes > 40 * MIB);
    stopped.expect_bulk(count);
    fixture.audit_lossless([publisher, stopped, healthy]);
}

#[test]
fn two_clients_can_each_write_thirty_megabytes_before_reading() {
    let fixture = Fixture::start(config(&[("a", 30.0)]));
    let [mut one, mut other] = ["a.x", "x"].map(|subject| fixture.subscriber(subject));
    let count = 30 * PER_MIB;
    thread::scope(|scope| {
        scope.spawn(|| one.publish_bulk("x", count));
        other.publish_bulk("a.x", count);
    });
    one.expect_bulk(count);
    other.expect_bulk(count);
    fixture.audit_lossless([one, other]);
}

#[test]
fn a_slow_subscriber_paces_a_publisher_that_nobody_else_needs() {
    for subject in ["x", "a.x"] {
        let fixture = Fixture::start(short_backlogs());
        let (mut publisher, mut slow) = (fixture.client(), fixture.subscriber(subject));
        thread::scope(|scope| {
            scope.spawn(|| publisher.publish_bulk(subject, OVERFLOW));
            for number in 0..OVERFLOW {
                assert_eq!(slow.dawdle(number).number(), number);
                assert!(fixture.stats().buffered_bytes < 2 * MAX_PENDING);
            }
        });
        fixture.audit_lossless([publisher, slow]);
    }
}

#[test]
fn equally_slow_subscribers_pace_their_publisher_together() {
    let fixture = Fixture::start(short_backlogs());
    let mut publisher = fixture.client();
    let mut slow = [(); 3].map(|()| fixture.subscriber("x"));
    thread::scope(|scope| {
        scope.spawn(|| publisher.publish_bulk("x", OVERFLOW));
        for number in 0..OVERFLOW {
            assert_eq!(slow[0].dawdle(number).number(), number);
            slow[1..].iter_mut().for_each(|client| assert_eq!(client.message().number(), number));
        }
    });
    fixture.audit_lossless(slow.into_iter().chain([publisher]));
}

#[test]
fn a_publisher_is_not_held_to_account_for_a_backlog_that_others_filled_later() {
    let fixture = Fixture::start(short_backlogs());
    let [mut stopped, mut healthy] = ["x", "b.x"].map(|subject| fixture.subscriber(subject));
    let [mut earlier, mut later] = [(); 2].map(|()| fixture.client());
    earlier.publish_bulk("x", 3 * PER_MIB);
    earlier.flush();
    thread::scope(|scope| {
        scope.spawn(|| later.publish_bulk("x", OVERFLOW));
        fixture.wait_until(|stats| stats.buffered_bytes >= MAX_PENDING);
        earlier.publish_bulk("b.x", PER_MIB);
        healthy.expect_bulk(PER_MIB);
        stopped.expect_bulk(3 * PER_MIB);
        stopped.expect_bulk(OVERFLOW);
    });
    fixture.audit_lossless([earlier, later, stopped, healthy]);
}

#[test]
fn the_write_deadline_holds_after_the_publisher_has_gone_quiet() {
    let mut config = config(&[]);
    config.limits.max_pending = MIB;
    config.limits.write_deadline = Duration::from_secs(1);
    let fixture = Fixture::start(config);
    let (mut publisher, stuck) = (fixture.client(), fixture.subscriber("x"));
    // The first fills the kernel's buffers, and the second the backlog.
    for (number, size) in [(1, 900 * KIB), (2, MIB)] {
        publisher.publish("x", &payload(number, size));
        publisher.send();
        fixture.wait_until(|stats| stats.topics[0].copies == number);
    }
    fixture.wait_until(|stats| !disconnections(stats).is_empty());
    let stats = fixture.audit([publisher, stuck]);
    assert_eq!(disconnections(&stats), [("unreserved", Cause::WriteDeadline, 1)]);
}

#[test]
fn a_subscriber_that_reads_nothing_is_closed_at_the_write_deadline() {
    let mut config = short_backlogs();
    config.limits.write_deadline = Duration::from_millis(300);
    let fixture = Fixture::start(config);
    let (mut publisher, mut stuck) = (fixture.client(), fixture.subscriber("a.x"));
    publisher.publish_bulk("a.x", OVERFLOW);
    publisher.flush();
    let got = numbers(&stuck.until_closed());
    assert!(got.iter().copied().eq(0..got.len() as u64));
    let stats = fixture.audit([publisher, stuck]);
    assert_eq!(disconnections(&stats), [("a", Cause::WriteDeadline, 1)]);
    assert!(stats.topics[1].dropped[&Cause::WriteDeadline] >= 3 * PER_MIB);
}

#[test]
fn a_stuck_subscriber_is_closed_when_another_would_wait_for_it() {
    for (subject, topic) in [("x", "unreserved"), ("a.x", "a")] {
        let fixture = Fixture::start(short_backlogs());
        let [stuck, mut healthy] = [(); 2].map(|()| fixture.subscriber(subject));
        let mut publisher = fixture.client();
        thread::scope(|scope| {
            scope.spawn(|| publisher.publish_bulk(subject, OVERFLOW));
            healthy.expect_bulk(OVERFLOW);
        });
        let stats = fixture.audit([publisher, healthy, stuck]);
        assert_eq!(disconnections(&stats), [(topic, Cause::SlowConsumer, 1)]);
    }
}

#[test]
fn a_stuck_subscriber_is_closed_when_its_publishers_other_traffic_would_wait() {
    for other in ["b.x", "y"] {
        let fixture = Fixture::start(short_backlogs());
        let [stuck, mut healthy] = ["x", other].map(|subject| fixture.subscriber(subject));
        let mut publisher = fixture.client();
        for number in 0..OVERFLOW / 64 {
            publisher.publish(other, &payload(number, 8));
            publisher.publish_bulk("x", 64);
        }
        healthy.expect_bulk(OVERFLOW / 64);
        let stats = fixture.audit([publisher, healthy, stuck]);
        assert_eq!(disconnections(&stats), [("unreserved", Cause::SlowConsumer, 1)]);
    }
}

#[test]
fn a_queue_group_goes_on_without_its_stuck_member() {
    let fixture = Fixture::start(short_backlogs());
    let [stuck, mut healthy] = [(); 2].map(|()| fixture.subscriber("x group"));
    let (mut publisher, ping) = (fixture.client(), healthy.pinger());
    thread::scope(|scope| {
        scope.spawn(|| assert!(numbers(&healthy.until_pong()).is_sorted()));
        publisher.publish_bulk("x", OVERFLOW);
        publisher.flush();
        ping();
    });
    let stats = fixture.audit([publisher, healthy, stuck]);
    assert_eq!(disconnections(&stats), [("unreserved", Cause::SlowConsumer, 1)]);
    assert_eq!(stats.topics[0].routed, OVERFLOW);
}

#[test]
fn a_light_topic_gets_through_to_a_subscriber_that_a_flood_has_filled() {
    let fixture = Fixture::start(short_backlogs());
    let (mut light, mut slow) = (fixture.client(), fixture.subscriber("*.x"));
    let mut heavy = fixture.client();
    thread::scope(|scope| {
        scope.spawn(|| heavy.publish_bulk("x.x", OVERFLOW));
        fixture.wait_until(|stats| stats.buffered_bytes >= MAX_PENDING);
        for number in 0..10 {
            light.publish("a.x", &payload(number, 8));
            light.flush();
        }
        let is_light = |_: &u64| slow.message().subject == "a.x";
        let places: Vec<_> = (0..OVERFLOW + 10).filter(is_light).collect();
        assert!(places[9] < (MAX_PENDING / BULK / 2) as u64, "they came at {places:?}");
    });
    fixture.audit_lossless([heavy, light, slow]);
}

#[test]
fn a_subscriber_of_several_topics_gets_everything_without_answering_pings() {
    let fixture = Fixture::start(short_backlogs());
    let (mut publisher, mut mute) = (fixture.client(), fixture.subscriber("*.x"));
    mute.answers_pings = false;
    let count = 2 * OVERFLOW;
    thread::scope(|scope| {
        scope.spawn(|| ["a.x", "x.x"].map(|subject| publisher.publish_bulk(subject, count)));
        let mut next = [0, 0];
        for _ in 0..2 * count {
            let message = mute.message();
            let next = &mut next[usize::from(message.subject == "a.x")];
            assert_eq!(message.number(), std::mem::replace(next, *next + 1));
        }
    });
    assert!(mute.pings_seen > 0);
    fixture.audit_lossless([publisher, mute]);
}
