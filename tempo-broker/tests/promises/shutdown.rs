//! A shutdown delivers what was accepted, ends by its deadline, and leaves nothing behind.

use std::thread;
use std::time::{Duration, Instant};

use tempo_broker::{Cause, Config};

use crate::client::Batch;
use crate::fixture::{Fixture, MIB, PATIENCE, config, sum};
use crate::too_slow::starving;
use crate::traffic::{Flood, PER_MIB, bulk, chatter, numbers};

fn with_deadline(deadline: Duration) -> Config {
    let mut config = config(&[("a", 30.0), ("b", 1.0)]);
    config.limits.shutdown_deadline = deadline;
    config
}

fn wait_for(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "waited in vain");
        thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn backlogs_are_delivered() {
    let fixture = Fixture::start(with_deadline(PATIENCE));
    let (mut publisher, mut subscriber) = (fixture.client(), fixture.subscriber("*.x"));
    let (subjects, each) = (["a.x", "b.x", "x.x"], 5 * PER_MIB);
    subjects.iter().for_each(|subject| publisher.publish_bulk(subject, each));
    fixture.wait_until(|stats| sum(stats, |topic| topic.received) == 3 * each);
    fixture.shut_down(|_| {
        let got = subscriber.until_closed();
        for subject in subjects {
            let of_subject: Vec<_> = got.iter().filter(|m| m.subject == subject).cloned().collect();
            assert_eq!(numbers(&of_subject), Vec::from_iter(0..each));
        }
        assert_eq!(publisher.frame(), None);
    });
}

#[test]
fn a_publisher_that_never_pauses_does_not_hold_it_up() {
    let fixture = Fixture::start(with_deadline(PATIENCE));
    let mut subscriber = fixture.subscriber("*.x");
    let _floods = ["a.x", "x.x"].map(|subject| Flood::start(&fixture, 1, bulk(subject)));
    fixture.wait_until(|stats| stats.topics[..2].iter().all(|topic| topic.received > 0));
    let stats = fixture.shut_down(|_| drop(subscriber.until_closed()));
    assert_eq!(sum(&stats, |topic| topic.delivered), sum(&stats, |topic| topic.received));
}

#[test]
fn a_stuck_subscriber_is_given_up_at_the_deadline() {
    let fixture = Fixture::start(with_deadline(Duration::from_millis(300)));
    let (mut publisher, mut stuck) = (fixture.client(), fixture.subscriber("a.x"));
    publisher.publish_bulk("a.x", 8 * PER_MIB);
    publisher.flush();
    let stats = fixture.shut_down(|shutdown| {
        wait_for(|| shutdown.is_finished());
        stuck.until_closed();
    });
    assert!(stats.topics[1].dropped[&Cause::Shutdown] >= 4 * PER_MIB);
}

#[test]
fn what_is_still_queued_at_the_deadline_is_counted() {
    let mut config = starving();
    config.limits.shutdown_deadline = Duration::from_millis(1);
    let fixture = Fixture::start(config);
    let _busy = Flood::start(&fixture, 4, chatter("busy"));
    // The trickle has these connections read in unreserved time, so the rest is queued.
    let mut batch = Batch::default();
    for n in 0..8000 {
        batch.add(
            if n % 100 == 0 { "trickle" } else { ["starved.a", "starved.b"][n % 2] },
            None,
            &[],
            &[],
        );
    }
    let _starved = Flood::start(&fixture, 64, batch);
    fixture.wait_until(|stats| stats.buffered_bytes > MIB);
    let stats = fixture.shut_down(|_| {});
    assert_eq!(
        sum(&stats, |topic| topic.unmatched + topic.shed),
        sum(&stats, |topic| topic.received)
    );
}

#[test]
#[cfg(target_os = "linux")]
fn no_thread_or_descriptor_is_left() {
    use std::fs;

    let entries = |directory| fs::read_dir(directory).unwrap().flatten();
    let descriptors = || entries("/proc/self/fd").count();
    let workers = || {
        let names = entries("/proc/self/task").flat_map(|t| fs::read(t.path().join("comm")));
        names.filter(|name| name.starts_with(b"tempo-worker")).count()
    };
    let alone = crate::fixture::alone();
    let before = descriptors();
    let fixture = Fixture::start_alone(with_deadline(Duration::from_millis(100)), &alone);
    wait_for(|| workers() == 3);
    let [mut publisher, mut half, idle] = [(); 3].map(|()| fixture.client());
    let stuck = fixture.subscriber("*.x");
    half.send_half("x.x", 100_000);
    ["a.x", "b.x"].iter().for_each(|subject| publisher.publish_bulk(subject, 2 * PER_MIB));
    publisher.flush();
    fixture.shut_down(|shutdown| {
        wait_for(|| shutdown.is_finished());
        [publisher, half, idle, stuck].into_iter().for_each(|client| client.leave());
    });
    // A test that has just ended may have been closing its own.
    assert!(descriptors() <= before);
    wait_for(|| workers() == 0);
}
