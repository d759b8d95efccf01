//! A stream's `PUB` frames, encoded once and stamped before each write.

use std::io::Write;

use crate::stamp::Stamp;
use crate::{Reply, Stream};

/// The most to write at once: enough to spread a system call thin, little enough to stay in cache.
pub const WRITE_BYTES: usize = 128 << 10;

const HEADERS: &str =
    "NATS/1.0\r\nContent-Type: application/octet-stream\r\nTrace: 4bf92f35\r\n\r\n";
const TOKEN_LEN: usize = 8;

/// The subject under `prefix` whose last token spells `index`.
pub fn numbered(prefix: &str, index: u32) -> String {
    format!("{prefix}.{}", token(index).escape_ascii())
}

/// The prefix of the reply subjects that one publisher uses.
pub fn inbox(subject: &str, publisher: usize) -> String {
    numbered(&format!("_INBOX.{subject}"), publisher as u32)
}

/// Spells a number with a letter for every four bits, which takes no loop and no table.
fn token(number: u32) -> [u8; TOKEN_LEN] {
    let mut spread = u64::from(number);
    spread = (spread | spread << 16) & 0x0000_FFFF_0000_FFFF;
    spread = (spread | spread << 8) & 0x00FF_00FF_00FF_00FF;
    spread = (spread | spread << 4) & 0x0F0F_0F0F_0F0F_0F0F;
    (spread + u64::from_be_bytes([b'a'; TOKEN_LEN])).to_be_bytes()
}

/// Appends the answer to the request that bore `stamp`.
pub fn encode_reply(out: &mut Vec<u8>, subject: &[u8], stamp: Stamp, size: usize) {
    let mut digits = itoa::Buffer::new();
    for part in [b"PUB ", subject, b" ", digits.format(size).as_bytes(), b"\r\n"] {
        out.extend_from_slice(part);
    }
    encode_payload(out, stamp, size);
}

fn encode_payload(out: &mut Vec<u8>, stamp: Stamp, size: usize) {
    out.extend_from_slice(&stamp.to_bytes());
    out.resize(out.len() + size - Stamp::LEN, b'.');
    out.extend_from_slice(b"\r\n");
}

/// A cycle of frames that all of a stream's publishers on one thread share, so it stays in cache.
pub struct Frames {
    bytes: Vec<u8>,
    frames: Vec<Frame>,
    /// The frame that the next batch starts with.
    cursor: usize,
    per_write: usize,
    subjects: u32,
    /// Where in a frame its subject ends.
    subject_end: usize,
    /// Where in a frame its reply subject ends, if it has one.
    reply_end: Option<usize>,
}

/// Positions in [`Frames::bytes`].
#[derive(Clone, Copy)]
struct Frame {
    start: usize,
    payload: usize,
    end: usize,
}

/// Consecutive frames, ready to be written.
pub struct Batch<'a> {
    pub bytes: &'a [u8],
    frames: &'a [Frame],
}

impl Frames {
    pub fn new(stream: &Stream) -> Self {
        let verb = if stream.headers { "HPUB" } else { "PUB" };
        let mut head = format!("{verb} {}", stream.nth_subject(0));
        let subject_end = head.len();
        let reply_end = (stream.reply != Reply::None).then(|| {
            head = format!("{head} {}", numbered(&inbox(&stream.subject, 0), 0));
            head.len()
        });

        // Varying sizes get a longer cycle, which the server's branch predictor cannot learn.
        let writes = if stream.size.start() == stream.size.end() { 1 } else { 8 };
        let mut random = fastrand::Rng::with_seed(0);
        let (mut bytes, mut frames) = (Vec::new(), Vec::new());
        while bytes.len() < writes * WRITE_BYTES {
            let (start, size) = (bytes.len(), random.usize(stream.size.clone()));
            match stream.headers {
                true => {
                    write!(bytes, "{head} {} {}\r\n{HEADERS}", HEADERS.len(), HEADERS.len() + size)
                }
                false => write!(bytes, "{head} {size}\r\n"),
            }
            .expect("a vector takes any write");
            let payload = bytes.len();
            encode_payload(&mut bytes, Stamp::first(0, 0), size);
            frames.push(Frame { start, payload, end: bytes.len() });
        }
        let fitting = frames.len().div_ceil(writes);
        let per_write = stream.batch.map_or(fitting, |batch| fitting.min(batch as usize));
        Self {
            bytes,
            frames,
            cursor: 0,
            per_write,
            subjects: stream.subjects,
            subject_end,
            reply_end,
        }
    }

    /// Stamps one write's worth of messages from `first` on: at least one, and otherwise at most `limit`.
    pub fn batch(&mut self, first: Stamp, limit: u64) -> Batch<'_> {
        let count = limit.clamp(1, self.per_write as u64) as usize;
        if self.cursor + count > self.frames.len() {
            self.cursor = 0;
        }
        let frames = &self.frames[self.cursor..][..count];
        self.cursor += count;

        let bytes = self.bytes.as_mut_slice();
        let mut put = |at: usize, word: [u8; 8]| bytes[at..at + 8].copy_from_slice(&word);
        let stamped = || frames.iter().zip((0..).map(|index| first.plus(index)));
        for (frame, stamp) in stamped() {
            put(frame.payload, stamp.to_bytes());
        }
        if self.subjects > 1 {
            for (frame, stamp) in stamped() {
                let index = (u64::from(stamp.scatter()) * u64::from(self.subjects)) >> 32;
                put(frame.start + self.subject_end - TOKEN_LEN, token(index as u32));
            }
        }
        if let Some(reply_end) = self.reply_end {
            for (frame, stamp) in stamped() {
                let last_token = frame.start + reply_end - TOKEN_LEN;
                put(last_token - 1 - TOKEN_LEN, token(first.publisher() as u32));
                put(last_token, token(stamp.sequence() as u32));
            }
        }
        Batch { bytes: &self.bytes[frames[0].start..frames[count - 1].end], frames }
    }
}

impl Batch<'_> {
    /// How many messages the first `written` bytes begin, and the rest of the last of those.
    pub fn cut(&self, written: usize) -> (u64, &[u8]) {
        let base = self.frames[0].start;
        let begun = self.frames.partition_point(|frame| frame.start - base < written);
        let end = self.frames[..begun].last().map_or(0, |frame| frame.end - base);
        (begun as u64, &self.bytes[written..end])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_cut_anywhere_is_completed_to_whole_frames() {
        let mut frames = Frames::new(&Stream::flood("a", 8));
        let batch = frames.batch(Stamp::first(0, 0), 3);
        let len = "PUB a 8\r\n12345678\r\n".len();
        for written in 0..=3 * len {
            let (messages, rest) = batch.cut(written);
            assert_eq!(messages as usize, written.div_ceil(len));
            assert_eq!(rest, &batch.bytes[written..written.next_multiple_of(len)]);
        }
    }
}
