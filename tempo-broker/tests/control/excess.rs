//! Requests that are too large do not fill the memory.

use crate::*;

#[test]
fn a_refusal_does_not_repeat_a_huge_request() {
    let broker = Broker::start(uncalibrated()).unwrap();
    let (events, huge) = (broker.events(), "é\u{7f}".repeat(100_000));
    for topic in [TopicConfig::new(&huge, ["a"], 1.0), TopicConfig::new("a", [huge + "."], 1.0)] {
        let reason = broker.add_topic(topic).reason;
        let event = events.try_recv().unwrap().to_string();
        assert!(reason.len() < 8000 && event.len() < 8000, "{} bytes", event.len());
    }
}

#[test]
fn added_topics_cannot_take_memory_or_time_without_bound() {
    let broker = Broker::start(uncalibrated()).unwrap();
    let named = |bytes| TopicConfig::new("n".repeat(bytes), ["named"], 1.0);
    assert_refused(&broker, named(257), "256 bytes");
    assert_added(&broker, named(256));

    let deep = |name| {
        TopicConfig::new(name, (0..2000).map(|n| format!("{name}.{n}{}", ".a".repeat(62))), 1.0)
    };
    assert_added(&broker, deep("deep"));
    assert_refused(&broker, deep("deeper"), "tokens");
    assert!(broker.remove_topic("deep").removed);

    let long = |name: &str| TopicConfig::new(name, [name.repeat(5 << 20)], 1.0);
    assert_added(&broker, long("l"));
    assert_refused(&broker, long("m"), "bytes");

    let wild = |n: usize| (0..9).map(|bit| [".a", ".*"][n >> bit & 1]).collect::<String>();
    let patterns = (0..300).map(|n| format!("wild{}", wild(n)));
    assert_refused(&broker, TopicConfig::new("wild", patterns, 1.0), "wildcards");
}
