//! The reasons to close a connection over what it sent.

use super::reply;

/// Input after which a connection is closed. `Display` names the cause, for the log, and never
/// repeats the client's own text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    /// A frame starts with something that is no verb.
    #[error("unknown protocol operation")]
    UnknownOperation,
    /// A control line is longer than the limit, whether or not it has ended.
    #[error("control line longer than max_control_line ({limit} bytes)")]
    ControlLineTooLong {
        /// The most that is allowed, in bytes.
        limit: usize,
    },
    /// A publish announces more bytes than the limit.
    #[error("message of {size} bytes is larger than max_payload ({limit} bytes)")]
    PayloadTooLarge {
        /// The announced size in bytes.
        size: usize,
        /// The most that is allowed, in bytes.
        limit: usize,
    },
    /// No CRLF follows a payload of the announced size.
    #[error("no CRLF after the {size} bytes that the message announced")]
    UnterminatedPayload {
        /// The announced size in bytes.
        size: usize,
    },
    /// A `PUB` or `HPUB` has too few or too many fields, or impossible sizes.
    #[error("expected `PUB subject [reply] size` or `HPUB subject [reply] header_size total_size`")]
    MalformedPub,
    /// A `SUB` has too few or too many fields.
    #[error("expected `SUB subject [queue] sid`")]
    MalformedSub,
    /// An `UNSUB` has too few or too many fields.
    #[error("expected `UNSUB sid [max]`")]
    MalformedUnsub,
    /// An `INFO` carries no JSON object.
    #[error("expected a JSON object after INFO")]
    MalformedInfo,
    /// A `CONNECT` carries no JSON object.
    #[error("expected a JSON object after CONNECT")]
    MalformedConnect,
    /// A known field of `CONNECT` holds the wrong kind of value.
    #[error("CONNECT's `{field}` has the wrong type")]
    MistypedOption {
        /// The field's name.
        field: &'static str,
    },
    /// `CONNECT` asks for a protocol version other than 0 and 1.
    #[error("CONNECT asks for protocol {0}, but only 0 and 1 exist")]
    UnknownProtocolVersion(i64),
    /// `CONNECT` asks for no-responders notices, which are headers, without declaring headers.
    #[error("CONNECT sets no_responders without headers")]
    NoRespondersWithoutHeaders,
    /// `CONNECT` names an account or asks for a new one.
    #[error("CONNECT asks for an account, and there are none")]
    AccountRequested,
    /// A client that must log in began with something other than `CONNECT`.
    #[error("expected a CONNECT that logs in")]
    NotLoggedIn,
    /// `CONNECT` has no credentials, or those of no user.
    #[error("wrong or missing credentials")]
    WrongCredentials,
    /// A client that has logged in sent another `CONNECT`.
    #[error("a second login on one connection")]
    SecondLogin,
    /// A client did not log in, or its credentials were not checked, in the time allowed.
    #[error("not logged in within login_timeout")]
    LoginTimedOut,
    /// There is no room for credentials to wait for their check.
    #[error("too many logins are waiting to be checked")]
    TooManyLogins,
    /// An `HPUB` comes from a client that did not declare headers.
    #[error("HPUB from a client whose CONNECT did not set headers")]
    HeadersNotDeclared,
    /// The client sent `-ERR`.
    #[error("the client sent -ERR")]
    ClientReportedError,
}

impl Violation {
    /// Whether it is a login that failed.
    pub fn is_of_login(&self) -> bool {
        use Violation::*;
        matches!(self, NotLoggedIn | WrongCredentials | SecondLogin | LoginTimedOut | TooManyLogins)
    }

    /// The whole `-ERR` line to send before closing, or `None` where nats-server says nothing.
    pub fn reply(&self) -> Option<&'static [u8]> {
        match self {
            Self::UnknownOperation | Self::UnterminatedPayload { .. } => {
                Some(reply::UNKNOWN_OPERATION)
            }
            Self::ControlLineTooLong { .. } => Some(reply::MAX_CONTROL_LINE),
            Self::PayloadTooLarge { .. } => Some(reply::MAX_PAYLOAD),
            Self::UnknownProtocolVersion(_) => Some(reply::INVALID_CLIENT_PROTOCOL),
            Self::NoRespondersWithoutHeaders => Some(reply::NO_RESPONDERS_NEEDS_HEADERS),
            Self::AccountRequested
            | Self::NotLoggedIn
            | Self::WrongCredentials
            | Self::SecondLogin => Some(reply::AUTHORIZATION_VIOLATION),
            // Clients try again after this one, and give up after the other.
            Self::LoginTimedOut | Self::TooManyLogins => Some(reply::AUTHENTICATION_TIMEOUT),
            Self::MalformedPub
            | Self::MalformedSub
            | Self::MalformedUnsub
            | Self::MalformedInfo
            | Self::MalformedConnect
            | Self::MistypedOption { .. }
            | Self::HeadersNotDeclared
            | Self::ClientReportedError => None,
        }
    }
}
