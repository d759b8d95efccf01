//! An outbox, with a socket that takes as many bytes as the test says.

use bytes::Bytes;
use tempo_core::time::Nanos;

use super::{Chunk, LaneRules, Outbox};
use crate::stats::Cause;
use crate::topics::{Generation, Term, TopicId};

const LARGE: LaneRules = lane(1, 72.0, false);
const SMALL: LaneRules = lane(2, 24.0, false);
const LOSSY: LaneRules = lane(3, 2.0, true);
const ALL: usize = 1 << 30;
/// A payload that is never merged with another.
const BULK: usize = Chunk::TARGET;

const fn lane(topic: u32, share_percent: f64, drops_oldest: bool) -> LaneRules {
    LaneRules {
        term: Term { topic: TopicId(topic), began: 0 },
        ended: None,
        share_percent,
        drops_oldest,
    }
}

/// One message, whose subject is `name`.
fn chunk(name: char, size: usize) -> Chunk {
    let own = format!("MSG {name} 1 {size}\r\n").into_bytes();
    let shared = Bytes::from(format!("{}\r\n", ".".repeat(size)));
    Chunk { own, shared, messages: 1, has_answers: false }
}

struct Rig {
    outbox: Outbox,
    now: Nanos,
    delivered: usize,
}

impl Rig {
    /// With no window, as when the client's PONGs are not being read.
    fn deaf() -> Self {
        let mut rig = Self::windowed();
        rig.outbox.set_deaf(true);
        rig
    }

    fn windowed() -> Self {
        Self { outbox: Outbox::new(0), now: 0, delivered: 0 }
    }

    fn add(&mut self, rules: LaneRules, names: &str, size: usize) {
        self.add_chunks(rules, names.chars().map(|name| chunk(name, size)));
    }

    fn add_chunks(&mut self, rules: LaneRules, chunks: impl IntoIterator<Item = Chunk>) {
        let ticket = self.outbox.announce().unwrap();
        self.outbox.deliver(ticket, rules, chunks.into_iter()).unwrap();
    }

    /// Offers about `limit` bytes to a socket that has `room`, and returns those that it took.
    fn write(&mut self, limit: usize, room: usize) -> Vec<u8> {
        let Some(mut wire) = self.outbox.begin_write(limit, self.now) else { return Vec::new() };
        let mut bytes = Vec::new();
        wire.slices(ALL).iter().for_each(|slice| bytes.extend_from_slice(slice));
        let offered = bytes.len();
        bytes.truncate(room);
        self.delivered += wire.advance(bytes.len()).messages().map(|(_, n)| n).sum::<usize>();
        self.outbox.end_write(wire, bytes.len(), offered, self.now);
        bytes
    }

    /// Writes about `limit` bytes, and spells them: a message as its name, PING `?`, PONG `!`.
    fn spell(&mut self, limit: usize) -> String {
        let text = String::from_utf8(self.write(limit, ALL)).unwrap();
        let letter = |line: &str| match line {
            "PING" => Some('?'),
            "PONG" => Some('!'),
            _ => line.strip_prefix("MSG ")?.chars().next(),
        };
        text.lines().filter_map(letter).collect()
    }

    #[track_caller]
    fn assert_empty(&self) {
        assert!(self.outbox.is_drained());
        assert_eq!((self.outbox.memory(), self.outbox.next_topic()), (0, None));
    }
}

#[test]
fn the_stream_is_the_same_wherever_the_socket_cuts_it() {
    let expected = "MSG a 1 2\r\n..\r\nMSG b 1 2\r\n..\r\nPONG\r\nMSG c 1 0\r\n\r\n";
    for room in 1..=expected.len() {
        let mut rig = Rig::deaf();
        rig.add(LARGE, "ab", 2);
        let mark = rig.outbox.send_after_all(b"PONG\r\n");
        rig.add(LARGE, "c", 0);
        let mut stream = Vec::new();
        while stream.len() < expected.len() {
            assert_eq!(rig.outbox.bytes(), expected.len() - stream.len());
            rig.outbox.signal_room();
            stream.extend(rig.write(ALL, room));
        }
        assert_eq!((str::from_utf8(&stream), rig.delivered), (Ok(expected), 3));
        assert!(rig.outbox.has_written(mark));
        rig.assert_empty();
    }
}

