//! The subjects under `$TEMPO.`, on which clients talk to the broker itself.

mod herald;
mod mailbox;

pub(crate) use herald::{Herald, Outgoing, OwnMessage};
pub(crate) use mailbox::{Mailbox, Request};

use crate::connection::Connection;
use crate::subject;

const PREFIX: &[u8; 7] = b"$TEMPO.";
const REQUESTS: &[u8] = b"$TEMPO.topic.*";
pub(crate) const RESTART: &[u8] = b"$TEMPO.restart";
/// The requests that change nothing.
const QUESTIONS: [&[u8]; 2] = [b"$TEMPO.topic.list", b"$TEMPO.topic.check"];

/// The answer to a request that is [forbidden](Access::Forbidden).
pub(crate) const FORBIDDEN: &str = r#"{"admitted":false,"error":"forbidden","reason":"only an administrator may change the topics or restart the broker"}"#;

/// What becomes of a message on one of these subjects.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// It goes to the subscribers, like any other.
    Publish,
    /// It goes to the mailbox, and to nobody else.
    Request,
    /// It is a request that only an administrator may make.
    Forbidden,
    /// It reaches nobody.
    Denied,
}

#[inline]
pub(crate) fn owns(subject: &[u8]) -> bool {
    subject.first_chunk() == Some(PREFIX)
}

/// What `publisher` may do with a `subject` that the broker [owns].
pub(crate) fn access(publisher: &Connection, subject: &[u8]) -> Access {
    if publisher.is_the_broker() {
        Access::Publish
    } else if !subject::matches(REQUESTS, subject) && subject != RESTART {
        Access::Denied
    } else if publisher.is_admin() || QUESTIONS.contains(&subject) {
        Access::Request
    } else {
        Access::Forbidden
    }
}

/// Whether a subscription to `pattern` gets what it matches of the broker's subjects.
pub(crate) fn may_hear(subscriber: &Connection, pattern: &[u8]) -> bool {
    subscriber.is_admin() || !subject::has_wildcards(pattern)
}

/// A subscription that could never hear anything is refused.
pub(crate) fn may_subscribe(subscriber: &Connection, pattern: &[u8]) -> bool {
    !owns(pattern) || may_hear(subscriber, pattern)
}

/// With a `reply` subject of the broker's, anybody could have an administrator's service make a
/// request for them.
#[inline]
pub(crate) fn may_ask_for_replies(publisher: &Connection, reply: &[u8]) -> bool {
    !owns(reply) || publisher.is_admin()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Budget;

    #[test]
    fn without_logins_only_loopback_clients_are_administrators() {
        for (peer, is_admin) in [
            ("127.0.0.1:1", true),
            ("[::1]:1", true),
            ("[::ffff:127.0.0.1]:1", true),
            ("192.0.2.1:1", false),
            ("[::ffff:192.0.2.1]:1", false),
        ] {
            let client = Connection::new(1, 0, peer.parse().unwrap(), None, &Budget::new(0), 0);
            assert_eq!(access(&client, b"$TEMPO.topic.add") == Access::Request, is_admin, "{peer}");
            assert_eq!(access(&client, b"$TEMPO.topic.list"), Access::Request);
            assert_eq!(may_hear(&client, b">"), is_admin, "{peer}");
        }
    }
}
