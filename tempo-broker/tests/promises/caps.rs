//! A topic's cap slows it down, and loses nothing. Only "no faster than" is asserted.

use std::thread;
use std::time::{Duration, Instant};

use tempo_broker::{Config, TopicConfig};

use crate::fixture::{Fixture, config};
use crate::traffic::{numbers, payload};

fn capped(rate_limit: Option<f64>, bandwidth_limit: Option<u64>) -> Config {
    let mut config = config(&[("a", 20.0)]);
    config.topics[0] = TopicConfig { rate_limit, bandwidth_limit, ..config.topics[0].clone() };
    config
}

#[test]
fn publishers_together_go_no_faster_than_either_cap() {
    for config in [capped(Some(10_000.0), None), capped(None, Some(10_000_000))] {
        let fixture = Fixture::start(config);
        let [mut first, mut second] = ["a.0", "a.1"].map(|subject| fixture.subscriber(subject));
        let mut publishers = [fixture.client(), fixture.client()];
        let began = Instant::now();
        thread::scope(|scope| {
            for (publisher, subject) in publishers.iter_mut().zip(["a.0", "a.1"]) {
                scope.spawn(move || {
                    (0..2_000).for_each(|n| publisher.publish(subject, &payload(n, 1_000)));
                    publisher.flush();
                });
            }
        });
        assert!(began.elapsed() > Duration::from_millis(370), "{:?}", began.elapsed());
        for subscriber in [&mut first, &mut second] {
            assert_eq!(numbers(&subscriber.flush()), Vec::from_iter(0..2_000));
        }
        fixture.audit_lossless(publishers.into_iter().chain([first, second]));
    }
}

#[test]
fn a_cap_holds_up_no_other_topic_and_ends_with_its_own() {
    let fixture = Fixture::start(config(&[]));
    fixture.add_topic(capped(Some(0.001), None).topics.remove(0));
    let (mut publisher, mut subscriber) = (fixture.client(), fixture.subscriber("*.x"));
    (0..10).for_each(|number| publisher.publish("a.x", &payload(number, 16)));
    publisher.publish("b.x", &payload(99, 16));
    publisher.send();
    let mut first_two = [(); 2].map(|()| subscriber.message().number());
    first_two.sort();
    assert_eq!(first_two, [0, 99]);

    fixture.remove_topic("a");
    publisher.flush();
    assert_eq!(numbers(&subscriber.flush()), Vec::from_iter(1..10));
    fixture.audit_lossless([publisher, subscriber]);
}

#[test]
fn a_raised_cap_frees_a_publisher_that_waits_under_the_old_one() {
    let config = capped(Some(0.001), None);
    let fixture = Fixture::start(config.clone());
    let (mut publisher, mut subscriber) = (fixture.client(), fixture.subscriber("a.x"));
    (0..10).for_each(|number| publisher.publish("a.x", &payload(number, 16)));
    publisher.send();
    assert_eq!(subscriber.message().number(), 0);

    fixture.reload(&Config { topics: capped(Some(10_000.0), None).topics, ..config });
    publisher.flush();
    assert_eq!(numbers(&subscriber.flush()), Vec::from_iter(1..10));
    fixture.audit_lossless([publisher, subscriber]);
}

#[test]
fn a_shutdown_delivers_what_a_cap_was_holding_back() {
    let fixture = Fixture::start(capped(Some(0.001), None));
    let (mut publisher, mut subscriber) = (fixture.client(), fixture.subscriber("a.x"));
    (0..10).for_each(|number| publisher.publish("a.x", &payload(number, 16)));
    publisher.send();
    fixture.wait_until(|stats| stats.topic("a").unwrap().received == 10);
    fixture.shut_down(|_| assert_eq!(numbers(&subscriber.until_closed()), Vec::from_iter(0..10)));
}

#[test]
fn a_cap_below_the_topics_own_rate_is_a_mistake() {
    let topic = "[[topic]]\nname = 'a'\nsubjects = ['a']\nrate = 1000\nsize = 968\n";
    let flaw = |cap| Config::from_toml(&format!("{topic}{cap}")).err().map(|e| e.to_string());
    assert_eq!(flaw("rate_limit = 1000\nbandwidth_limit = '1MB/s'"), None);
    assert!(flaw("rate_limit = 999").unwrap().contains("line 6"));
    assert!(flaw("bandwidth_limit = '900kB/s'").unwrap().contains("needs 1000000"));
    assert!(flaw("rate_limit = 0").unwrap().contains("rate_limit is 0"));
}