#[test]
fn closing_counts_each_message_as_written_or_lost() {
    let frame = "MSG a 1 2\r\n..\r\n";
    for room in 0..=4 * frame.len() {
        let mut rig = Rig::deaf();
        let pair = || Chunk { own: frame.repeat(2).into(), messages: 2, ..Chunk::default() };
        rig.add_chunks(LARGE, [pair(), pair()]);
        rig.write(ALL, room);
        rig.add(SMALL, "b", 2);
        let on_its_way = rig.outbox.announce().unwrap();

        let (sent, lost) = rig.outbox.close(Cause::SlowConsumer);
        let [sent, lost] = [sent, lost].map(|it| it.messages().map(|(_, n)| n).sum::<usize>());
        assert_eq!((rig.delivered + sent, lost), (room / frame.len(), 5 - room / frame.len()));
        let late = rig.outbox.deliver(on_its_way, LARGE, [pair()].into_iter());
        assert_eq!(late.err(), Some(Cause::SlowConsumer));
        rig.assert_empty();
    }
}

#[test]
fn a_sealed_outbox_writes_what_was_announced_and_takes_no_more() {
    let mut rig = Rig::deaf();
    let ticket = rig.outbox.announce().unwrap();
    rig.outbox.seal();
    rig.outbox.send_after_all(b"PONG\r\n");
    assert!(rig.outbox.announce().is_none() && !rig.outbox.is_drained());
    rig.outbox.deliver(ticket, LARGE, [chunk('a', 1)].into_iter()).unwrap();
    assert_eq!(rig.spell(ALL), "a");
    rig.assert_empty();
}

#[test]
fn a_full_socket_is_left_alone_until_it_signals_room() {
    let mut rig = Rig::deaf();
    rig.add(LARGE, "a", BULK);
    assert_eq!(rig.outbox.backlog(LARGE.term.topic, 5).stalled_for, None);
    rig.now = 10;
    rig.write(ALL, 1);
    let backlog = rig.outbox.backlog(LARGE.term.topic, 25);
    assert_eq!((backlog.stalled_for, backlog.is_its_own), (Some(15), true));
    assert!(rig.write(ALL, ALL).is_empty());

    // A signal during a write is not lost.
    rig.outbox.signal_room();
    let wire = rig.outbox.begin_write(ALL, 30).unwrap();
    assert!(rig.outbox.begin_write(ALL, 30).is_none());
    rig.outbox.signal_room();
    rig.outbox.end_write(wire, 0, BULK, 30);
    assert_eq!(rig.outbox.next_topic(), Some(LARGE.term.topic));
}

#[test]
fn lanes_are_written_by_share_with_or_without_a_window() {
    for mut rig in [Rig::deaf(), Rig::windowed()] {
        rig.add(LARGE, &"a".repeat(400), BULK);
        rig.add(SMALL, &"b".repeat(400), BULK);
        let mut stream = String::new();
        while rig.delivered < 400 {
            stream += &rig.spell(2 * BULK);
            if rig.outbox.held_until().is_some() {
                rig.now += 1_000_000;
                rig.outbox.ponged(rig.now);
            }
        }
        let large = stream.matches('a').count();
        assert!((295..=305).contains(&large), "{stream}");
    }
}

#[test]
fn a_lane_that_was_empty_goes_next_however_small_its_share() {
    let mut rig = Rig::deaf();
    rig.add(LARGE, "abcd", BULK);
    assert_eq!(rig.spell(BULK), "a");
    rig.add(LOSSY, "x", 8);
    rig.outbox.ping(0);
    assert_eq!(rig.spell(ALL), "?xbcd");
}

#[test]
fn a_fence_follows_all_that_came_before_and_holds_back_nothing() {
    let mut rig = Rig::deaf();
    rig.add(SMALL, "ab", BULK);
    let on_its_way = rig.outbox.announce().unwrap();
    rig.outbox.send_after_all(b"PONG\r\n");
    rig.add(LARGE, "x", 8);
    rig.outbox.send_after_all(b"PONG\r\n");
    assert_eq!(rig.spell(ALL), "xab");
    rig.outbox.deliver(on_its_way, SMALL, [chunk('c', 8)].into_iter()).unwrap();
    rig.add(SMALL, "d", 8);
    assert_eq!(rig.spell(ALL), "c!!d");
    rig.assert_empty();
}

