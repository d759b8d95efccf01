//! Changes of topics, without traffic.

use std::time::{Duration, Instant};

use tempo_core::Settings;

use super::*;
use crate::budget::Budget;
use crate::config::{TopicConfig, WhenSlow};
use crate::connection::Connection;
use crate::protocol::Publish;
use crate::stats::Intake;

const SECOND: Nanos = 1_000_000_000;

fn reserve(name: &str, subjects: &str, share: f64) -> Reservation {
    Reservation {
        name: name.to_owned(),
        subjects: subjects.split(' ').map(str::to_owned).collect(),
        share,
        replies: true,
        when_slow: WhenSlow::Auto,
        rate: None,
        ceiling: Ceiling::default(),
    }
}

fn start(reservations: &[Reservation]) -> (Topics, Scheduler<Job>) {
    let scheduler = Scheduler::new(Settings::default());
    (Topics::new(&Config::default(), reservations, &scheduler), scheduler)
}

fn table(topics: &Topics) -> Arc<Table> {
    topics.registry.lock().table()
}

fn topic_of(topics: &Topics, subject: &str) -> Topic {
    let table = table(topics);
    table[table.classify(subject.as_bytes(), 0).term.topic].clone()
}

fn receive(topic: &Topic, messages: usize, is_reply: bool, now: Nanos) {
    let message = Publish { line: &[], subject: &[], reply: None, header_len: None, body: b"\r\n" };
    let mut intake = Intake::default();
    intake.add(&message, messages, is_reply);
    topic.count_received(&intake, &Connection::of_the_broker(&Budget::new(0)), now);
}

#[test]
fn shares_and_queues_follow_each_change() {
    let (topics, _) = start(&[reserve("a", "a", 90.0), reserve("b", "b", 5.0)]);
    let queue_memory = (Config::default().limits.memory / QUEUE_MEMORY_DIVISOR) as f64;
    for wanted in [
        &[("b", 90.0), ("a", 8.0)][..],
        &[("c", 97.0), ("a", 1.0)],
        &[("a", 10.0)],
        &[],
        &[("b", 98.0)],
    ] {
        let reservations = wanted.iter().map(|&(name, share)| reserve(name, name, share));
        topics.apply(&Vec::from_iter(reservations)).unwrap();
        let left = 100.0 - wanted.iter().map(|&(_, share)| share).sum::<f64>();
        let expected = [&[("unreserved", left)], wanted].concat();
        let (stats, _) = topics.stats(0);
        assert_eq!(Vec::from_iter(stats.iter().map(|t| (&*t.name, t.share))), expected);
        for (name, share) in expected {
            let limit = topic_of(&topics, name).queue.limit();
            assert_eq!(limit, (queue_memory * share / 100.0) as usize);
        }
    }
}

#[test]
fn shares_that_do_not_fit_change_nothing() {
    let (topics, _) = start(&[reserve("a", "a", 10.0)]);
    for share in [50.0, 0.0, f64::NAN] {
        assert!(topics.apply(&[reserve("b", "b", 50.0), reserve("c", "c", share)]).is_err());
        let topic = topic_of(&topics, "a");
        assert_eq!((&*topic.name, topic.scheduled.share().as_percent()), ("a", 10.0));
    }
}

#[test]
fn a_change_ends_only_the_terms_that_it_touches() {
    let before = [reserve("a", "a.>", 1.0), reserve("ab", "a.b.>", 1.0), reserve("c", "c", 1.0)];
    let ended_by = |change: fn(&mut Vec<Reservation>)| {
        let ((topics, _), mut after) = (start(&before), before.to_vec());
        let old = table(&topics);
        change(&mut after);
        topics.apply(&after).unwrap();
        let ended = old.topics.iter().filter(|old| table(&topics).end_of(old.term).is_some());
        Vec::from_iter(ended.map(|topic| &*topic.name)).join(" ")
    };
    assert_eq!(ended_by(|all| all[0].share = 50.0), "");
    assert_eq!(ended_by(|all| all.reverse()), "");
    assert_eq!(ended_by(|all| all.push(reserve("d", "d.>", 1.0))), "unreserved");
    assert_eq!(ended_by(|all| all.push(reserve("d", "a.*", 1.0))), "a");
    assert_eq!(ended_by(|all| all.push(reserve("d", "a.b.c", 1.0))), "ab");
    assert_eq!(ended_by(|all| _ = all.remove(1)), "unreserved a ab");
}

