//! One broker hands over to the next, and its clients notice nothing.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use tempo_broker::{Config, Handover, TopicConfig, WebSocketConfig, WhenSlow};

use crate::carrier::{Framed, Stream, read_line, upgrade};
use crate::client::Client;
use crate::fixture::{Fixture, KIB, MIB, config};
use crate::traffic::{PER_MIB, numbers, payload};

const SUBJECTS: [&str; 3] = ["a.x", "b.x", "c.x"];

fn over_websocket(fixture: &Fixture) -> Client {
    let tcp = fixture.dial_websocket();
    let mut stream: Box<dyn Stream> =
        Box::new(Framed(upgrade(tcp.try_clone().unwrap()), <_>::default()));
    stream.write_all(b"CONNECT {\"verbose\":false}\r\nPING\r\n").unwrap();
    assert_eq!([(); 2].map(|()| read_line(&mut stream).unwrap()[..4].to_owned()), ["INFO", "PONG"]);
    fixture.client_over(tcp, stream)
}

/// Returns how many it sent to each subject. An empty message on `end` follows them.
fn publish_until(is_over: &AtomicBool, mut client: Client, prefix: &str, seed: u64) -> u64 {
    let (mut random, mut sent) = (fastrand::Rng::with_seed(seed), 0);
    while !is_over.load(Relaxed) {
        for subject in SUBJECTS {
            let size = if random.u8(..50) == 0 { 100 * KIB } else { random.usize(8..2 * KIB) };
            client.publish(&format!("{subject}.{prefix}"), &payload(sent, size));
        }
        sent += 1;
        if sent % 8 == 0 {
            client.send();
            thread::sleep(Duration::from_millis(1));
        }
    }
    client.flush();
    client.publish(&format!("end.x.{prefix}"), b"");
    client.flush();
    sent
}

/// Returns how many it got on each subject, and checks that they are numbered without a gap.
fn receive(mut client: Client, is_over: &AtomicBool, dawdles: bool) -> [u64; 3] {
    let mut next = [0; 3];
    loop {
        let message = client.message();
        let Some(place) = SUBJECTS.iter().position(|it| message.subject.starts_with(it)) else {
            break;
        };
        assert_eq!(message.number(), next[place], "on {}", message.subject);
        next[place] += 1;
        if dawdles && next[place] % 4 == 0 && !is_over.load(Relaxed) {
            thread::sleep(Duration::from_millis(5));
        }
    }
    // The end may have overtaken other topics.
    for message in client.flush() {
        let place = SUBJECTS.iter().position(|it| message.subject.starts_with(it)).unwrap();
        assert_eq!(message.number(), next[place], "on {}", message.subject);
        next[place] += 1;
    }
    next
}

#[test]
fn a_hundred_times_under_traffic_nothing_is_lost_repeated_or_reordered() {
    let websocket = Some(WebSocketConfig::new(0));
    let mut usual = Config { websocket, ..config(&[("a", 30.0), ("b", 1.0)]) };
    usual.topics[1].rate_limit = Some(4000.0);
    usual.limits.max_pending = 8 * MIB;
    usual.unreserved.when_slow = WhenSlow::Wait;
    let mut moved = Config { topics: config(&[("c", 10.0)]).topics, ..usual.clone() };
    for topic in usual.topics.iter_mut().chain(&mut moved.topics) {
        topic.when_slow = WhenSlow::Wait;
    }
    let (mut fixture, is_over) = (Fixture::start(usual.clone()), &AtomicBool::new(false));
    thread::scope(|scope| {
        let pairs = [("plain", Fixture::client as fn(&_) -> _), ("framed", over_websocket)];
        let traffic = pairs.map(|(prefix, connect)| {
            let subscribers = [false, true].map(|dawdles| {
                let mut client = connect(&fixture);
                client.subscribe(&format!("*.x.{prefix} 1"));
                scope.spawn(move || receive(client, is_over, dawdles))
            });
            let (publisher, seed) = (connect(&fixture), prefix.len() as u64);
            (scope.spawn(move || publish_until(is_over, publisher, prefix, seed)), subscribers)
        });
        for round in 0..100 {
            thread::sleep(Duration::from_millis(8));
            fixture = fixture.restart(if round % 20 == 10 { &moved } else { &usual });
        }
        is_over.store(true, Relaxed);
        for (publisher, subscribers) in traffic {
            let sent = publisher.join().unwrap();
            assert!(sent > 0);
            assert_eq!(subscribers.map(|it| it.join().unwrap()), [[sent; 3]; 2]);
        }
        drop(fixture);
    });
}