#[test]
fn trimming_spares_other_lanes_answers_and_the_newest() {
    for (chunks_allowed, left) in [(7, "xabcdy"), (6, "xbcdy"), (5, "xbdy"), (0, "xbdy")] {
        let mut rig = Rig::deaf();
        let lossy =
            "abcd".chars().map(|name| Chunk { has_answers: name == 'b', ..chunk(name, BULK) });
        rig.add_chunks(LOSSY, lossy);
        rig.add(LARGE, "xy", BULK);
        let dropped = rig.outbox.trim(chunks_allowed * BULK);
        assert_eq!(dropped.messages().map(|(_, n)| n).sum::<usize>(), 6 - left.len());
        let written = rig.spell(ALL);
        assert_eq!(written.replace(['x', 'y'], ""), left.replace(['x', 'y'], ""));
        assert_eq!(written.len(), left.len());
        rig.assert_empty();
    }
}

#[test]
fn one_topic_has_no_window() {
    let mut rig = Rig::windowed();
    rig.add(LARGE, &"a".repeat(100), BULK);
    assert_eq!(rig.spell(ALL), "a".repeat(100));
}

/// A flood that has filled its window.
fn held_back() -> Rig {
    let mut rig = Rig::windowed();
    rig.add(SMALL, "x", 8);
    rig.add(LARGE, &"a".repeat(200), BULK);
    assert!(rig.spell(ALL).contains("a?") && rig.delivered < 100);
    assert_eq!(rig.spell(ALL), "");
    rig
}

#[test]
fn a_full_window_holds_back_only_its_own_topic() {
    let mut rig = held_back();
    assert!(rig.outbox.backlog(LARGE.term.topic, 0).is_its_own);
    rig.add(SMALL, "y", 8);
    assert_eq!(rig.spell(ALL), "y");
}

#[test]
fn a_full_window_opens_for_a_pong_deafness_or_its_deadline() {
    let openers: [fn(&mut Rig); 3] = [
        |rig| _ = rig.outbox.ponged(1),
        |rig| _ = rig.outbox.set_deaf(true),
        |rig| rig.now = rig.outbox.held_until().unwrap().1,
    ];
    for open in openers {
        let mut rig = held_back();
        open(&mut rig);
        assert!(rig.spell(ALL).starts_with('a'));
    }
}

/// The lane of `rules` in a term that began and ended at these generations.
fn in_term(rules: LaneRules, began: Generation, ended: Option<Generation>) -> LaneRules {
    LaneRules { term: Term { began, ..rules.term }, ended, ..rules }
}

#[test]
fn a_term_waits_for_those_that_had_ended_when_it_began() {
    let mut rig = Rig::deaf();
    rig.add(SMALL, "abc", BULK);
    rig.outbox.review(1, |term| (term == SMALL.term).then_some(1));
    rig.add(in_term(LARGE, 1, None), "de", 8);
    rig.add(in_term(SMALL, 1, None), "f", 8);
    assert_eq!(rig.spell(BULK), "a");
    rig.add(LOSSY, "x", 8);
    assert_eq!(rig.spell(ALL), "xbcdef");
    rig.assert_empty();
}

#[test]
fn a_publisher_that_is_still_in_an_earlier_term_goes_first() {
    let mut rig = Rig::deaf();
    rig.add(in_term(SMALL, 2, None), "d", 8);
    rig.add(in_term(LARGE, 1, Some(2)), "c", 8);
    rig.add(in_term(SMALL, 0, Some(1)), "ab", 8);
    assert_eq!(rig.spell(ALL), "abcd");
    rig.assert_empty();
}

#[test]
fn a_term_that_is_waited_for_is_written_with_the_share_of_the_one_that_waits() {
    let mut rig = Rig::deaf();
    rig.add(in_term(LOSSY, 0, Some(1)), &"a".repeat(30), BULK);
    rig.add(SMALL, &"x".repeat(100), BULK);
    rig.add(in_term(LARGE, 1, None), "b", BULK);
    assert!(rig.spell(ALL).find('b') < Some(45));
}

#[test]
fn closing_counts_the_messages_that_wait_for_a_term() {
    let mut rig = Rig::deaf();
    rig.add(in_term(LARGE, 1, None), "bc", BULK);
    rig.add(in_term(SMALL, 0, Some(1)), "a", BULK);
    let (_, lost) = rig.outbox.close(Cause::SlowConsumer);
    assert_eq!(lost.messages().map(|(_, n)| n).sum::<usize>(), 3);
    rig.assert_empty();
}
