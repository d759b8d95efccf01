//! Limits that change under connected clients.

use std::io::Read;
use std::time::Duration;

use tempo_broker::{Config, Limits, ReloadError, Unreserved, WebSocketConfig, WhenSlow};

use crate::carrier::read_line;
use crate::fixture::{Fixture, KIB, MIB, config, disconnections, sum};
use crate::traffic::PER_MIB;

fn with(config: &Config, change: impl FnOnce(&mut Limits)) -> Config {
    let mut config = config.clone();
    change(&mut config.limits);
    config
}

#[test]
fn lower_frame_limits_bind_only_new_clients() {
    let before = config(&[("a", 10.0)]);
    let fixture = Fixture::start(before.clone());
    let (mut subscriber, mut busy, mut silent) =
        (fixture.subscriber(">"), fixture.client(), fixture.open());
    let subject = format!("a.{}", "x".repeat(KIB));
    busy.send_half(&subject, 200 * KIB);
    fixture.wait_until(|stats| stats.buffered_bytes >= 100 * KIB);
    fixture.reload(&with(&before, |it| (it.max_payload, it.max_control_line) = (100, 100)));

    busy.finish_half(200 * KIB);
    assert_eq!(subscriber.message().payload.len(), 200 * KIB);
    silent.command(r#"CONNECT {"verbose":false}"#);
    silent.publish(&subject, &[0; MIB]);
    silent.flush();
    assert_eq!(subscriber.message().payload.len(), MIB);

    assert!(read_line(&mut fixture.dial()).unwrap().contains(r#""max_payload":100,"#));
    for (line, error) in [("PUB a 101", "Maximum Payload"), (&format!("SUB {subject} 1"), "line")] {
        let mut newcomer = fixture.client();
        newcomer.command(line);
        assert!(newcomer.line().contains(error));
    }
    fixture.audit([subscriber, busy, silent]);
}

#[test]
fn queued_messages_outlive_the_limits_that_let_them_in() {
    let mut before = config(&[("a", 10.0)]);
    before.topics[0].rate_limit = Some(1.0);
    let fixture = Fixture::start(before);
    let (mut subscriber, mut publisher) = (fixture.subscriber("a.x"), fixture.client());
    publisher.publish_bulk("a.x", 50);
    publisher.send();
    fixture.wait_until(|stats| sum(stats, |topic| topic.received) >= 10);
    fixture.reload(&with(&config(&[("a", 10.0)]), |it| it.max_payload = 1));
    subscriber.expect_bulk(50);
    fixture.audit_lossless([subscriber, publisher]);
}

#[test]
fn higher_frame_limits_reach_connected_clients() {
    let before = config(&[]);
    let fixture = Fixture::start(before.clone());
    let mut client = fixture.subscriber(">");
    fixture.reload(&with(&before, |it| (it.max_payload, it.max_control_line) = (2 * MIB, MIB)));
    let subject = "x".repeat(MIB - 100);
    client.publish(&subject, &vec![0; 2 * MIB]);
    let message = client.message();
    assert!(message.subject == subject && message.payload.len() == 2 * MIB);
    fixture.audit_lossless([client]);
}

#[test]
fn lower_counts_refuse_only_what_is_new() {
    let before = config(&[]);
    let fixture = Fixture::start(before.clone());
    let (mut subscriber, mut publisher) = (fixture.subscriber("a"), fixture.client());
    subscriber.subscribe("a 2");
    fixture.reload(&with(&before, |it| (it.max_connections, it.max_subscriptions) = (1, Some(1))));

    assert!(fixture.open().line().contains("maximum connections"));
    subscriber.command("SUB a 3");
    assert!(subscriber.line().contains("maximum subscriptions"));
    publisher.publish("a", b"x");
    publisher.flush();
    assert_eq!(subscriber.flush().len(), 2);

    fixture.reload(&before);
    let newcomer = fixture.client();
    fixture.audit_lossless([subscriber, publisher, newcomer]);
}

#[test]
fn a_backlog_may_drain_before_lower_limits_apply_to_it() {
    let unreserved = Unreserved { when_slow: WhenSlow::Disconnect };
    let before = Config { unreserved, ..config(&[]) };
    let fixture = Fixture::start(before.clone());
    let (mut subscriber, mut publisher) = (fixture.subscriber("a"), fixture.client());
    publisher.publish_bulk("a", 24 * PER_MIB);
    publisher.flush();
    fixture.reload(&with(&before, |it| (it.memory, it.max_pending) = (16 * MIB, MIB)));

    publisher.publish_bulk("a", PER_MIB);
    publisher.flush();
    subscriber.expect_bulk(24 * PER_MIB);
    subscriber.expect_bulk(PER_MIB);
    fixture.audit_lossless([subscriber, publisher]);
}

#[test]
fn a_later_backlog_meets_the_new_limit_and_the_new_policy() {
    let fixture = Fixture::start(config(&[]));
    let (subscriber, mut publisher) = (fixture.subscriber("a"), fixture.client());
    let unreserved = Unreserved { when_slow: WhenSlow::DropOldest };
    fixture.reload(&with(&Config { unreserved, ..config(&[]) }, |it| it.max_pending = MIB));
    publisher.publish_bulk("a", 16 * PER_MIB);
    publisher.flush();
    let stats = fixture.audit([subscriber, publisher]);
    assert!(sum(&stats, |topic| topic.delivered) < 8 * PER_MIB);
    assert_eq!(disconnections(&stats), []);
}

#[test]
fn memory_cannot_go_below_what_subscriptions_hold() {
    let before = config(&[]);
    let fixture = Fixture::start(before.clone());
    let mut client = fixture.client();
    (0..4_000).for_each(|sid| client.command(&format!("SUB {} {sid}", "x".repeat(4_000))));
    client.flush();
    let outcome = fixture.try_reload(&with(&before, |it| it.memory = 16 * MIB));
    assert!(matches!(outcome, Err(ReloadError::TooLittleMemory { .. })), "{outcome:?}");
    fixture.audit_lossless([client]);
}

#[test]
fn subscriptions_meet_a_lower_memory_while_a_backlog_still_holds_it_up() {
    let before = config(&[]);
    let fixture = Fixture::start(before.clone());
    let (_behind, mut client) = (fixture.subscriber("a"), fixture.client());
    client.publish_bulk("a", 24 * PER_MIB);
    client.flush();
    fixture.reload(&with(&before, |it| it.memory = 16 * MIB));
    (0..4_000).for_each(|sid| client.command(&format!("SUB {} {sid}", "x".repeat(4_000))));
    client.command("PING");
    assert!(client.line().to_lowercase().contains("maximum subscriptions"));
}

#[test]
fn a_shorter_ping_interval_does_not_wait_for_the_old_one() {
    let before = config(&[]);
    let fixture = Fixture::start(before.clone());
    let mut client = fixture.client();
    client.answers_pings = false;
    fixture.reload(&with(&before, |it| it.ping_interval = Duration::from_millis(10)));
    assert!(client.line().contains("Stale Connection"));
    fixture.audit([client]);
}

#[test]
fn new_clients_get_the_new_login_timeout() {
    let users = Config::from_toml("[[user]]\nname = 'a'\npassword = 'secret'").unwrap().users;
    let before = Config { users, login_timeout: Duration::from_secs(3600), ..config(&[]) };
    let fixture = Fixture::start(before.clone());
    fixture.reload(&Config { login_timeout: Duration::from_millis(10), ..before });
    let mut said = String::new();
    fixture.dial().read_to_string(&mut said).unwrap();
    assert!(said.contains("-ERR 'Authentication Timeout'"), "{said}");
}

#[test]
fn what_needs_a_restart_is_named_and_nothing_else_is_applied() {
    let fixture = Fixture::start(config(&[]));
    let after = Config { port: 1, websocket: Some(WebSocketConfig::new(0)), ..config(&[]) };
    let error = fixture.try_reload(&with(&after, |it| it.max_connections = 1)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "these changes need a restart: port, whether there is [websocket]"
    );
    let clients = [fixture.client(), fixture.client()];
    fixture.audit_lossless(clients);
}
