//! Requests to the broker reach it and nobody else, and only the broker speaks for itself.

use std::thread;

use tempo_broker::{Cause, TopicConfig};

use crate::client::{Client, Message};
use crate::fixture::{Fixture, KIB, MIB, config, disconnections};

const LIST: &str = "$TEMPO.topic.list";

fn requester(fixture: &Fixture, inbox: &str) -> Client {
    let mut client =
        fixture.client_with(r#"{"verbose":false,"headers":true,"no_responders":true}"#);
    client.subscribe(&format!("{inbox} 1"));
    client
}

impl Client {
    fn request(&mut self, subject: &str, inbox: &str, body: &[u8]) -> Message {
        self.publish_with(subject, Some(inbox), &[], body);
        self.message()
    }
}

fn says(answer: &Message, text: &str) -> bool {
    String::from_utf8_lossy(&answer.payload).contains(text)
}

#[test]
fn no_topic_subscriber_or_queue_group_takes_a_request() {
    let fixture = Fixture::start(config(&[]));
    fixture.add_topic(TopicConfig::new("everything", [">"], 50.0));
    let mut thief = fixture.subscriber("*.*.*");
    thief.subscribe("$TEMPO.topic.* thieves 2");
    let mut client = requester(&fixture, "inbox");
    assert!(says(&client.request(LIST, "inbox", &[]), "everything"));
    assert_eq!((client.flush(), thief.flush()), (vec![], vec![]));
    let stats = fixture.audit_lossless([client, thief]);
    assert_eq!(stats.topic("everything").unwrap().received, 0);
}

#[test]
fn the_brokers_other_subjects_have_no_responders() {
    let fixture = Fixture::start(config(&[]));
    let (mut client, mut all) = (requester(&fixture, "inbox"), fixture.subscriber(">"));
    let subjects = ["$TEMPO.x", "$TEMPO.topic", "$TEMPO.topic.list.x", "$TEMPO.events.refused"];
    for subject in subjects {
        assert!(client.request(subject, "inbox", &[]).headers.starts_with(b"NATS/1.0 503"));
    }
    assert_eq!(all.flush(), []);
    fixture.discount_notices(subjects.len() as u64);
    fixture.audit_lossless([client, all]);
}

#[test]
fn a_client_cannot_forge_an_event() {
    const FORGED: &str = "$TEMPO.events.forged";
    let fixture = Fixture::start(config(&[]));
    let (mut forger, mut watcher) = (requester(&fixture, "inbox"), fixture.subscriber(FORGED));
    watcher.takes_events = true;
    forger.publish(FORGED, b"directly");
    forger.publish_with("nobody", Some(FORGED), &[], &[]);
    forger.publish(FORGED, b"by the route of a notice");
    forger.publish_with(LIST, Some(FORGED), &[], &[]);
    forger.request(LIST, "inbox", &[]);
    assert_eq!(watcher.flush(), []);
    fixture.audit_lossless([forger, watcher]);
}

#[test]
fn a_flood_of_requests_is_answered_or_turned_away_and_keeps_nobody_out() {
    const FLOOD: u64 = 50_000;
    let fixture = Fixture::start(config(&[]));
    let (mut flooder, mut other) = (requester(&fixture, "flood"), requester(&fixture, "other"));
    let turned_away = thread::scope(|scope| {
        let flood = scope.spawn(|| {
            (0..FLOOD).for_each(|_| flooder.publish_with(LIST, Some("flood"), &[], &[]));
            (0..FLOOD).filter(|_| says(&flooder.message(), "busy")).count() as u64
        });
        while !flood.is_finished() {
            assert!(says(&other.request(LIST, "other", &[]), "topics"));
        }
        flood.join().unwrap()
    });
    assert!(says(&flooder.request(LIST, "flood", &vec![b' '; 512 * KIB]), "too_large"));
    fixture.discount_notices(turned_away + 1);
    let stats = fixture.audit([flooder, other]);
    assert_eq!(stats.topics[0].shed, turned_away + 1);
}

#[test]
fn a_requester_that_never_reads_holds_up_no_answer_but_its_own() {
    let mut config = config(&[]);
    config.limits.max_pending = MIB;
    config.topics.extend((0..100).map(|n| TopicConfig::new(format!("t{n}"), [n.to_string()], 0.1)));
    let fixture = Fixture::start(config);
    let (mut deaf, mut other) = (requester(&fixture, "deaf"), requester(&fixture, "other"));
    (0..1000).for_each(|_| deaf.publish_with(LIST, Some("deaf"), &[], &[]));
    deaf.send();
    fixture.wait_until(|stats| {
        assert!(says(&other.request(LIST, "other", &[]), "t99"));
        !disconnections(stats).is_empty()
    });
    let stats = fixture.audit([deaf, other]);
    assert_eq!(disconnections(&stats), [("unreserved", Cause::SlowConsumer, 1)]);
}
