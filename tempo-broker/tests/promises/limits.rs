//! Keep-alive, and the limits on connections and subscriptions.

use std::thread;
use std::time::Duration;

use tempo_broker::{Cause, Config};

use crate::fixture::{Fixture, config, disconnections};
use crate::too_slow::{MAX_PENDING, OVERFLOW, short_backlogs};
use crate::traffic::{PER_MIB, payload};

const PING_INTERVAL: Duration = Duration::from_millis(300);

fn impatient() -> Config {
    let mut config = short_backlogs();
    config.limits.ping_interval = PING_INTERVAL;
    config
}

#[test]
fn a_client_that_answers_no_pings_is_closed_and_one_that_does_is_not() {
    let fixture = Fixture::start(impatient());
    let (mut polite, mut mute) = (fixture.subscriber("x"), fixture.client());
    mute.answers_pings = false;
    thread::scope(|scope| {
        scope.spawn(|| polite.message());
        assert_eq!(mute.line(), "-ERR 'Stale Connection'");
        assert_eq!((mute.frame(), mute.pings_seen), (None, 2));
        thread::sleep(2 * PING_INTERVAL);
        let mut publisher = fixture.client();
        publisher.publish("x", &[]);
        publisher.leave();
    });
    assert!(polite.pings_seen > 0);
    let stats = fixture.audit([polite, mute]);
    assert_eq!(disconnections(&stats), [("unreserved", Cause::StaleConnection, 1)]);
}

#[test]
fn a_stale_subscriber_does_not_keep_its_backlog() {
    let mut config = impatient();
    config.limits.write_deadline = PING_INTERVAL;
    let fixture = Fixture::start(config);
    let (mut publisher, gone) = (fixture.client(), fixture.subscriber("a.x"));
    publisher.publish_bulk("a.x", 3 * PER_MIB);
    publisher.leave();
    fixture.wait_until(|stats| stats.connections == 0);
    assert_eq!(disconnections(&fixture.audit([gone])), [("a", Cause::StaleConnection, 1)]);
}

#[test]
fn a_paused_publisher_is_not_timed_out() {
    let fixture = Fixture::start(impatient());
    let (mut publisher, mut stopped) = (fixture.client(), fixture.subscriber("x"));
    thread::scope(|scope| {
        scope.spawn(|| {
            publisher.publish_bulk("x", OVERFLOW);
            publisher.leave();
        });
        fixture.wait_until(|stats| stats.buffered_bytes >= MAX_PENDING);
        for _ in 0..60 {
            // The subscriber shows that it is there, without reading.
            stopped.command("PONG");
            stopped.send();
            thread::sleep(PING_INTERVAL / 10);
        }
        assert!(fixture.topic("unreserved").received < OVERFLOW / 2);
        stopped.expect_bulk(OVERFLOW);
        stopped.leave();
    });
    fixture.audit_lossless([]);
}

#[test]
fn connections_over_the_limit_are_refused_until_one_leaves() {
    let mut config = config(&[]);
    config.limits.max_connections = 2;
    let fixture = Fixture::start(config);
    let (first, mut second) = (fixture.client(), fixture.subscriber("x"));
    let mut refused = fixture.open();
    assert_eq!(refused.line(), "-ERR 'maximum connections exceeded'");
    assert_eq!(refused.frame(), None);

    first.leave();
    fixture.wait_until(|stats| stats.connections == 1);
    let mut third = fixture.client();
    third.publish_bulk("x", 1);
    second.expect_bulk(1);
    fixture.audit_lossless([second, third]);
}

#[test]
fn subscriptions_over_the_limit_are_refused_until_one_ends() {
    let mut config = config(&[]);
    config.limits.max_subscriptions = Some(2);
    let fixture = Fixture::start(config);
    let mut client = fixture.client();
    client.command("SUB x 1\r\nSUB y 2\r\nSUB z 3");
    assert_eq!(client.line(), "-ERR 'maximum subscriptions exceeded'");

    client.command("UNSUB 1\r\nUNSUB 2 1");
    client.publish("y", &payload(0, 8));
    client.command("SUB v 4\r\nSUB w 5");
    ["v", "w", "x", "y", "z"].iter().for_each(|subject| client.publish(subject, &[]));
    let subjects: Vec<_> = client.flush().into_iter().map(|message| message.subject).collect();
    assert_eq!(subjects, ["y", "v", "w"]);
    fixture.audit_lossless([client]);
}

#[test]
fn the_backlog_of_a_subscriber_that_vanishes_is_counted() {
    let fixture = Fixture::start(short_backlogs());
    let (mut publisher, vanishing) = (fixture.client(), fixture.subscriber("a.x"));
    publisher.publish_bulk("a.x", 3 * PER_MIB);
    publisher.flush();
    drop(vanishing);
    fixture.wait_until(|stats| stats.connections == 1);
    let topic = fixture.topic("a");
    assert!(topic.dropped[&Cause::ClientLeft] >= PER_MIB);
    fixture.write_off(topic.delivered);
    assert_eq!(disconnections(&fixture.audit([publisher])), []);
}
