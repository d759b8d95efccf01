//! The subjects under `$TEMPO.`, on which clients talk to the broker itself.

mod herald;
mod mailbox;

pub(crate) use herald::{Herald, Outgoing};
pub(crate) use mailbox::{Mailbox, Request};

use crate::connection::Connection;

const PREFIX: &[u8; 7] = b"$TEMPO.";
const REQUESTS: &[u8] = b"$TEMPO.topic.*";

/// What becomes of a message on one of these subjects.
pub(crate) enum Access {
    /// It goes to the subscribers, like any other.
    Publish,
    /// It goes to the mailbox, and to nobody else.
    Request,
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
    } else if crate::subject::matches(REQUESTS, subject) {
        Access::Request
    } else {
        Access::Denied
    }
}
