//! Turns the bytes that a server sends into events, at a few nanoseconds a message.

use crate::Error;
use crate::stamp::Stamp;

/// No frame needs more than this before its stamp, whatever its payload.
pub const MAX_HEAD_BYTES: usize = 64 << 10;

/// Something that the server said.
#[derive(Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Messages(Run<'a>),
    Info(&'a [u8]),
    Ping,
    Pong,
}

/// Messages with one control line and consecutive stamps.
#[derive(Debug, PartialEq, Eq)]
pub struct Run<'a> {
    pub first: Stamp,
    pub count: u64,
    /// The control line, up to the sizes.
    pub addresses: &'a [u8],
}

impl Run<'_> {
    pub fn reply_subject(&self) -> Option<&[u8]> {
        self.addresses.split(|&byte| byte == b' ').filter(|field| !field.is_empty()).nth(3)
    }
}

/// What a connection remembers between reads, which go into a buffer that it shares with others.
#[derive(Default)]
pub struct Decoder {
    /// The start of an unfinished frame, up to the end of its stamp.
    held: Vec<u8>,
    /// How much of that frame came after the stamp and was not kept.
    skipped: usize,
}

impl Decoder {
    /// Puts what was held at the start of `buffer`. The next read belongs at the returned offset.
    pub fn resume(&self, buffer: &mut [u8]) -> usize {
        buffer[..self.held.len()].copy_from_slice(&self.held);
        self.held.len()
    }

    /// Reports every finished frame in `bytes`, which start with what [`Self::resume`] put there.
    pub fn decode<'a>(
        &mut self,
        mut bytes: &'a [u8],
        mut report: impl FnMut(Event<'a>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut skipped = std::mem::take(&mut self.skipped);
        while let Some(newline) = memchr::memchr(b'\n', bytes) {
            let line = &bytes[..=newline];
            let Some(layout) = Layout::of(line) else {
                control(line.trim_ascii_end())?.map_or(Ok(()), &mut report)?;
                bytes = &bytes[line.len()..];
                continue;
            };
            let Some(first) = bytes.get(layout.stamp..).and_then(Stamp::read) else { break };
            let Some((frame, rest)) = bytes.split_at_checked(layout.len - skipped) else {
                let kept = layout.stamp + Stamp::LEN;
                self.skipped = skipped + bytes.len() - kept;
                bytes = &bytes[..kept];
                break;
            };
            if frame.last() != Some(&b'\n') {
                return Err(Error::unexpected(line));
            }
            let repeats = rest.chunks_exact(layout.len).zip(1..).take_while(|&(next, index)| {
                Stamp::read(&next[layout.stamp..]) == Some(first.plus(index))
                    && starts_with(next, line)
            });
            let repeats = repeats.count();
            report(Event::Messages(Run {
                first,
                count: 1 + repeats as u64,
                addresses: layout.addresses,
            }))?;
            (bytes, skipped) = (&rest[repeats * layout.len..], 0);
        }
        if bytes.len() > MAX_HEAD_BYTES {
            return Err(Error::unexpected(bytes));
        }
        bytes.clone_into(&mut self.held);
        Ok(())
    }
}

/// The shape of a `MSG` or `HMSG` frame whose payload has room for a stamp.
struct Layout<'a> {
    addresses: &'a [u8],
    stamp: usize,
    len: usize,
}

impl<'a> Layout<'a> {
    #[inline]
    fn of(line: &'a [u8]) -> Option<Self> {
        let (fields, total) = last_number(line.strip_suffix(b"\r\n")?)?;
        let (addresses, headers) = match line.first_chunk()? {
            b"MSG " => (fields, 0),
            b"HMSG" => last_number(fields)?,
            _ => return None,
        };
        let (stamp, len) = (line.len() + headers, line.len() + total + 2);
        (headers + Stamp::LEN <= total).then_some(Self { addresses, stamp, len })
    }
}

/// Splits off a last field of up to nine digits.
#[inline(always)]
fn last_number(fields: &[u8]) -> Option<(&[u8], usize)> {
    let (mut number, mut scale) = (0, 1);
    for (at, &byte) in fields.iter().enumerate().rev().take(10) {
        match byte {
            b'0'..=b'9' => number += usize::from(byte - b'0') * scale,
            b' ' => return Some((&fields[..at], number)),
            _ => break,
        }
        scale *= 10;
    }
    None
}

