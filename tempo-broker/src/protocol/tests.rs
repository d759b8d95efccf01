//! Every frame here is parsed cut at every byte, with and without more input behind it.

use super::*;

const LIMITS: FrameLimits = FrameLimits { max_payload: 20, max_control_line: 40 };

/// Enough further input for the shortcut's eight-byte loads.
const NEXT_FRAMES: &str = "PING\r\nPING\r\n";

#[track_caller]
fn accepts(frame: &str, op: Op) {
    let input = [frame, NEXT_FRAMES].concat();
    let (len, line_len) = (frame.len(), frame.find('\n').unwrap() + 1);
    for cut in 0..=input.len() {
        let expected = if cut < len {
            Parsed::Incomplete { frame_len: (cut >= line_len).then_some(len) }
        } else {
            Parsed::Frame { op, len }
        };
        assert_eq!(
            parse(&input.as_bytes()[..cut], &LIMITS),
            Ok(expected),
            "{frame:?} cut at {cut}"
        );
    }
}

#[track_caller]
fn publishes(
    line: &str,
    body: &str,
    subject: &str,
    reply: Option<&str>,
    header_len: Option<usize>,
) {
    let publish = Publish {
        line: line.as_bytes(),
        subject: subject.as_bytes(),
        reply: reply.map(str::as_bytes),
        header_len,
        body: body.as_bytes(),
    };
    accepts(&[line, body].concat(), Op::Publish(publish));
}

/// The last byte of `proof` is the first at which the input can be refused.
#[track_caller]
fn refuses(proof: &str, violation: Violation) {
    let input = [proof, "\r\n", NEXT_FRAMES].concat();
    for cut in 0..=input.len() {
        let expected = (cut >= proof.len()).then_some(violation);
        assert_eq!(
            parse(&input.as_bytes()[..cut], &LIMITS).err(),
            expected,
            "{proof:?} cut at {cut}"
        );
    }
}

#[test]
fn canonical_publishes() {
    publishes("PUB a 0\r\n", "\r\n", "a", None, None);
    publishes("PUB orders.eu.created 5\r\n", "he\r\no\r\n", "orders.eu.created", None, None);
    publishes("PUB é _INBOX.1 2\r\n", "hi\r\n", "é", Some("_INBOX.1"), None);
    publishes("PUB 1 2 3\r\n", "abc\r\n", "1", Some("2"), None);
    publishes("HPUB a 12 14\r\n", "NATS/1.0\r\n\r\nhi\r\n", "a", None, Some(12));
    publishes("HPUB a 1 0 2\r\n", "hi\r\n", "a", Some("1"), Some(0));
}

#[test]
fn unusual_publishes() {
    publishes("pUb\t a \t b  2 \n", "hi\r\n", "a", Some("b"), None);
    publishes("hpub a\t2\t2\n", "hi\r\n", "a", None, Some(2));
    publishes("PUB a 000000002\r\n", "hi\r\n", "a", None, None);
    publishes("PUB a\0\rb 2\r\n", "hi\r\n", "a\0\rb", None, None);
}

#[test]
fn subscriptions() {
    let subscribe = |queue| Op::Subscribe { subject: b"a.*", queue, sid: b"x" };
    accepts("SUB a.* x\r\n", subscribe(None));
    accepts("sub\ta.*  q x \r\r\n", subscribe(Some(b"q")));

    let unsubscribe = |max| Op::Unsubscribe { sid: b"x", max };
    accepts("UNSUB x\n", unsubscribe(None));
    accepts("UNSUB x 999999999\r\n", unsubscribe(Some(999_999_999)));
    for now in ["0", "-1", "many", "1000000000"] {
        accepts(&format!("UNSUB x {now}\r\n"), unsubscribe(None));
    }
}

