//! The whole grammar: every verb in any spelling, partial frames, and every way to get one wrong.

use serde_json::{Map, Value};

use super::frame::{CRLF, FrameLimits, Op, Parsed, Publish};
use super::violation::Violation;

/// nats-server takes a longer number for garbage, whatever its value.
const MAX_DIGITS: usize = 9;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Pub,
    Hpub,
    Sub,
    Unsub,
    Ping,
    Pong,
    Connect,
    Info,
    Ok,
    Err,
}

/// A space stands for either blank. Verbs without one may run straight into what follows.
const SPELLINGS: [(&[u8], Verb); 10] = [
    (b"PUB ", Verb::Pub),
    (b"HPUB ", Verb::Hpub),
    (b"SUB ", Verb::Sub),
    (b"UNSUB ", Verb::Unsub),
    (b"PING", Verb::Ping),
    (b"PONG", Verb::Pong),
    (b"CONNECT", Verb::Connect),
    (b"INFO", Verb::Info),
    (b"+OK", Verb::Ok),
    (b"-ERR ", Verb::Err),
];

struct ControlLine<'a> {
    verb: Verb,
    arguments: &'a [u8],
    /// From the verb to the line end, inclusive.
    whole: &'a [u8],
}

/// [`parse`](super::parse) without its shortcut.
#[inline(never)]
pub(super) fn any_frame<'a>(
    input: &'a [u8],
    limits: &FrameLimits,
) -> Result<Parsed<'a>, Violation> {
    let Some(line) = control_line(input, limits.max_control_line)? else {
        return Ok(Parsed::Incomplete { frame_len: None });
    };
    let len = line.whole.len();
    let op = match line.verb {
        Verb::Pub | Verb::Hpub => return publish(&line, &input[len..], limits.max_payload),
        Verb::Sub => subscribe(line.arguments).ok_or(Violation::MalformedSub)?,
        Verb::Unsub => unsubscribe(line.arguments).ok_or(Violation::MalformedUnsub)?,
        Verb::Ping => Op::Ping,
        Verb::Pong => Op::Pong,
        Verb::Connect => Op::Connect(line.arguments),
        Verb::Info => {
            json_object(line.arguments).map(|_| Op::Ignored).ok_or(Violation::MalformedInfo)?
        }
        Verb::Ok => Op::Ignored,
        Verb::Err => return Err(Violation::ClientReportedError),
    };
    Ok(Parsed::Frame { op, len })
}

/// The first line of `input`, or `None` if more bytes are needed.
fn control_line(input: &[u8], limit: usize) -> Result<Option<ControlLine<'_>>, Violation> {
    let (spelling, verb) = SPELLINGS
        .into_iter()
        .find(|(spelling, _)| agrees_so_far(input, spelling))
        .ok_or(Violation::UnknownOperation)?;
    let Some(rest) = input.get(spelling.len()..) else {
        return Ok(None);
    };
    let blanks = rest.iter().take_while(|&&byte| is_blank(byte)).count();
    let rest = &rest[blanks..];
    let newline = memchr::memchr(b'\n', rest);
    let arguments = &rest[..newline.unwrap_or(rest.len())];
    let arguments = arguments.strip_suffix(b"\r").unwrap_or(arguments);
    // nats-server discards the blanks as they come. Here they wait in a buffer, so they need a limit.
    if arguments.len().max(blanks) > limit {
        return Err(Violation::ControlLineTooLong { limit });
    }
    Ok(newline.map(|newline| ControlLine {
        verb,
        arguments,
        whole: &input[..=spelling.len() + blanks + newline],
    }))
}

fn agrees_so_far(input: &[u8], spelling: &[u8]) -> bool {
    input.iter().zip(spelling).all(|(&byte, &expected)| match expected {
        b' ' => is_blank(byte),
        _ => byte.to_ascii_uppercase() == expected,
    })
}

/// The message that `line` announces and that `rest` begins with.
fn publish<'a>(
    line: &ControlLine<'a>,
    rest: &'a [u8],
    limit: usize,
) -> Result<Parsed<'a>, Violation> {
    let (mut publish, size) = announcement(line).ok_or(Violation::MalformedPub)?;
    if size > limit {
        return Err(Violation::PayloadTooLarge { size, limit });
    }
    let body_len = size + CRLF.len();
    publish.body = &rest[..body_len.min(rest.len())];
    if !CRLF.starts_with(publish.body.get(size..).unwrap_or_default()) {
        return Err(Violation::UnterminatedPayload { size });
    }
    if publish.body.len() < body_len {
        let frame_len = Some(line.whole.len() + body_len);
        return Ok(Parsed::Incomplete { frame_len });
    }
    Ok(publish.into())
}

/// A publish that still lacks its body, and the size announced for that.
fn announcement<'a>(line: &ControlLine<'a>) -> Option<(Publish<'a>, usize)> {
    let mut fields = fields(line.arguments, is_blank);
    let subject = fields.next()?;
    let size = number(fields.next_back()?)?;
    let header_len = match line.verb {
        Verb::Hpub => Some(number(fields.next_back()?).filter(|&len| len <= size)?),
        _ => None,
    };
    let reply = at_most_one(fields)?;
    Some((Publish { line: line.whole, subject, reply, header_len, body: &[] }, size))
}

fn subscribe(arguments: &[u8]) -> Option<Op<'_>> {
    let mut fields = fields(arguments, is_blank_or_return);
    let subject = fields.next()?;
    let sid = fields.next_back()?;
    let queue = at_most_one(fields)?;
    Some(Op::Subscribe { subject, queue, sid })
}

fn unsubscribe(arguments: &[u8]) -> Option<Op<'_>> {
    let mut fields = fields(arguments, is_blank_or_return);
    let sid = fields.next()?;
    // An unreadable maximum is no error to nats-server: like zero, it means "now".
    let max = at_most_one(fields)?.and_then(number).filter(|&max| max > 0);
    Some(Op::Unsubscribe { sid, max: max.map(|max| max as u64) })
}

/// The members of a JSON object. Like Go's decoder, this forgives bad UTF-8 and takes `null` for `{}`.
pub(super) fn json_object(json: &[u8]) -> Option<Map<String, Value>> {
    serde_json::from_str(&String::from_utf8_lossy(json)).map(Option::unwrap_or_default).ok()
}

fn fields(
    arguments: &[u8],
    separates: impl Fn(u8) -> bool,
) -> impl DoubleEndedIterator<Item = &[u8]> {
    arguments.split(move |&byte| separates(byte)).filter(|field| !field.is_empty())
}

/// The optional field that is left, or `None` if there are too many.
fn at_most_one<T>(mut fields: impl Iterator<Item = T>) -> Option<Option<T>> {
    let field = fields.next();
    fields.next().is_none().then_some(field)
}

fn number(field: &[u8]) -> Option<usize> {
    let valid = field.len() <= MAX_DIGITS && field.iter().all(u8::is_ascii_digit);
    valid.then(|| field.iter().fold(0, |value, digit| value * 10 + usize::from(digit - b'0')))
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// In `SUB` and `UNSUB`, but not in `PUB`, nats-server also splits fields at a stray CR.
fn is_blank_or_return(byte: u8) -> bool {
    is_blank(byte) || byte == b'\r'
}
