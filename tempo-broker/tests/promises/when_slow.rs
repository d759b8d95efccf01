//! The other things that a topic can choose to do about a slow subscriber.

use std::thread;
use std::time::Duration;

use tempo_broker::{Cause, Config, WhenSlow};

use crate::fixture::{Fixture, config, disconnections};
use crate::too_slow::{MAX_PENDING, OVERFLOW, bulk_and_trickle, short_backlogs, starving};
use crate::traffic::{Flood, chatter, numbers};

/// Runs `test` with a reserved topic that has chosen `when_slow`, and with unreserved traffic.
fn for_both(when_slow: WhenSlow, test: impl Fn(Config, &str, &str)) {
    let (mut reserved, mut unreserved) = (short_backlogs(), short_backlogs());
    reserved.topics[0].when_slow = when_slow;
    unreserved.unreserved.when_slow = when_slow;
    test(reserved, "a", "a.x");
    test(unreserved, "unreserved", "x");
}

#[test]
fn wait_keeps_a_slow_subscriber_although_another_waits_for_it() {
    for_both(WhenSlow::Wait, |config, _, subject| {
        let fixture = Fixture::start(config);
        let [mut slow, mut healthy] = [(); 2].map(|()| fixture.subscriber(subject));
        let mut publisher = fixture.client();
        thread::scope(|scope| {
            scope.spawn(|| publisher.publish_bulk(subject, OVERFLOW));
            scope.spawn(|| healthy.expect_bulk(OVERFLOW));
            fixture.wait_until(|stats| stats.buffered_bytes >= MAX_PENDING);
            thread::sleep(Duration::from_millis(300));
            assert!(fixture.stats().buffered_bytes < 3 * MAX_PENDING);
            slow.expect_bulk(OVERFLOW);
        });
        fixture.audit_lossless([publisher, slow, healthy]);
    });
}

#[test]
fn wait_ends_at_the_write_deadline() {
    for_both(WhenSlow::Wait, |mut config, topic, subject| {
        config.limits.write_deadline = Duration::from_millis(200);
        let fixture = Fixture::start(config);
        let (mut publisher, stuck) = (fixture.client(), fixture.subscriber(subject));
        publisher.publish_bulk(subject, OVERFLOW);
        let stats = fixture.audit([publisher, stuck]);
        assert_eq!(disconnections(&stats), [(topic, Cause::WriteDeadline, 1)]);
    });
}

#[test]
fn disconnect_does_not_wait_even_if_that_would_harm_nobody() {
    for_both(WhenSlow::Disconnect, |config, topic, subject| {
        let fixture = Fixture::start(config);
        let (mut publisher, stuck) = (fixture.client(), fixture.subscriber(subject));
        publisher.publish_bulk(subject, OVERFLOW);
        let stats = fixture.audit([publisher, stuck]);
        assert_eq!(disconnections(&stats), [(topic, Cause::SlowConsumer, 1)]);
    });
}

#[test]
fn drop_oldest_keeps_the_subscriber_and_the_newest_messages() {
    for_both(WhenSlow::DropOldest, |config, topic, subject| {
        let fixture = Fixture::start(config);
        let (mut publisher, mut stopped) = (fixture.client(), fixture.subscriber(subject));
        publisher.publish_bulk(subject, OVERFLOW);
        publisher.flush();
        assert!(fixture.stats().buffered_bytes < 2 * MAX_PENDING);
        let got = numbers(&stopped.flush());
        assert!(got.is_sorted_by(|earlier, later| earlier < later));
        assert!(got.ends_with(&Vec::from_iter(OVERFLOW - 500..OVERFLOW)));

        let stats = fixture.audit([publisher, stopped]);
        let topic = stats.topic(topic).unwrap();
        assert_eq!(topic.shed + topic.dropped[&Cause::DropOldest], OVERFLOW - got.len() as u64);
        assert_eq!(disconnections(&stats), []);
    });
}

#[test]
fn drop_oldest_spares_the_subscribers_other_topics() {
    let mut config = config(&[("a", 30.0), ("b", 30.0)]);
    config.limits.max_pending = MAX_PENDING;
    config.topics[0].when_slow = WhenSlow::DropOldest;
    let fixture = Fixture::start(config);
    let (mut publisher, mut stopped) = (fixture.client(), fixture.subscriber("*.x"));
    for (subject, count) in [("a.x", OVERFLOW), ("b.x", 500), ("a.x", OVERFLOW)] {
        publisher.publish_bulk(subject, count);
    }
    publisher.flush();
    let mut got = stopped.flush();
    got.retain(|message| message.subject == "b.x");
    assert_eq!(numbers(&got), Vec::from_iter(0..500));
    assert_eq!(disconnections(&fixture.audit([publisher, stopped])), []);
}

#[test]
fn drop_oldest_sheds_from_a_full_flow() {
    let mut config = starving();
    config.topics[0].when_slow = WhenSlow::DropOldest;
    let fixture = Fixture::start(config);
    let busy = Flood::start(&fixture, 2, chatter("busy"));
    let starved = Flood::start(&fixture, 1, bulk_and_trickle());
    fixture.wait_until(|stats| stats.topic("starved").unwrap().shed > OVERFLOW);
    [starved, busy].into_iter().for_each(Flood::finish);
    assert_eq!(disconnections(&fixture.audit([])), []);
}