/// The rule that flows and lanes rely on, for any sequence of valid sets of topics.
#[test]
fn a_subject_that_moves_leaves_a_term_that_ends_before_its_next_begins() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut words = |from: &[&str]| {
        let len = rng.usize(1..=3);
        Vec::from_iter((0..len).map(|_| *rng.choice(from).unwrap())).join(".")
    };
    let subjects = Vec::from_iter((0..60).map(|_| words(&["a", "b", "c", "_INBOX"])));
    let patterns = Vec::from_iter((0..300).map(|_| words(&["a", "b", "_INBOX", "*", ">"])));
    let ((topics, _), mut present) = (start(&[]), Vec::<Reservation>::new());
    let mut seen = vec![Vec::<Term>::new(); subjects.len()];
    for _ in 0..5000 {
        let mut next = present.clone();
        for _ in 0..rng.usize(1..=3) {
            let name = rng.char('p'..='t').to_string();
            next.retain(|topic| topic.name != name);
            let own =
                Vec::from_iter((0..rng.usize(0..3)).map(|_| &**rng.choice(&patterns).unwrap()));
            next.extend((!own.is_empty()).then(|| reserve(&name, &own.join(" "), 1.0)));
        }
        let configs = next.iter().map(|topic| TopicConfig::new(&topic.name, &topic.subjects, 1.0));
        if (Config { topics: configs.collect(), ..Config::default() }).validate().is_err() {
            continue;
        }
        topics.apply(&next).unwrap();
        present = next;
        let table = table(&topics);
        for (subject, terms) in subjects.iter().zip(&mut seen) {
            let term = table.classify(subject.as_bytes(), 0).term;
            assert_eq!(table.end_of(term), None);
            if terms.last() != Some(&term) {
                let has_ended = |&old: &Term| table.end_of(old).is_some_and(|at| at <= term.began);
                assert!(terms.iter().rev().take(100).all(has_ended), "{subject} in {present:?}");
                terms.push(term);
            }
        }
    }
    assert!(seen.iter().all(|terms| terms.len() > 100));
}

#[test]
fn replies_stay_with_their_topic_and_never_pass_to_another() {
    let (orders, all) = (reserve("orders", "orders.>", 1.0), reserve("all", ">", 1.0));
    let (topics, _) = start(&[all.clone(), orders.clone()]);
    table(&topics).replies.expect(b"_INBOX.1", topic_of(&topics, "orders.x").id, 0);

    topics.apply(&[orders.clone(), reserve("eu", "orders.eu", 1.0), all.clone()]).unwrap();
    assert_eq!(&*topic_of(&topics, "_INBOX.1").name, "orders");
    let terms = ["_INBOX.1", "_INBOX.2"].map(|inbox| topic_of(&topics, inbox).term);
    for next in [&[all.clone()][..], &[orders, all]] {
        topics.apply(next).unwrap();
        assert_eq!(&*topic_of(&topics, "_INBOX.1").name, "all");
        assert!(terms.iter().all(|&term| table(&topics).end_of(term).is_some()));
    }
}

#[test]
fn the_brokers_own_subjects_are_unreserved() {
    let (topics, _) = start(&[reserve("all", ">", 1.0)]);
    table(&topics).replies.expect(b"$TEMPO.topic.add", topic_of(&topics, "x").id, 0);
    assert_eq!(topic_of(&topics, "$TEMPO.topic.add").id, TopicId::UNRESERVED);
}

#[test]
fn topics_can_come_and_go_for_ever_and_only_their_figures_stay() {
    const CYCLES: u64 = 70_000;
    let (topics, _) = start(&[]);
    let mut queues = Vec::new();
    for _ in 0..CYCLES {
        topics.apply(&[reserve("a", "a", 98.0)]).unwrap();
        let topic = topic_of(&topics, "a");
        receive(&topic, 1, false, 0);
        queues.push(Arc::downgrade(&topic.queue));
        topics.apply(&[]).unwrap();
    }
    assert_eq!(topics.stats(0).1.received, CYCLES);
    // A thread that is preempted while it is pinned puts the freeing off.
    let began = Instant::now();
    while queues.iter().any(|queue| queue.strong_count() > 0) {
        assert!(began.elapsed() < Duration::from_secs(30), "a topic has not been freed");
        topics.apply(&[]).unwrap();
    }
    let registry = topics.registry.lock();
    assert!(registry.retiring.is_empty() && registry.table().topics.len() == 1);
}

#[test]
fn a_removed_topic_keeps_its_rules_until_its_queue_is_empty() {
    let (topics, _) = start(&[Reservation { when_slow: WhenSlow::Wait, ..reserve("a", "a", 1.0) }]);
    let topic = topic_of(&topics, "a");
    let queued = topic.queue.lease(100);
    (0..3).for_each(|_| topics.apply(&[]).unwrap());
    assert_eq!(table(&topics)[topic.id].when_slow, WhenSlow::Wait);
    assert_eq!(topics.stats(0).1.queued_bytes, 100);
    drop(queued);
    topics.apply(&[]).unwrap();
    assert_eq!(table(&topics)[topic.id].id, TopicId::REMOVED);
}

#[test]
fn a_topic_that_keeps_its_rate_conforms_whatever_time_it_takes() {
    let rated = Reservation { rate: Some(1000.0), ..reserve("rated", "rated", 1.0) };
    let (topics, scheduler) = start(&[rated, reserve("plain", "plain", 1.0)]);
    let [rated, plain] = ["rated", "plain"].map(|name| topic_of(&topics, name));
    let conforming = |now| {
        let verdicts = [&rated, &plain].map(|topic| topic.is_inside_reservation(now));
        assert!(topics.stats(now).0[1..].iter().map(|topic| topic.usage.conforming).eq(verdicts));
        verdicts
    };
    for topic in [&rated, &plain] {
        scheduler.charge(&topic.scheduled, SECOND / 10, SECOND);
        receive(topic, 100, false, SECOND);
        receive(topic, 10_000, true, SECOND);
    }
    assert_eq!(conforming(SECOND), [true, false]);
    receive(&rated, 100, false, SECOND);
    assert_eq!(conforming(SECOND), [false, false]);

    // Over its rate, it may still be inside its share.
    receive(&rated, 10_000, false, 2 * SECOND);
    assert_eq!(conforming(2 * SECOND), [true, true]);
}
