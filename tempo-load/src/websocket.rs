//! The client's side of WebSocket (RFC 6455), as a carrier for a stream of bytes.

use std::io::Cursor;

use tungstenite::handshake::client::generate_key;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::Error;
use crate::decode::MAX_HEAD_BYTES;

const MAX_HEADER_BYTES: usize = 14;

/// The request that opens a WebSocket. It offers no compression.
pub fn request(host: &str) -> String {
    format!(
        "GET / HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}\r\n\r\n",
        generate_key()
    )
}

/// Appends `payload` as one frame under a new mask, in one pass.
pub fn frame(payload: &[u8], out: &mut Vec<u8>) {
    let mask = fastrand::u32(..);
    let (opcode, key) = (OpCode::Data(Data::Binary), mask.to_ne_bytes());
    let header = FrameHeader { opcode, mask: Some(key), ..FrameHeader::default() };
    header.format(payload.len() as u64, out).expect("a vector takes any write");
    let (words, tail) = payload.as_chunks();
    out.extend(words.iter().flat_map(|&word| (u32::from_ne_bytes(word) ^ mask).to_ne_bytes()));
    out.extend(tail.iter().zip(key).map(|(byte, key)| byte ^ key));
}

/// Takes the HTTP response and the frames' headers out of what a server sends.
#[derive(Default)]
pub struct Deframer {
    is_open: bool,
    /// What has come of the response, or of a header.
    partial: Vec<u8>,
    /// What is still to come of the current frame.
    left: usize,
    /// NATS has pings of its own, and a close is followed by the end of the stream.
    is_control: bool,
}

impl Deframer {
    /// Moves the payloads in `input` to its front, and returns their length.
    pub fn unwrap(&mut self, input: &mut [u8]) -> Result<usize, Error> {
        let (mut at, mut len) = (0, 0);
        while at < input.len() {
            if !self.is_open {
                at += self.read_response(&input[at..])?;
            } else if self.left == 0 {
                at += self.read_header(&input[at..])?;
            } else {
                let payload = at..at + self.left.min(input.len() - at);
                (at, self.left) = (payload.end, self.left - payload.len());
                if !self.is_control {
                    input.copy_within(payload.clone(), len);
                    len += payload.len();
                }
            }
        }
        Ok(len)
    }

    /// Returns how much of `input` it took.
    fn read_response(&mut self, input: &[u8]) -> Result<usize, Error> {
        const ACCEPTED: &[u8] = b"HTTP/1.1 101";
        let known = self.partial.len();
        self.partial.extend_from_slice(input);
        let may_accept = self.partial.iter().zip(ACCEPTED).all(|(got, wanted)| got == wanted);
        if !may_accept || known > MAX_HEAD_BYTES {
            return Err(Error::unexpected(&self.partial));
        }
        let Some(end) = memchr::memmem::find(&self.partial, b"\r\n\r\n") else {
            return Ok(input.len());
        };
        (self.is_open, self.partial) = (true, Vec::new());
        Ok(end + 4 - known)
    }

    /// Returns how much of `input` it took.
    fn read_header(&mut self, input: &[u8]) -> Result<usize, Error> {
        let known = self.partial.len();
        self.partial.extend_from_slice(&input[..input.len().min(MAX_HEADER_BYTES)]);
        let mut cursor = Cursor::new(&self.partial);
        let parsed = FrameHeader::parse(&mut cursor).map_err(|_| Error::unexpected(input))?;
        let Some((header, len)) = parsed else { return Ok(input.len()) };
        let taken = cursor.position() as usize - known;
        (self.left, self.is_control) = (len as usize, matches!(header.opcode, OpCode::Control(_)));
        self.partial.clear();
        Ok(taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_the_same_wherever_reads_end() {
        let long = [b'x'; 300];
        let response = &b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"[..];
        let input = [response, b"\x82\x02ab\x89\x01?\x02\x00\x80\x7e\x01\x2c", &long].concat();
        for size in 1..=input.len() {
            let (mut deframer, mut stream) = (Deframer::default(), Vec::new());
            for piece in input.clone().chunks_mut(size) {
                let len = deframer.unwrap(piece).unwrap();
                stream.extend_from_slice(&piece[..len]);
            }
            assert_eq!(stream, [&b"ab"[..], &long].concat(), "by {size}");
        }
    }

    #[test]
    fn any_other_answer_than_an_upgrade_is_quoted() {
        let error = Deframer::default().unwrap(&mut b"HTTP/1.1 403 No".to_owned()).unwrap_err();
        assert!(error.to_string().ends_with("403 No"), "{error}");
    }
}
