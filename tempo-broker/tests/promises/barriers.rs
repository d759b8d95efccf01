//! SUB, UNSUB and PING keep their place among their own connection's publishes.

use std::ops::Range;
use std::thread;

use crate::client::{Client, Frame, Message};
use crate::fixture::{Fixture, config, sum};
use crate::traffic::{Flood, PER_MIB, chatter, numbers, payload};

/// One in each topic. A connection is read in one topic's turns, so its others are queued.
const SUBJECTS: [&str; 3] = ["a.x", "b.x", "x.x"];
const ROUNDS: u64 = 20;
const ROUND: u64 = 300;

fn start() -> Fixture {
    Fixture::start(config(&[("a", 20.0), ("b", 1.0), ("busy", 70.0)]))
}

/// Runs `round` many times while the workers are busy, so that queued messages have to wait.
fn under_load(mut round: impl FnMut(&Fixture, &mut Client)) {
    let fixture = start();
    let mut client = fixture.client();
    let flood = Flood::start(&fixture, 3, chatter("busy"));
    (0..ROUNDS).for_each(|_| round(&fixture, &mut client));
    flood.finish();
    fixture.audit_lossless([client]);
}

fn publish_everywhere(client: &mut Client, numbers: Range<u64>) {
    for number in numbers {
        SUBJECTS.iter().for_each(|subject| client.publish(subject, &payload(number, 64)));
    }
}

#[track_caller]
fn assert_got(messages: &[Message], subjects: &[&str], expected: Range<u64>) {
    for subject in SUBJECTS {
        let got: Vec<_> = messages.iter().filter(|m| m.subject == subject).cloned().collect();
        let expected = expected.clone().filter(|_| subjects.contains(&subject));
        assert_eq!(numbers(&got), expected.collect::<Vec<_>>(), "on {subject}");
    }
}

#[test]
fn a_subscription_gets_exactly_what_is_published_between_sub_and_unsub() {
    under_load(|_, client| {
        for (pattern, subjects) in [("*.x", &SUBJECTS[..]), ("b.*", &["b.x"]), ("x.x", &["x.x"])] {
            publish_everywhere(client, 0..ROUND);
            client.command(&format!("SUB {pattern} 1"));
            publish_everywhere(client, ROUND..2 * ROUND);
            client.command("UNSUB 1");
            publish_everywhere(client, 2 * ROUND..3 * ROUND);
            assert_got(&client.flush(), subjects, ROUND..2 * ROUND);
        }
    });
}

#[test]
fn a_limit_counts_the_publishes_before_it_and_cannot_take_them_back() {
    under_load(|_, client| {
        for (limit, expected) in [(ROUND + 7, ROUND + 7), (5, ROUND)] {
            SUBJECTS.iter().for_each(|subject| client.command(&format!("SUB {subject} {subject}")));
            publish_everywhere(client, 0..ROUND);
            SUBJECTS.iter().for_each(|sid| client.command(&format!("UNSUB {sid} {limit}")));
            publish_everywhere(client, ROUND..2 * ROUND);
            assert_got(&client.flush(), &SUBJECTS, 0..expected);
        }
    });
}

#[test]
fn a_limit_is_exact_when_several_workers_race_for_it() {
    let fixture = start();
    let mut client = fixture.client();
    let limits = Vec::from_iter((1..=50).map(|n| n * 100));
    limits.iter().for_each(|n| client.command(&format!("SUB *.0 {n}\r\nUNSUB {n} {n}")));
    client.flush();
    // They go on unheard afterwards, which must not keep the last messages from being written.
    let floods = ["a", "b", "x"].map(|topic| Flood::start(&fixture, 1, chatter(topic)));
    let sids: Vec<_> = (0..limits.iter().sum()).map(|_: usize| client.message().sid).collect();
    assert_eq!(client.flush(), []);
    for limit in limits {
        let own = limit.to_string();
        assert_eq!(sids.iter().filter(|&sid| *sid == own).count(), limit);
    }
    floods.into_iter().for_each(Flood::finish);
    fixture.audit_lossless([client]);
}

#[test]
fn after_a_pong_every_earlier_publish_has_been_routed() {
    under_load(|fixture, publisher| {
        let (mut early, mut late) = (fixture.subscriber("*.x"), fixture.client());
        publish_everywhere(publisher, 0..ROUND);
        publisher.flush();
        late.subscribe("*.x 1");
        assert_got(&early.flush(), &SUBJECTS, 0..ROUND);
        assert_eq!(late.flush(), []);
        [early, late].into_iter().for_each(Client::leave);
    });
}

