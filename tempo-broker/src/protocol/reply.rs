//! The broker's fixed lines.
//!
//! Every `-ERR` text is nats-server's, to the letter: the Go client closes for good, without
//! reconnecting, on one that it does not know.

/// Acknowledges an operation of a verbose client.
pub const OK: &[u8] = b"+OK\r\n";
/// Asks whether the client is still there.
pub const PING: &[u8] = b"PING\r\n";
/// Answers the client's `PING`.
pub const PONG: &[u8] = b"PONG\r\n";

/// Refuses a `SUB` whose pattern is not valid. The connection stays open.
pub const INVALID_SUBJECT: &[u8] = b"-ERR 'Invalid Subject'\r\n";
/// Tells a pedantic client that it published to a wildcard or an empty token. The connection stays
/// open, and the message is still acknowledged and routed.
pub const INVALID_PUBLISH_SUBJECT: &[u8] = b"-ERR 'Invalid Publish Subject'\r\n";
/// Refuses a `SUB` beyond the connection's limit. The connection stays open.
pub const MAX_SUBSCRIPTIONS: &[u8] = b"-ERR 'maximum subscriptions exceeded'\r\n";
/// Follows `INFO` on a connection beyond the limit, which is then closed.
pub const MAX_CONNECTIONS: &[u8] = b"-ERR 'maximum connections exceeded'\r\n";
/// Closes a connection that has left too many `PING`s unanswered.
pub const STALE_CONNECTION: &[u8] = b"-ERR 'Stale Connection'\r\n";
/// Closes a connection that did not begin TLS where that is required.
pub const TLS_REQUIRED: &[u8] = b"-ERR 'Secure Connection - TLS Required'\r\n";

pub(super) const UNKNOWN_OPERATION: &[u8] = b"-ERR 'Unknown Protocol Operation'\r\n";
pub(super) const MAX_CONTROL_LINE: &[u8] = b"-ERR 'maximum control line exceeded'\r\n";
pub(super) const MAX_PAYLOAD: &[u8] = b"-ERR 'Maximum Payload Violation'\r\n";
pub(super) const INVALID_CLIENT_PROTOCOL: &[u8] = b"-ERR 'invalid client protocol'\r\n";
pub(super) const NO_RESPONDERS_NEEDS_HEADERS: &[u8] =
    b"-ERR 'no responders requires headers support'\r\n";
pub(super) const AUTHORIZATION_VIOLATION: &[u8] = b"-ERR 'Authorization Violation'\r\n";
pub(super) const AUTHENTICATION_TIMEOUT: &[u8] = b"-ERR 'Authentication Timeout'\r\n";

/// Refuses a message that its publisher may not send. The connection stays open.
pub fn publish_denied(subject: &[u8]) -> String {
    format!("-ERR 'Permissions Violation for Publish to {}'\r\n", quoted(subject))
}

/// Refuses a `SUB` that its client may not make. The connection stays open.
pub fn subscription_denied(pattern: &[u8], queue: Option<&[u8]>) -> String {
    format!("-ERR 'Permissions Violation for Subscription to {}'\r\n", interest(pattern, queue))
}

/// Ends a subscription that a reload has forbidden. The connection stays open.
pub fn subscription_withdrawn(pattern: &[u8], queue: Option<&[u8]>, sid: &[u8]) -> String {
    let (interest, sid) = (interest(pattern, queue), quoted(sid));
    format!("-ERR 'Permissions Violation for Subscription to {interest} (sid {sid})'\r\n")
}

fn interest(pattern: &[u8], queue: Option<&[u8]>) -> String {
    let queue = queue.map(|name| format!(" using queue {}", quoted(name)));
    quoted(pattern) + &queue.unwrap_or_default()
}

/// Like Go's `%q`, so that whatever a subject holds stays one line of text.
fn quoted(name: &[u8]) -> String {
    let mut text = String::from('"');
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' => text.extend(['\\', character]),
                _ if character.is_control() => text += &format!("\\x{:02x}", u32::from(character)),
                _ => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text + "\""
}

/// The body of the message that says that a request to `subject` reached nobody: headers, no
/// payload, and the closing CRLF. Both sizes in its `HMSG` line are two less than its length.
pub fn no_responders_body(subject: &[u8]) -> Vec<u8> {
    [b"NATS/1.0 503\r\nNats-Subject: ", subject, b"\r\n\r\n\r\n"].concat()
}
