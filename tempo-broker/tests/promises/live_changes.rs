//! Topics come and go under traffic, and nothing is lost, reordered or needlessly held up.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use tempo_broker::{Config, TopicConfig, WhenSlow};

use crate::client::{Client, Frame};
use crate::fixture::{Fixture, KIB, MIB, config};
use crate::too_slow::{OVERFLOW, short_backlogs};
use crate::traffic::{BULK, Flood, PER_MIB, chatter, numbers, payload};

/// The subject that moves.
const MOVING: &str = "m.x.y";
/// The ways in which it can: the patterns that are reserved at first, and the one that comes or goes.
const MOVES: [(&[&str], &str); 4] =
    [(&[], "m.>"), (&["m.>"], "m.x.>"), (&["m.>"], "m.>"), (&["m.>", "m.x.>"], "m.x.>")];

/// The patterns that come and go at random, and subjects that move between them.
const PATTERNS: [&str; 5] = [">", "m.>", "m.x.>", "m.x.y", "n.*"];
const SUBJECTS: [&str; 6] = ["m.x.y", "m.x.z", "m.z", "n.x", "other", "steady.x"];

/// A topic that is named after its one pattern.
fn topic(pattern: &str, share: f64, when_slow: WhenSlow) -> TopicConfig {
    let name = pattern.replace('.', "-").replace('*', "any").replace('>', "all");
    TopicConfig { when_slow, ..TopicConfig::new(name, [pattern], share) }
}

impl Fixture {
    /// Removes `topic` if it is there, and adds it if not.
    fn toggle(&self, topic: TopicConfig) {
        match self.stats().topic(&topic.name) {
            Some(_) => self.remove_topic(&topic.name),
            None => self.add_topic(topic),
        }
    }

    /// Changes the topics at random for as long as `traffic` runs.
    fn churn<R: Send>(&self, seed: u64, traffic: impl FnOnce() -> R + Send) -> R {
        let mut rng = fastrand::Rng::with_seed(seed);
        thread::scope(|scope| {
            let traffic = scope.spawn(traffic);
            while !traffic.is_finished() {
                let (pattern, share) = (rng.choice(PATTERNS), rng.choice([0.1, 1.0, 5.0]));
                self.toggle(topic(pattern.unwrap(), share.unwrap(), WhenSlow::Auto));
                thread::sleep(Duration::from_micros(rng.u64(..2000)));
            }
            traffic.join().unwrap()
        })
    }
}

impl Client {
    fn publish_numbers(&mut self, subject: &str, numbers: Range<u64>) {
        numbers.for_each(|number| self.publish(subject, &payload(number, BULK)));
        self.send();
    }
}

fn on_workers(workers: usize) -> Config {
    Config { workers: NonZeroUsize::new(workers), ..config(&[("steady", 10.0), ("busy", 60.0)]) }
}

#[test]
fn a_subject_that_moves_follows_its_backlog_and_other_topics_still_overtake() {
    for (reserved, changing) in MOVES {
        let fixture = Fixture::start(on_workers(3));
        reserved.iter().for_each(|pattern| fixture.add_topic(topic(pattern, 1.0, WhenSlow::Auto)));
        let (mut publisher, mut stopped) = (fixture.client(), fixture.subscriber(">"));
        let backlog = 8 * PER_MIB;
        publisher.publish_numbers(MOVING, 0..backlog);
        publisher.flush();
        fixture.toggle(topic(changing, 20.0, WhenSlow::Auto));
        publisher.publish_numbers(MOVING, backlog..backlog + 10);
        publisher.publish("steady.x", &[]);
        publisher.flush();

        let mut messages = stopped.flush();
        let place = messages.iter().position(|message| message.subject == "steady.x").unwrap();
        assert!((place as u64) < backlog / 4, "it came after {place} others");
        messages.remove(place);
        assert!(numbers(&messages).into_iter().eq(0..backlog + 10), "{reserved:?}, {changing}");
        fixture.audit_lossless([publisher, stopped]);
    }
}