#[test]
fn cut_frames_queue_groups_and_limits_carry_on() {
    let config = config(&[]);
    let fixture = Fixture::start(config.clone());
    let (mut publisher, mut limited) = (fixture.client(), fixture.subscriber("n"));
    limited.command("UNSUB 1 5");
    limited.flush();
    let mut members = [(); 2].map(|()| fixture.subscriber("n group"));
    let (mut halved, mut whole) = (fixture.client(), fixture.subscriber("half"));
    halved.send_half("half", 200 * KIB);
    (0..3).for_each(|number| publisher.publish("n", &payload(number, 8)));
    publisher.flush();

    let fixture = fixture.restart(&config);
    (3..20).for_each(|number| publisher.publish("n", &payload(number, 8)));
    publisher.flush();
    halved.finish_half(200 * KIB);
    assert_eq!(whole.message().payload.len(), 200 * KIB);
    assert_eq!(numbers(&limited.flush()), [0, 1, 2, 3, 4]);
    let mut shared = members.each_mut().map(|member| numbers(&member.flush())).concat();
    shared.sort_unstable();
    assert_eq!(shared, Vec::from_iter(0..20));
    fixture.client().flush();
}

#[test]
fn a_topic_that_was_added_stays_and_still_overtakes_a_backlog() {
    let config = config(&[]);
    let fixture = Fixture::start(config.clone());
    fixture.add_topic(TopicConfig::new("a", ["a.>"], 30.0));
    let (mut publisher, mut subscriber) = (fixture.client(), fixture.subscriber("*.x"));
    publisher.publish_bulk("x.x", 30 * PER_MIB);
    publisher.flush();
    subscriber.command("PING");
    subscriber.send();

    let fixture = fixture.restart(&config);
    publisher.publish("a.x", b"urgent");
    publisher.flush();
    assert_eq!(fixture.topic("a").received, 1);
    let mut got = subscriber.until_pong();
    let place = got.iter().position(|message| message.subject == "a.x").unwrap();
    assert!(place < got.len() / 2, "{place}");
    got.remove(place);
    assert_eq!(numbers(&got), Vec::from_iter(0..30 * PER_MIB));
}

#[test]
fn logins_and_grants_stay_unless_the_secret_has_changed() {
    let with_password = |password: &str| Config {
        users: toml::from_str::<Config>(&format!(
            "user = [{{ name = 'asks', password = '{password}' }},
                     {{ name = 'answers', password = 'x', allow_responses = true }}]"
        ))
        .unwrap()
        .users,
        ..config(&[])
    };
    let fixture = Fixture::start(with_password("x"));
    let login = |name| format!(r#"{{"verbose":false,"user":"{name}","pass":"x"}}"#);
    let [mut asker, mut service] = ["asks", "answers"].map(|it| fixture.client_with(&login(it)));
    let mut stranger = fixture.open();
    service.subscribe("ask 1");
    asker.subscribe("answer 1");
    asker.publish_with("ask", Some("answer"), b"", b"");
    asker.flush();

    let fixture = fixture.restart(&with_password("x"));
    service.message();
    service.publish("answer", b"yes");
    service.flush();
    assert_eq!(asker.message().payload, b"yes");
    stranger.command("SUB answer 1");
    stranger.send();
    assert!(stranger.line().contains("Authorization Violation"));

    let _fixture = fixture.restart(&with_password("y"));
    assert!(asker.until_closed().is_empty());
    service.flush();
}

#[test]
fn another_version_is_refused() {
    let error = Handover::read(&[0, 0, 0, 9][..], Vec::new()).err().unwrap();
    assert!(error.to_string().contains("version 9"), "{error}");
}
