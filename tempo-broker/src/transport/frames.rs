//! WebSocket frames (RFC 6455). They carry a byte stream, so none is ever gathered: its payload is
//! unmasked where it was read, and passed on as it comes.

use std::io::Cursor;

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::socket::End;
use crate::handover::format::WebSocket;
use crate::job::cost;

/// Twice the largest `max_payload`, since a client may put several messages in a frame.
const MAX_FRAME: u64 = 128 << 20;
const MAX_CONTROL_FRAME: u64 = 125;
const MAX_HEADER: usize = 14;

/// Room for the header of an unmasked frame of less than 64 KiB.
pub(super) type Header = [u8; 4];

/// The header of a whole message of `len` bytes, and how long it is.
pub(super) fn header(opcode: OpCode, len: usize) -> (Header, usize) {
    let (header, mut bytes) = (FrameHeader { opcode, ..FrameHeader::default() }, Header::default());
    header.format(len as u64, &mut &mut bytes[..]).expect("the broker's frames are short");
    (bytes, header.len(len as u64))
}

pub(super) fn control(kind: Control, body: &[u8]) -> Vec<u8> {
    let (header, len) = header(OpCode::Control(kind), body.len());
    [&header[..len], body].concat()
}

#[derive(Default)]
pub(super) struct Deframer {
    /// What has come of a header, or of a control frame's body.
    partial: Vec<u8>,
    frame: Option<Frame>,
    /// Whether a message has begun whose last fragment has not.
    is_in_message: bool,
}

struct Frame {
    opcode: OpCode,
    /// Turned so that it begins at the next byte.
    mask: [u8; 4],
    left: usize,
}

/// What a piece of input held.
#[derive(Default)]
pub(super) struct Found {
    /// The bytes of the stream, which are now at its front.
    pub len: usize,
    pub cost: usize,
    /// The body of its last ping.
    pub ping: Option<Vec<u8>>,
    pub close: Option<Close>,
}

/// The end of the input, and the code to answer it with.
pub(super) struct Close {
    pub code: CloseCode,
    pub end: End,
}

impl Deframer {
    pub fn hand_over(&self, state: &mut WebSocket) {
        (state.partial, state.is_in_message) = (self.partial.clone().into(), self.is_in_message);
        state.frame = self.frame.as_ref().map(|it| (it.opcode.into(), it.mask, it.left));
    }

    pub fn resume(state: &WebSocket) -> Self {
        let frame =
            state.frame.map(|(opcode, mask, left)| Frame { opcode: opcode.into(), mask, left });
        Self { partial: state.partial.to_vec(), frame, is_in_message: state.is_in_message }
    }

    pub fn unwrap(&mut self, input: &mut [u8]) -> Found {
        let mut found = Found::default();
        found.close = self.unwrap_into(input, &mut found).err();
        found
    }

    fn unwrap_into(&mut self, input: &mut [u8], found: &mut Found) -> Result<(), Close> {
        let mut at = 0;
        loop {
            if self.frame.is_none() {
                at += self.read_header(&input[at..])?;
                found.cost += cost::MESSAGE;
            }
            let Some(frame) = &mut self.frame else { return Ok(()) };
            let payload = at..input.len().min(at + frame.left);
            at = payload.end;
            frame.unmask(&mut input[payload.clone()]);
            if let OpCode::Data(_) = frame.opcode {
                input.copy_within(payload.clone(), found.len);
                found.len += payload.len();
            } else {
                self.partial.extend_from_slice(&input[payload]);
            }
            if frame.left > 0 {
                return Ok(());
            }
            match frame.opcode {
                OpCode::Control(Control::Ping) => found.ping = Some(self.partial.clone()),
                OpCode::Control(Control::Close) => return Err(answer_close(&self.partial)),
                _ => {}
            }
            self.partial.clear();
            self.frame = None;
        }
    }

