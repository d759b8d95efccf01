//! A reply travels in its request's topic.

use tempo_broker::Config;

use crate::fixture::{Fixture, config};
use crate::traffic::{PER_MIB, payload};

const REQUESTS: u64 = 200;

fn orders() -> Config {
    config(&[("orders", 20.0), ("other", 20.0)])
}

/// Has requests answered, by the responder and by a third connection in turn. Returns how many
/// messages unreserved traffic, `orders` and `other` received.
fn received_by_topic(config: Config, subject: &str, inbox: &str) -> Vec<u64> {
    let fixture = Fixture::start(config);
    let mut requester = fixture.subscriber(&format!("{inbox}.*"));
    let mut responders = [fixture.subscriber(subject), fixture.client()];
    for number in 0..REQUESTS {
        requester.publish_with(subject, Some(&format!("{inbox}.{number}")), &[], &[]);
        requester.send();
        let reply = responders[0].message().reply.unwrap();
        let responder = &mut responders[number as usize % 2];
        responder.publish(&reply, &payload(number, 8));
        responder.send();
        assert_eq!(requester.message().number(), number);
    }
    let stats = fixture.audit_lossless(responders.into_iter().chain([requester]));
    stats.topics.iter().map(|topic| topic.received).collect()
}

#[test]
fn replies_count_in_the_topic_of_their_request() {
    for inbox in ["_INBOX.me", "custom"] {
        assert_eq!(received_by_topic(orders(), "orders.new", inbox), [0, 2 * REQUESTS, 0]);
    }
}

#[test]
fn replies_to_unreserved_requests_are_unreserved() {
    assert_eq!(received_by_topic(orders(), "help", "_INBOX.me"), [2 * REQUESTS, 0, 0]);
}

#[test]
fn a_topic_can_leave_its_replies_out() {
    let mut config = orders();
    config.topics[0].replies = false;
    assert_eq!(received_by_topic(config, "orders.new", "_INBOX.me"), [REQUESTS, REQUESTS, 0]);
}

#[test]
fn a_request_cannot_move_the_subjects_of_another_topic() {
    assert_eq!(received_by_topic(orders(), "orders.new", "other"), [0, REQUESTS, REQUESTS]);
}

#[test]
fn a_reply_overtakes_the_unreserved_backlog_of_its_requester() {
    let fixture = Fixture::start(orders());
    let (mut requester, mut responder) =
        (fixture.subscriber("bulk"), fixture.subscriber("orders.*"));
    requester.subscribe("_INBOX.me 2");
    let backlog = 16 * PER_MIB;
    responder.publish_bulk("bulk", backlog);
    responder.flush();

    requester.publish_with("orders.new", Some("_INBOX.me"), &[], &[]);
    requester.send();
    let inbox = responder.message().reply.unwrap();
    responder.publish(&inbox, &[]);
    responder.flush();
    let place = requester.flush().iter().position(|message| message.subject == inbox).unwrap();
    assert!((place as u64) < backlog / 4, "it came after {place} others");
    fixture.audit_lossless([requester, responder]);
}