#[test]
fn pings_in_a_row_are_each_answered_after_their_own_publishes() {
    let fixture = start();
    let mut client = fixture.subscriber("*.x");
    // More than may wait for their answers at once.
    let pings = 3000;
    for number in 0..pings {
        publish_everywhere(&mut client, number..number + 1);
        client.command("PING");
    }
    let mut got = [0; 3];
    for answered in 1..=pings {
        for message in client.until_pong() {
            got[SUBJECTS.iter().position(|&subject| subject == message.subject).unwrap()] += 1;
        }
        assert!(got.iter().all(|&got| got >= answered), "{got:?} before PONG {answered}");
    }
    fixture.audit_lossless([client]);
}

#[test]
fn a_pong_follows_every_lane_and_holds_back_none() {
    let fixture = start();
    let (mut publisher, mut subscriber) = (fixture.client(), fixture.subscriber("*.x"));
    let backlog = 8 * PER_MIB;
    for subject in ["b.x", "x.x"] {
        publisher.publish_bulk(subject, backlog);
    }
    publisher.flush();
    // Its own message is routed after its PING has been read.
    subscriber.command("PING");
    subscriber.publish("a.x", &payload(0, 8));
    subscriber.send();
    fixture.wait_until(|stats| stats.topic("a").unwrap().copies == 1);

    let before_pong = subscriber.until_pong();
    assert_eq!(before_pong.len() as u64, 2 * backlog + 1);
    let place = before_pong.iter().position(|message| message.subject == "a.x").unwrap();
    assert!((place as u64) < backlog / 2, "it came after {place} others");
    fixture.audit_lossless([publisher, subscriber]);
}

#[test]
fn members_that_drain_from_a_queue_group_lose_nothing() {
    let fixture = start();
    let join = || {
        let mut member = fixture.client();
        member.command("SUB *.0 group 1");
        member.flush();
        member
    };
    let mut resident = join();
    let ping = resident.pinger();
    let floods = ["a", "x"].map(|topic| Flood::start(&fixture, 1, chatter(topic)));
    thread::scope(|scope| {
        scope.spawn(|| while let Some(Frame::Message(_)) = resident.frame() {});
        for _ in 0..ROUNDS {
            let mut member = join();
            member.message();
            member.command("UNSUB 1");
            member.flush();
            // A client stops listening here, so anything more would be lost.
            assert_eq!(member.flush(), []);
            member.leave();
        }
        floods.into_iter().for_each(Flood::finish);
        ping();
    });
    let published = fixture.published();
    let stats = fixture.audit_lossless([resident]);
    assert_eq!(sum(&stats, |topic| topic.delivered), published / 10);
}

#[test]
fn a_publisher_that_closes_at_once_is_still_delivered() {
    under_load(|fixture, subscriber| {
        subscriber.subscribe("*.x 1");
        // With `+OK`s unread or still to come, closing resets the connection.
        for options in [r#"{"verbose":false}"#, "{}"] {
            let mut publisher = fixture.open();
            publisher.command(&format!("CONNECT {options}"));
            publish_everywhere(&mut publisher, 0..30);
            publisher.send();
            drop(publisher);
            let messages: Vec<_> = (0..90).map(|_| subscriber.message()).collect();
            assert_got(&messages, &SUBJECTS, 0..30);
        }
    });
}

#[test]
fn barriers_and_order_hold_for_a_flood_over_hundreds_of_topics() {
    let names: Vec<_> = (0..300).map(|index| format!("t{index}")).collect();
    let shares: Vec<_> = names.iter().map(|name| (name.as_str(), 0.3)).collect();
    let fixture = Fixture::start(config(&shares));
    let (mut client, rounds) = (fixture.subscriber("*.x"), 200);
    let flood = |client: &mut Client| {
        for number in 0..rounds {
            for name in &names {
                client.publish(&format!("{name}.x"), &payload(number, 64));
            }
        }
    };
    let assert_whole = |heard: Vec<Message>| {
        let mut next = std::collections::HashMap::new();
        for message in heard {
            let expected = next.entry(message.subject.clone()).or_insert(0);
            assert_eq!(message.number(), *expected, "{}", message.subject);
            *expected += 1;
        }
        assert_eq!(next.into_values().collect::<Vec<_>>(), vec![rounds; names.len()]);
    };
    flood(&mut client);
    assert_whole(client.flush());
    flood(&mut client);
    client.command("UNSUB 1");
    flood(&mut client);
    assert_whole(client.flush());
    fixture.audit_lossless([client]);
}
