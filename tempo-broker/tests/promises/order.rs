//! One publisher's messages arrive whole and in order within each topic.

use std::collections::HashMap;
use std::thread;

use crate::client::{Client, Message};
use crate::fixture::{Fixture, KIB, MIB, config};
use crate::traffic::payload;

const TOPICS: [(&str, f64); 2] = [("a", 40.0), ("b", 5.0)];
const HEADERS: &[u8] = b"NATS/1.0\r\nKey: value\r\n\r\n";

#[test]
fn within_a_topic_across_its_subjects() {
    check(4, &[">"], |rng| script(rng, &["a.x", "a.y", "a.z.z"], &[16], 1, 10_000));
}

#[test]
fn unreserved_across_all_subjects() {
    check(4, &[">"], |rng| script(rng, &["x", "y.y", "z", "a"], &[16, 17], 3, 10_000));
}

#[test]
fn on_connections_that_mix_topics() {
    check(3, &[">", ">"], |rng| script(rng, &["a.x", "b.x", "x", "y"], &[8, 300], 20, 10_000));
}

#[test]
fn across_the_subscriptions_of_one_connection() {
    check(2, &["> > >", "> >"], |rng| script(rng, &["a.x", "a.y", "x"], &[20, 2000], 50, 3000));
}

#[test]
fn with_payloads_of_every_size() {
    let sizes =
        [0, 1, 9, 511, 512, 8 * KIB, 32 * KIB - 20, 32 * KIB, 256 * KIB, MIB - HEADERS.len()];
    let each_size = |rng: &mut _| {
        sizes.iter().flat_map(|&size| script(rng, &["a.x", "b.x", "x"], &[size], 2, 8)).collect()
    };
    check(2, &[">"], each_size);
    check(1, &[">", ">", "> >"], each_size);
}

#[test]
fn with_the_largest_payload() {
    check(1, &[">", ">"], |_| vec![Step { subject: "a.x", has_headers: false, size: MIB }; 3]);
}

/// Runs of small messages share whole frames among equal sids, large ones share their bodies, and
/// the rest is copied.
#[test]
fn with_fan_out() {
    check(2, &[">"; 12], |rng| script(rng, &["a.x", "x"], &[0, 100, 3000], 200, 2000));
}

#[derive(Clone, Copy)]
struct Step {
    subject: &'static str,
    has_headers: bool,
    size: usize,
}

/// `len` messages, in runs of up to `longest_run` that have the same control line.
fn script(
    rng: &mut fastrand::Rng,
    subjects: &[&'static str],
    sizes: &[usize],
    longest_run: usize,
    len: usize,
) -> Vec<Step> {
    let run = || {
        let (subject, size) = (*rng.choice(subjects).unwrap(), *rng.choice(sizes).unwrap());
        vec![Step { subject, has_headers: rng.bool(), size }; rng.usize(1..=longest_run)]
    };
    std::iter::repeat_with(run).flatten().take(len).collect()
}

/// Plays a script on each publisher, which names itself in the reply subject. Each subscriber has
/// the patterns given; every third takes no headers, and every fourth has sids of its own.
fn check(publishers: u64, subscribers: &[&str], write: impl Fn(&mut fastrand::Rng) -> Vec<Step>) {
    let fixture = Fixture::start(config(&TOPICS));
    let scripts: Vec<_> =
        (0..publishers).map(|seed| write(&mut fastrand::Rng::with_seed(seed))).collect();
    let clients: Vec<Client> = thread::scope(|scope| {
        let (scripts, mut threads) = (&scripts, Vec::new());
        for (index, patterns) in subscribers.iter().enumerate() {
            let headers = index % 3 != 2;
            let mut client =
                fixture.client_with(&format!(r#"{{"verbose":false,"headers":{headers}}}"#));
            let mut sids = Vec::new();
            for (n, pattern) in patterns.split(' ').enumerate() {
                sids.push(if index % 4 == 3 { format!("own{index}-{n}") } else { n.to_string() });
                client.subscribe(&format!("{pattern} {}", sids[n]));
            }
            threads.push(scope.spawn(move || follow(client, scripts, &sids, headers)));
        }
        for (index, script) in scripts.iter().enumerate() {
            let client = fixture.client();
            threads.push(scope.spawn(move || play(client, script, &index.to_string())));
        }
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    fixture.audit_lossless(clients);
}

fn play(mut client: Client, script: &[Step], name: &str) -> Client {
    for (number, step) in (0..).zip(script) {
        let headers = if step.has_headers { HEADERS } else { &[] };
        client.publish_with(step.subject, Some(name), headers, &payload(number, step.size));
    }
    client.flush();
    client
}

/// Expects each message once for every sid, before the next of its publisher and topic.
fn follow(mut client: Client, scripts: &[Vec<Step>], sids: &[String], headers: bool) -> Client {
    let topic_of = |subject: &str| ["a.", "b."].iter().position(|name| subject.starts_with(name));
    let mut streams = HashMap::new();
    for _ in 0..scripts.iter().map(Vec::len).sum::<usize>() * sids.len() {
        let Message { subject, sid, reply, headers: got_headers, payload: got } = client.message();
        let (publisher, topic) = (reply.unwrap().parse::<usize>().unwrap(), topic_of(&subject));
        let (steps, current, owed) = streams.entry((publisher, topic)).or_insert_with(|| {
            let steps = (0..).zip(&scripts[publisher]);
            (steps.filter(move |(_, step)| topic_of(step.subject) == topic), None, Vec::new())
        });
        if owed.is_empty() {
            (*current, *owed) = (steps.next(), sids.to_vec());
        }
        let (number, step) = current.expect("a message that nobody published");
        owed.swap_remove(owed.iter().position(|owed| *owed == sid).expect("a copy too many"));
        assert_eq!(subject, step.subject);
        assert_eq!(got_headers, if headers && step.has_headers { HEADERS } else { &[] });
        assert!(got == payload(number, step.size), "{publisher} sent another {number}");
    }
    assert_eq!(client.flush(), []);
    client
}
