//! One budget covers the broker, and those who are stuck pay for reaching it.

use std::thread;

use tempo_broker::{Cause, Config, Stats};

use crate::client::Client;
use crate::fixture::{Fixture, KIB, MIB, config, disconnections};
use crate::traffic::{PER_MIB, payload};

const MEMORY: usize = 32 * MIB;

fn small_budget() -> Config {
    let mut config = config(&[("a", 30.0)]);
    config.limits.memory = MEMORY;
    config
}

#[track_caller]
fn assert_within_budget(stats: &Stats) {
    let queued: usize = stats.topics.iter().map(|topic| topic.queued_bytes).sum();
    assert!(stats.buffered_bytes + queued <= MEMORY + MEMORY / 8, "{stats:#?}");
}

/// Connects anew, and has a message of `size` bytes echoed.
fn assert_served(fixture: &Fixture, subject: &str, size: usize) {
    let mut client = fixture.subscriber(subject);
    client.publish(subject, &payload(7, size));
    assert_eq!(client.message().number(), 7);
    client.leave();
}

#[test]
fn the_stuck_subscribers_that_hold_the_most_are_closed_first() {
    let fixture = Fixture::start(small_budget());
    let (mut modest, mut publisher) = (fixture.subscriber("modest"), fixture.client());
    publisher.publish_bulk("modest", 2 * PER_MIB);
    publisher.flush();
    let subjects = ["w", "x", "y", "z"];
    let stuck = subjects.map(|subject| fixture.subscriber(subject));
    thread::scope(|scope| {
        let publishers = subjects.map(|subject| {
            let mut publisher = fixture.client();
            scope.spawn(move || {
                publisher.publish_bulk(subject, 40 * PER_MIB);
                publisher.leave();
            })
        });
        fixture.wait_until(|stats| {
            assert_within_budget(stats);
            assert_served(&fixture, "a.x", 64);
            assert_served(&fixture, "new", 64);
            publishers.iter().all(|publisher| publisher.is_finished())
        });
    });
    modest.expect_bulk(2 * PER_MIB);
    let stats = fixture.audit(stuck.into_iter().chain([modest, publisher]));
    assert_eq!(disconnections(&stats), [("unreserved", Cause::MemoryBudget, 4)]);
}

#[test]
fn a_subscriber_that_reads_is_waited_for() {
    let fixture = Fixture::start(small_budget());
    let (mut publisher, mut slow) = (fixture.client(), fixture.subscriber("x"));
    let count = 48 * PER_MIB;
    thread::scope(|scope| {
        scope.spawn(|| publisher.publish_bulk("x", count));
        for number in 0..count {
            let is_publishing = fixture.published() < count;
            let message = if is_publishing { slow.dawdle(number) } else { slow.message() };
            assert_eq!(message.number(), number);
            assert_within_budget(&fixture.stats());
        }
    });
    fixture.audit_lossless([publisher, slow]);
}

#[test]
fn half_sent_frames_neither_exceed_the_budget_nor_keep_others_out() {
    let fixture = Fixture::start(small_budget());
    let send_half = |_| {
        let mut client = fixture.client();
        client.send_half("x", MIB);
        client
    };
    let stuck: Vec<Client> = (0..40).map(send_half).collect();
    assert_within_budget(&fixture.wait_until(|stats| stats.buffered_bytes >= MEMORY / 8 * 6));
    for (subject, size) in [("new", 64), ("a.x", 64), ("a.x", 200 * KIB), ("new", MIB)] {
        assert_served(&fixture, subject, size);
        assert_within_budget(&fixture.stats());
    }
    let stats = fixture.audit(stuck);
    assert!(matches!(disconnections(&stats)[..], [("unreserved", Cause::MemoryBudget, _)]));
}

#[test]
fn many_publishers_of_large_messages_take_turns_at_the_budget() {
    let fixture = Fixture::start(small_budget());
    let mut subscriber = fixture.subscriber("*.x");
    let (publishers, each) = (60, 2);
    thread::scope(|scope| {
        let clients: Vec<_> = (0..publishers).map(|_| fixture.client()).collect();
        for (mut publisher, subject) in clients.into_iter().zip(["a.x", "x.x"].iter().cycle()) {
            scope.spawn(move || {
                (0..each).for_each(|number| publisher.publish(subject, &payload(number, MIB)));
                publisher.leave();
            });
        }
        for _ in 0..publishers * each {
            subscriber.message();
            assert_within_budget(&fixture.stats());
        }
    });
    fixture.audit_lossless([subscriber]);
}

#[test]
fn subscriptions_stop_at_their_part_of_the_budget_and_others_are_still_served() {
    let fixture = Fixture::start(small_budget());
    let mut hoarder = fixture.client();
    // Each takes about a third of a megabyte, as a chain of two thousand nodes.
    let deep = "*.".repeat(2000);
    (0..100).for_each(|sid| hoarder.command(&format!("SUB {sid}.{deep}x {sid}")));
    hoarder.command("PING");
    let answers: Vec<_> =
        std::iter::repeat_with(|| hoarder.line()).take_while(|line| line != "PONG").collect();
    assert!((10..40).contains(&answers.len()), "{answers:?}");
    assert!(answers.iter().all(|line| line == "-ERR 'maximum subscriptions exceeded'"));
    assert_served(&fixture, "new", MIB);

    hoarder.command("UNSUB 0\r\nUNSUB 1\r\nSUB again 100");
    hoarder.publish("again", &payload(1, 8));
    assert_eq!(hoarder.flush().len(), 1);
    fixture.audit_lossless([hoarder]);
}