#[test]
fn a_subject_that_moves_follows_its_queue_and_other_topics_still_pass() {
    for (reserved, changing) in MOVES {
        // A stopped subscriber holds the queue up. The topics' shares are too small to read in.
        let mut config = on_workers(3);
        (config.limits.max_pending, config.limits.memory) = (MIB, MIB << 20);
        config.unreserved.when_slow = WhenSlow::Wait;
        let fixture = Fixture::start(config);
        reserved.iter().for_each(|pattern| fixture.add_topic(topic(pattern, 0.01, WhenSlow::Wait)));
        let [mut stopped, mut healthy] = [MOVING; 2].map(|subject| fixture.subscriber(subject));
        let mut publisher = fixture.subscriber("steady.x");
        let mut send = |numbers: Range<u64>| {
            for number in numbers {
                publisher.publish(MOVING, &payload(number, BULK));
                publisher.publish("steady.x", &payload(number, 8 * KIB));
                assert_eq!(publisher.message().number(), number);
            }
        };
        let (queued, all) = (3 * PER_MIB, 3 * PER_MIB + 50);
        thread::scope(|scope| {
            scope.spawn(|| healthy.expect_bulk(all));
            send(0..queued);
            assert!(fixture.stats().topics.iter().any(|topic| topic.queued_bytes > MIB / 2));
            fixture.toggle(topic(changing, 20.0, WhenSlow::Wait));
            send(queued..all);
            stopped.expect_bulk(all);
        });
        fixture.audit_lossless([publisher, stopped, healthy]);
    }
}

#[test]
fn a_slow_subscriber_goes_on_pacing_a_publisher_whose_subject_moves() {
    let fixture = Fixture::start(short_backlogs());
    let (mut publisher, mut slow) = (fixture.client(), fixture.subscriber(MOVING));
    thread::scope(|scope| {
        scope.spawn(|| publisher.publish_bulk(MOVING, 2 * OVERFLOW));
        for number in 0..2 * OVERFLOW {
            assert_eq!(slow.dawdle(number).number(), number);
            if number % (16 * PER_MIB) == 4 * PER_MIB {
                fixture.toggle(topic("m.>", 20.0, WhenSlow::Auto));
            }
        }
    });
    fixture.audit_lossless([publisher, slow]);
}

#[test]
fn each_publishers_messages_on_a_subject_stay_in_order_under_churn() {
    const PUBLISHERS: u64 = 3;
    const EACH: u64 = 20_000;
    let publish = |mut client: Client, name: u64| {
        let (mut rng, mut sent) = (fastrand::Rng::with_seed(name), [0; SUBJECTS.len()]);
        for _ in 0..EACH {
            let (index, size) = (rng.usize(..SUBJECTS.len()), rng.choice([8, 8, 300, 2 * KIB]));
            let payload = payload(sent[index], size.unwrap());
            client.publish_with(SUBJECTS[index], Some(&format!("from{name}")), &[], &payload);
            sent[index] += 1;
            if rng.u8(..100) == 0 {
                client.send();
                thread::sleep(Duration::from_millis(1));
            }
        }
        client.flush();
        client
    };
    let follow = |mut client: Client, naps_every: u64| {
        let mut expected = HashMap::<_, u64>::new();
        for count in 0..PUBLISHERS * EACH {
            let message = client.message();
            let next =
                expected.entry((message.reply.clone(), message.subject.clone())).or_default();
            assert_eq!(message.number(), *next, "on {}", message.subject);
            *next += 1;
            if count % naps_every == 0 {
                thread::sleep(Duration::from_millis(40));
            }
        }
        client
    };
    for workers in [1, 3] {
        let fixture = Fixture::start(on_workers(workers));
        let subscribers = [3000, u64::MAX].map(|naps_every| {
            let mut client = fixture.client();
            SUBJECTS.iter().for_each(|subject| client.subscribe(&format!("{subject} {subject}")));
            (client, naps_every)
        });
        let publishers = Vec::from_iter((0..PUBLISHERS).map(|name| (fixture.client(), name)));
        // It leaves the other topics only their shares, so their flows back up.
        let flood = Flood::start(&fixture, workers, chatter("busy"));
        let clients: Vec<_> = fixture.churn(workers as u64, || {
            thread::scope(|scope| {
                let mut all = Vec::new();
                all.extend(subscribers.map(|(client, n)| scope.spawn(move || follow(client, n))));
                for (client, name) in publishers {
                    all.push(scope.spawn(move || publish(client, name)));
                }
                all.into_iter().map(|thread| thread.join().unwrap()).collect()
            })
        });
        flood.finish();
        assert!(fixture.audit_lossless(clients).removed.received > 0);
    }
}