/// Compares in overlapping blocks: for a line this short, calling `memcmp` is most of the cost.
#[inline]
fn starts_with(frame: &[u8], line: &[u8]) -> bool {
    let head = &frame[..line.len()];
    match line.len() {
        16..=32 => {
            head.first_chunk::<16>() == line.first_chunk()
                && head.last_chunk::<16>() == line.last_chunk()
        }
        _ => head == line,
    }
}

fn control(line: &[u8]) -> Result<Option<Event<'_>>, Error> {
    match line.split_at(line.len().min(4)) {
        (b"PING", _) => Ok(Some(Event::Ping)),
        (b"PONG", _) => Ok(Some(Event::Pong)),
        (b"INFO", json) => Ok(Some(Event::Info(json))),
        // A slow consumer is about to be closed, and is counted then.
        (b"+OK", _) | (b"-ERR", b" 'Slow Consumer'") => Ok(None),
        (b"-ERR", text) => {
            let text = String::from_utf8_lossy(text);
            Err(Error::Refused(text.trim_matches([' ', '\'']).replace(char::is_control, " ")))
        }
        _ => Err(Error::unexpected(line)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(line: &str, headers: &str, sequence: u64, size: usize) -> Vec<u8> {
        let stamp = Stamp::first(1, 2).plus(sequence).to_bytes();
        [line.as_bytes(), b"\r\n", headers.as_bytes(), &stamp, &vec![b'\n'; size - 8], b"\r\n"]
            .concat()
    }

    /// Feeds `bytes` in pieces, and describes each message and each PING.
    fn transcript(bytes: &[u8], piece: usize) -> Result<Vec<String>, Error> {
        let (mut decoder, mut seen) = (Decoder::default(), Vec::new());
        let mut buffer = vec![0; MAX_HEAD_BYTES + piece];
        for piece in bytes.chunks(piece) {
            let held = decoder.resume(&mut buffer);
            buffer[held..][..piece.len()].copy_from_slice(piece);
            decoder.decode(&buffer[..held + piece.len()], |event| {
                match event {
                    Event::Messages(run) => seen.extend((0..run.count).map(|index| {
                        let reply = run.reply_subject().unwrap_or_default().escape_ascii();
                        format!("{}{reply}", run.first.plus(index).sequence())
                    })),
                    other => seen.push(format!("{other:?}")),
                }
                Ok(())
            })?;
        }
        Ok(seen)
    }

    #[test]
    fn the_same_events_come_out_wherever_the_bytes_are_cut() {
        let bytes = [
            frame("MSG bench.logs 1 16", "", 0, 16),
            frame("MSG bench.logs 1 16", "", 1, 16),
            frame("MSG bench.logs 1 16", "", 5, 16),
            b"PING\r\n+OK\r\n".to_vec(),
            frame("MSG bench.logs 1 x 8", "", 6, 8),
            frame("MSG bench.logs 1 y 8", "", 7, 8),
            frame("HMSG a 1 z 12 312", "NATS/1.0\r\n\r\n", 8, 300),
            frame("HMSG a 1 z 12 312", "NATS/1.0\r\n\r\n", 9, 300),
        ]
        .concat();
        for piece in 1..=bytes.len() {
            assert_eq!(
                transcript(&bytes, piece).unwrap(),
                ["0", "1", "5", "Ping", "6x", "7y", "8z", "9z"]
            );
        }
    }

    #[test]
    fn what_no_publisher_sent_is_an_error() {
        let wrong_size = [frame("MSG a 1 9", "", 0, 8), b"PING\r\n".to_vec()].concat();
        let endless_line = vec![b'x'; 2 * MAX_HEAD_BYTES];
        for bytes in [
            &b"MSG a 1 2\r\nhi\r\n"[..],
            b"MSG a 1 99999999999999999999999\r\n",
            b"HTTP/1.1 400\r\n",
            &wrong_size,
            &endless_line,
        ] {
            assert!(matches!(transcript(bytes, 1000), Err(Error::Unexpected(_))));
        }
    }
}
