use crate::protocol::{FrameLimits, Op, Parsed, Publish, parse, whole_messages};

fn first_publish(input: &str) -> Publish<'_> {
    match parse(input.as_bytes(), &FrameLimits { max_payload: 1024, max_control_line: 256 }) {
        Ok(Parsed::Frame { op: Op::Publish(publish), .. }) => publish,
        other => panic!("{input:?} begins with {other:?}"),
    }
}

#[test]
fn publishes_become_messages() {
    for (published, wants_headers, expected) in [
        ("PUB a 0\r\n\r\n", true, "MSG a 42 0\r\n\r\n"),
        ("PUB a b 2\r\nhi\r\n", false, "MSG a 42 b 2\r\nhi\r\n"),
        ("pub \t a   002\nhi\r\n", true, "MSG a 42 2\r\nhi\r\n"),
        ("HPUB a b 3 5\r\nKEYhi\r\n", true, "HMSG a 42 b 3 5\r\nKEYhi\r\n"),
        ("HPUB a b 3 5\r\nKEYhi\r\n", false, "MSG a 42 b 2\r\nhi\r\n"),
        ("HPUB a 3 3\r\nKEY\r\n", false, "MSG a 42 0\r\n\r\n"),
        ("HPUB a 0 2\r\nhi\r\n", true, "MSG a 42 2\r\nhi\r\n"),
    ] {
        let publish = first_publish(published);
        let mut line = Vec::new();
        publish.write_line(b"42", wants_headers, &mut line);
        assert!(line.len() <= publish.line_bound(b"42"));
        let body = &publish.body[publish.hidden_len(wants_headers)..];
        assert_eq!(str::from_utf8(&[&line, body].concat()), Ok(expected));

        // Each repeat has its own payload.
        let with_repeats = |frame: &str| ["hi", "ho", "ha"].map(|word| frame.replace("hi", word));
        let mut out = b"PONG\r\n".to_vec();
        let frames = with_repeats(published).concat();
        publish.write_repeats(frames.as_bytes(), b"42", wants_headers, &mut out);
        assert_eq!(str::from_utf8(&out[6..]), Ok(&*with_repeats(expected).concat()));
    }
}

#[test]
fn only_whole_frames_with_the_same_line_are_repeats() {
    let first = "PUB a 1\r\nx\r\n";
    for (following, most, repeats) in [
        ("", 9, 0),
        ("PUB a 1\r\ny\r\nPUB a 1\r\nz\r\n", 9, 2),
        ("PUB a 1\r\ny\r\nPUB a 1\r\nz\r\n", 1, 1),
        ("PUB a 1\r\ny\r\nPUB a 1\r\nz\r", 9, 1),
        ("PUB b 1\r\ny\r\nPUB a 1\r\nz\r\n", 9, 0),
        ("PUB a 1\r\nyy\r\n", 9, 0),
    ] {
        let input = [first, following].concat();
        let run = first_publish(&input).with_repeats(input.as_bytes(), most);
        assert_eq!(run.len(), (1 + repeats) * first.len(), "{following:?}");
    }
}

#[test]
fn a_message_counts_once_its_last_byte_is_there() {
    let frames = [
        ("MSG a 1 0\r\n\r\n", 1),
        ("+OK\r\n", 0),
        ("MSG a 1 b 13\r\nMSG a 1 0\r\n\r\n\r\n", 1),
        ("PING\r\n", 0),
        ("HMSG a 1 3 5\r\nKEYhi\r\n", 1),
    ];
    let (mut stream, mut expected) = (Vec::new(), 0);
    for (frame, messages) in frames {
        for byte in frame.bytes() {
            assert_eq!(whole_messages(&stream), expected, "{}", stream.escape_ascii());
            stream.push(byte);
        }
        expected += messages;
    }
    assert_eq!(whole_messages(&stream), 3);
}
