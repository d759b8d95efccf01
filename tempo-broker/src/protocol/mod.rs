//! The NATS client protocol, as functions from bytes to values and back.
//!
//! The reference is what nats-server 2.15 does on the wire, oddities included. The few places where
//! Tempo departs from it are listed in `docs/nats-compatibility.md`.

mod canonical;
mod connect;
mod frame;
mod info;
mod message;
mod parser;
pub mod reply;
mod violation;

pub(crate) use canonical::publish as usual_publish;
pub use connect::{Connect, Credentials, Options};
pub use frame::{FrameLimits, Op, Parsed, Publish};
pub use info::{Challenge, Info};
pub(crate) use info::{NATS_VERSION, Security};
pub(crate) use message::whole_messages;
pub use violation::Violation;

/// Looks at the frame at the start of `input`.
///
/// Nothing is remembered between calls: after [`Parsed::Incomplete`], call again with more bytes.
/// Where the input was cut never changes the outcome, and a violation is reported as soon as the
/// bytes at hand prove it.
///
/// ```
/// use tempo_broker::protocol::{FrameLimits, Op, Parsed, parse};
///
/// let limits = FrameLimits { max_payload: 1024, max_control_line: 256 };
/// let input = b"PUB greetings 5\r\nhello\r\nPING\r\n";
///
/// assert_eq!(parse(&input[..20], &limits), Ok(Parsed::Incomplete { frame_len: Some(24) }));
/// assert_eq!(parse(&input[24..], &limits), Ok(Parsed::Frame { op: Op::Ping, len: 6 }));
/// ```
///
/// # Errors
///
/// The reason to close the connection that sent `input`.
#[inline(always)]
pub fn parse<'a>(input: &'a [u8], limits: &FrameLimits) -> Result<Parsed<'a>, Violation> {
    match canonical::publish(input, limits) {
        Some(publish) => Ok(publish.into()),
        None => parser::any_frame(input, limits),
    }
}

#[cfg(test)]
mod tests;
