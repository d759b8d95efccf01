//! Any bytes, as a client's stream. Besides not panicking, the parser must keep to its limits, and
//! say the same wherever a read happens to end.

#![no_main]

use libfuzzer_sys::fuzz_target;
use tempo_broker::protocol::{Connect, FrameLimits, Op, Options, Parsed, Publish, parse};
use tempo_broker::subject;

/// Small, so that short inputs reach them.
const LIMITS: FrameLimits = FrameLimits { max_payload: 100, max_control_line: 120 };

fuzz_target!(|stream: &[u8]| {
    let mut input = stream;
    loop {
        check_every_cut(input);
        let Ok(Parsed::Frame { op, len }) = parse(input, &LIMITS) else { break };
        check_frame(op, &input[..len]);
        input = &input[len..];
    }
});

fn check_every_cut(input: &[u8]) {
    let whole = parse(input, &LIMITS);
    for cut in 0..input.len() {
        match (parse(&input[..cut], &LIMITS), &whole) {
            (Ok(Parsed::Incomplete { frame_len }), Ok(Parsed::Frame { len, .. })) => {
                assert!(cut < *len && frame_len.is_none_or(|promised| promised == *len));
            }
            (Ok(Parsed::Incomplete { frame_len }), _) => {
                assert!(frame_len.is_none_or(|promised| promised > cut));
            }
            (early, _) => return assert_eq!(early, whole),
        }
    }
}

fn check_frame(op: Op, frame: &[u8]) {
    assert!(frame.ends_with(b"\n"));
    match op {
        Op::Publish(Publish { line, subject, header_len, body, .. }) => {
            assert_eq!([line, body].concat(), frame);
            let payload = body.strip_suffix(b"\r\n").expect("a body ends its frame");
            assert!(payload.len() <= LIMITS.max_payload);
            assert!(header_len.is_none_or(|len| len <= payload.len()));
            assert!(!subject.is_empty() && !subject.contains(&b' '));
            assert!(!subject::is_valid_literal(subject) || subject::matches(b">", subject));
        }
        Op::Subscribe { subject, .. } if subject::is_valid_pattern(subject) => {
            assert!(subject::matches(subject, subject));
        }
        Op::Connect(json) => _ = Connect::parse(json, Options::default()),
        _ => {}
    }
}