#[test]
fn barriers_hold_under_churn() {
    for workers in [1, 3] {
        let fixture = Fixture::start(on_workers(workers));
        let mut client = fixture.client();
        let flood = Flood::start(&fixture, workers, chatter("busy"));
        fixture.churn(7, || {
            for _ in 0..30 {
                for (numbers, then) in
                    [(0..100, "SUB m.> 1"), (100..200, "UNSUB 1"), (200..300, "PING")]
                {
                    for number in numbers {
                        SUBJECTS.iter().for_each(|to| client.publish(to, &payload(number, 64)));
                    }
                    client.command(then);
                }
                let messages = client.until_pong();
                for subject in &SUBJECTS[..3] {
                    let own = messages.iter().filter(|message| message.subject == *subject);
                    assert!(own.map(|message| message.number()).eq(100..200), "on {subject}");
                }
            }
        });
        flood.finish();
        fixture.audit_lossless([client]);
    }
}

#[test]
fn answers_stay_in_order_as_the_first_topic_comes_and_the_last_goes() {
    let fixture = Fixture::start(config(&[]));
    let (mut verbose, mut publisher) = (fixture.subscriber("*.>"), fixture.client());
    verbose.command(r#"CONNECT {"verbose":true}"#);
    assert_eq!(verbose.line(), "+OK");
    verbose.command("SUB *.> 1");
    assert_eq!(verbose.line(), "+OK");
    let mut expected = Vec::new();
    for (round, (command, answer)) in
        (1..).zip([("SUB a..b 2", "-ERR 'Invalid Subject'"), ("UNSUB 2", "+OK")].repeat(2))
    {
        // The later answers have no backlog of their own to follow.
        publisher.publish_bulk(MOVING, if round <= 2 { 4 * PER_MIB } else { 0 });
        publisher.flush();
        verbose.command(command);
        verbose.publish("sent", &[]);
        verbose.send();
        expected.extend([answer, "+OK"]);
        fixture.wait_until(|stats| stats.topics[0].unmatched >= round);
        fixture.toggle(topic("m.>", 50.0, WhenSlow::Auto));
    }
    verbose.command("PING");
    expected.push("PONG");
    let line = |frame| if let Frame::Line(line) = frame { Some(line) } else { None };
    let lines = std::iter::from_fn(|| verbose.frame()).filter_map(line).take(expected.len());
    assert_eq!(Vec::from_iter(lines), expected);
    fixture.audit_lossless([verbose, publisher]);
}

#[test]
fn every_request_gets_its_replies_in_order_under_churn() {
    const REQUESTS: usize = 400;
    const REPLIES: u64 = 20;
    let fixture = Fixture::start(on_workers(3));
    let (mut requester, mut responder) =
        (fixture.subscriber("_INBOX.>"), fixture.subscriber("m.>"));
    fixture.churn(3, || {
        for request in 0..REQUESTS {
            let inbox = format!("_INBOX.{request}");
            requester.publish_with(SUBJECTS[request % 3], Some(&inbox), &[], &[]);
            requester.send();
            assert_eq!(responder.message().reply.as_ref(), Some(&inbox));
            for number in 0..REPLIES {
                responder.publish(&inbox, &payload(number, KIB));
                responder.send();
            }
        }
    });
    responder.flush();
    let mut by_inbox = HashMap::<_, Vec<_>>::new();
    for reply in requester.flush() {
        by_inbox.entry(reply.subject.clone()).or_default().push(reply.number());
    }
    assert_eq!(by_inbox.len(), REQUESTS);
    assert!(by_inbox.into_values().all(|numbers| numbers.into_iter().eq(0..REPLIES)));
    assert!(fixture.audit_lossless([requester, responder]).removed.replies > 0);
}

#[test]
fn the_replies_of_a_removed_topic_go_on_unreserved_and_in_order() {
    let fixture = Fixture::start(config(&[]));
    fixture.add_topic(topic("m.>", 1.0, WhenSlow::Auto));
    let (mut requester, mut responder) =
        (fixture.subscriber("_INBOX.1"), fixture.subscriber("m.>"));
    requester.publish_with(MOVING, Some("_INBOX.1"), &[], &[]);
    requester.send();
    responder.message();
    let backlog = 4 * PER_MIB;
    responder.publish_numbers("_INBOX.1", 0..backlog);
    responder.flush();
    fixture.remove_topic("m-all");
    fixture.add_topic(topic("m.>", 1.0, WhenSlow::Auto));
    responder.publish_numbers("_INBOX.1", backlog..backlog + 10);
    responder.flush();
    requester.expect_bulk(backlog + 10);
    let stats = fixture.audit_lossless([requester, responder]);
    assert_eq!((stats.removed.replies, stats.topic("m-all").unwrap().received), (backlog, 0));
}