    /// Begins a frame if its header is whole. Returns how much of `input` it took.
    fn read_header(&mut self, input: &[u8]) -> Result<usize, Close> {
        let known = self.partial.len();
        self.partial.extend_from_slice(&input[..input.len().min(MAX_HEADER)]);
        let mut cursor = Cursor::new(&self.partial);
        let parsed = FrameHeader::parse(&mut cursor).map_err(|_| broken("an unknown opcode"))?;
        let Some((header, len)) = parsed else { return Ok(input.len()) };
        let taken = cursor.position() as usize - known;
        self.partial.clear();
        self.frame = Some(self.begin(&header, len)?);
        Ok(taken)
    }

    fn begin(&mut self, header: &FrameHeader, len: u64) -> Result<Frame, Close> {
        let mask = header.mask.ok_or_else(|| broken("no mask"))?;
        match header.opcode {
            _ if header.rsv1 || header.rsv2 || header.rsv3 => return Err(broken("a reserved bit")),
            _ if len > MAX_FRAME => {
                return Err(Close { code: CloseCode::Size, ..broken("more than 128 MiB") });
            }
            OpCode::Control(_) if len > MAX_CONTROL_FRAME || !header.is_final => {
                return Err(broken("a control message that is long or in fragments"));
            }
            OpCode::Control(_) => {}
            OpCode::Data(kind) if (kind == Data::Continue) != self.is_in_message => {
                return Err(broken("a fragment out of place"));
            }
            // Text is taken as bytes, as nats-server takes it.
            OpCode::Data(_) => self.is_in_message = !header.is_final,
        }
        Ok(Frame { opcode: header.opcode, mask, left: len as usize })
    }
}

impl Frame {
    fn unmask(&mut self, payload: &mut [u8]) {
        self.left -= payload.len();
        let (words, tail) = payload.as_chunks_mut();
        let mask = u32::from_ne_bytes(self.mask);
        words.iter_mut().for_each(|word| *word = (u32::from_ne_bytes(*word) ^ mask).to_ne_bytes());
        tail.iter_mut().zip(self.mask).for_each(|(byte, mask)| *byte ^= mask);
        self.mask.rotate_left(tail.len());
    }
}

fn answer_close(body: &[u8]) -> Close {
    match body.first_chunk().map(|&code| CloseCode::from(u16::from_be_bytes(code))) {
        None if body.is_empty() => Close { code: CloseCode::Normal, end: End::Left },
        Some(code) if code.is_allowed() => Close { code, end: End::Left },
        _ => broken("an invalid close code"),
    }
}

fn broken(flaw: &str) -> Close {
    Close { code: CloseCode::Protocol, end: End::Refused(format!("a WebSocket frame with {flaw}")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(first_byte: u8, payload: &[u8]) -> Vec<u8> {
        let (opcode, is_final) = (OpCode::from(first_byte & 15), first_byte >= 0x80);
        let header = FrameHeader { opcode, is_final, mask: Some([1, 2, 3, 4]), ..<_>::default() };
        let mut bytes = Vec::new();
        let frame =
            tungstenite::protocol::frame::Frame::from_payload(header, payload.to_vec().into());
        frame.format(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn the_stream_is_the_same_wherever_reads_end() {
        let long = vec![b'x'; 70_000];
        let input = [
            frame(0x02, b"PUB a"),
            frame(0x89, b"there?"),
            frame(0x00, b""),
            frame(0x80, &long[..300]),
            frame(0x8a, b"unasked"),
            frame(0x82, &long),
            frame(0x81, b"text"),
            frame(0x88, &[3, 233]),
        ];
        for size in (1..40).chain([4096, 100_000]) {
            let (mut deframer, mut stream) = (Deframer::default(), Vec::new());
            let (mut pings, mut closes) = (Vec::new(), Vec::new());
            for piece in input.concat().chunks_mut(size) {
                let found = deframer.unwrap(piece);
                stream.extend_from_slice(&piece[..found.len]);
                pings.extend(found.ping);
                closes.extend(found.close.map(|close| (close.code, close.end)));
            }
            assert!(stream == [b"PUB a", &long[..300], &long, b"text"].concat(), "by {size}");
            assert_eq!(pings, [b"there?"]);
            assert_eq!(closes, [(CloseCode::Away, End::Left)]);
        }
    }
}