#[test]
fn other_verbs() {
    accepts("PING\r\n", Op::Ping);
    accepts("pinged you\n", Op::Ping);
    accepts("PONG\r\n", Op::Pong);
    accepts("CONNECT \t{ }\r\n", Op::Connect(b"{ }"));
    accepts("connect{}\n", Op::Connect(b"{}"));
    accepts("+OK\r\n", Op::Ignored);
    accepts("INFO {}\r\n", Op::Ignored);
}

#[test]
fn garbage_is_refused_at_its_first_wrong_byte() {
    for garbage in ["G", " ", "\r", "\n", "\0", "M", "PX", "PUBL", "PUB\r", "SUB\n", "HE", "-ERR\r"]
    {
        refuses(garbage, Violation::UnknownOperation);
    }
}

#[test]
fn malformed_lines_are_refused_at_their_end() {
    for arguments in ["", "a", "a b", "a -1", "a +1", "a 1x", "a b c 1", "a 0000000001"] {
        refuses(&format!("PUB {arguments}\r\n"), Violation::MalformedPub);
    }
    for arguments in ["a 1", "a b 1", "a 3 2", "a 999 99", "a b c 1 2"] {
        refuses(&format!("HPUB {arguments}\r\n"), Violation::MalformedPub);
    }
    refuses("SUB a\r\n", Violation::MalformedSub);
    refuses("SUB a b c d\r\n", Violation::MalformedSub);
    refuses("UNSUB \r\n", Violation::MalformedUnsub);
    refuses("UNSUB 1 2 3\r\n", Violation::MalformedUnsub);
    refuses("INFO hello\r\n", Violation::MalformedInfo);
    refuses("-ERR 'oops'\r\n", Violation::ClientReportedError);
}

#[test]
fn a_payload_ends_in_crlf() {
    for body in ["hi!", "hi\n", "hi\r\r", "h\r\n"] {
        refuses(&format!("PUB a 2\r\n{body}"), Violation::UnterminatedPayload { size: 2 });
    }
}

#[test]
fn limits_are_exact() {
    let body = format!("{}\r\n", "x".repeat(20));
    publishes("PUB a 20\r\n", &body, "a", None, None);
    refuses("PUB a 21\r\n", Violation::PayloadTooLarge { size: 21, limit: 20 });

    let subject = "s".repeat(38);
    publishes(&format!("PUB   {subject} 0\r\n"), "\r\n", &subject, None, None);
    let too_long = Violation::ControlLineTooLong { limit: 40 };
    refuses(&format!("PUB {subject}s 0"), too_long);
    for (verb, filler) in [("CONNECT ", "{"), ("PING", "x"), ("SUB ", " ")] {
        refuses(&format!("{verb}{}", filler.repeat(41)), too_long);
    }
}

#[test]
fn the_shortcut_takes_canonical_publishes_and_agrees_with_the_grammar() {
    let mut rng = fastrand::Rng::with_seed(1);
    let limits = FrameLimits { max_payload: 200_000, max_control_line: 100 };
    for _ in 0..20_000 {
        let size = rng.usize(..200_000) >> rng.u32(..18);
        let subject: String = (0..rng.usize(1..30)).map(|_| rng.alphanumeric()).collect();
        let reply = rng.choice(["", " 7", " 123456789", " _INBOX.é"]).unwrap();
        let line = match rng.bool() {
            true => format!("PUB {subject}{reply} {size}\r\n"),
            false => format!("HPUB {subject}{reply} {} {size}\r\n", rng.usize(..=size)),
        };
        let mut input = [&line, &"x".repeat(size), "\r\n", NEXT_FRAMES].concat().into_bytes();
        let shortcut = canonical::publish(&input, &limits).expect(&line);
        assert_eq!(parser::any_frame(&input, &limits), Ok(shortcut.into()));

        let damage = [rng.u8(..), *rng.choice(b" \t\r\n/09:!").unwrap()];
        input[rng.usize(..line.len())] = rng.choice(damage).unwrap();
        assert_eq!(parse(&input, &limits), parser::any_frame(&input, &limits));
    }
}
