//! Frames and encrypts a connection's output, a batch at a time.
//!
//! Bytes count as written only once the kernel has their whole record. Until then they stay on the
//! outbox's wire, so backlogs, deadlines and shutdown work as they do without a transport.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem;

use mio::net::TcpStream;
use smallvec::SmallVec;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::frames;
use super::socket::write_plain;
use super::tls::{MAX_PLAINTEXT, Tls};
use crate::budget::Lease;
use crate::handover::format::WebSocket;
use crate::job::cost;

/// With a frame's header, this fills one TLS record.
const PIECE: usize = MAX_PLAINTEXT - size_of::<frames::Header>();
/// The pieces in one system call: 64 KiB, the kernel's largest segment. No more is ever kept.
const BATCH: usize = 4;

thread_local! {
    /// Where a batch is put together, so that a connection holds only what its socket refuses.
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub(super) struct Sender {
    /// What is ready for the socket.
    unsent: Vec<u8>,
    /// The bytes that the socket has taken in all.
    position: usize,
    /// For each piece that is not out yet, the position of its end, and its length as it was offered.
    pieces: VecDeque<(usize, usize)>,
    /// Offered bytes that have gone out, and have not been reported yet.
    unreported: usize,
    /// On an open WebSocket, the code that it will be closed with.
    close_code: Option<CloseCode>,
    /// The body of the latest ping. Earlier ones need no answer.
    pong: Option<Vec<u8>>,
    is_over: bool,
    lease: Lease,
}

impl Sender {
    pub fn new(lease: Lease) -> Self {
        Self {
            unsent: Vec::new(),
            position: 0,
            pieces: VecDeque::new(),
            unreported: 0,
            close_code: None,
            pong: None,
            is_over: false,
            lease,
        }
    }

    pub fn hand_over(&self, state: &mut WebSocket) {
        (state.unsent, state.unreported) = (self.unsent.clone().into(), self.unreported);
        state.pieces = self.pieces.iter().map(|&(end, len)| (end - self.position, len)).collect();
        (state.close_code, state.pong) =
            (self.close_code.map(u16::from), self.pong.clone().map(Into::into));
    }

    pub fn resume(&mut self, state: WebSocket) {
        (self.unsent, self.unreported) = (state.unsent.into_vec(), state.unreported);
        self.pieces = state.pieces.into();
        self.close_code = state.close_code.map(CloseCode::from);
        self.pong = state.pong.map(|body| body.into_vec());
        self.lease.resize(self.unsent.capacity());
    }

    /// Adds bytes of the transport's own, outside any frame.
    pub fn queue(&mut self, tls: Option<&Tls>, bytes: &[u8]) {
        seal(tls, &[IoSlice::new(bytes)], &mut self.unsent);
    }

    pub fn begin_framing(&mut self) {
        self.close_with(CloseCode::Normal);
    }

    pub fn close_with(&mut self, code: CloseCode) {
        self.close_code = Some(code);
    }

    pub fn owe_pong(&mut self, body: Vec<u8>) {
        self.pong = Some(body);
    }

    /// As [`Socket::write`](super::Socket::write).
    pub fn write(
        &mut self,
        tls: Option<&Tls>,
        tcp: &TcpStream,
        slices: &[IoSlice],
    ) -> io::Result<(usize, usize)> {
        if self.is_over {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let began_at = self.position;
        let mut spent = if self.unsent.is_empty() { 0 } else { cost::SYSTEM_CALL };
        let mut has_room = self.flush(tcp)?;
        let mut slices = SmallVec::<[IoSlice; 32]>::from(slices);
        let mut rest = &mut slices[..];
        if has_room {
            IoSlice::advance_slices(&mut rest, self.unreported);
        }
        while has_room && !rest.is_empty() {
            has_room = SCRATCH.with_borrow_mut(|batch| {
                self.fill(batch, tls, &mut rest);
                let per_byte = if tls.is_some() { cost::ENCRYPTED_BYTE } else { 0 };
                spent += cost::SYSTEM_CALL + batch.len() * per_byte;
                self.send(batch, tcp)
            })?;
        }
        Ok((mem::take(&mut self.unreported), spent + (self.position - began_at)))
    }

    fn fill(&mut self, batch: &mut Vec<u8>, tls: Option<&Tls>, rest: &mut &mut [IoSlice]) {
        batch.clear();
        // Or it would wait for as long as a backlog lasts.
        if let Some(body) = self.pong.take() {
            seal(tls, &[IoSlice::new(&frames::control(Control::Pong, &body))], batch);
        }
        while self.pieces.len() < BATCH && !rest.is_empty() {
            let mut parts = SmallVec::<[IoSlice; 8]>::new();
            let mut len = 0;
            for slice in rest.iter() {
                let part = &slice[..slice.len().min(PIECE - len)];
                parts.push(IoSlice::new(part));
                len += part.len();
                if len == PIECE {
                    break;
                }
            }
            let header = self.close_code.map(|_| frames::header(OpCode::Data(Data::Binary), len));
            let header = header.as_ref().map(|(bytes, len)| IoSlice::new(&bytes[..*len]));
            parts.insert_many(0, header);
            seal(tls, &parts, batch);
            drop(parts);
            self.pieces.push_back((self.position + batch.len(), len));
            IoSlice::advance_slices(rest, len);
        }
    }

    /// Sends what the transport has to say for itself. Returns false if that must wait for room.
    pub fn answer(&mut self, tls: Option<&Tls>, tcp: &TcpStream) -> io::Result<bool> {
        // Nothing is added while the socket is full, so a client that only asks takes no memory.
        if !self.flush(tcp)? {
            return Ok(false);
        }
        if let Some(body) = self.pong.take() {
            self.queue(tls, &frames::control(Control::Pong, &body));
        }
        tls.inspect(|tls| tls.encrypt(&[], &mut self.unsent));
        self.flush(tcp)
    }

    /// Closes each layer in good order, if the socket has room for that.
    pub fn say_goodbye(&mut self, tls: Option<&Tls>, tcp: &TcpStream) {
        self.is_over = true;
        // Otherwise messages are being given up, and have been counted as lost.
        if self.pieces.is_empty() {
            if let Some(code) = self.close_code {
                self.queue(tls, &frames::control(Control::Close, &u16::from(code).to_be_bytes()));
            }
            tls.inspect(|tls| tls.close(&mut self.unsent));
            // It fails only if the client has gone already.
            let _ = self.flush(tcp);
        }
        self.unsent = Vec::new();
        self.lease.resize(0);
    }

    fn flush(&mut self, tcp: &TcpStream) -> io::Result<bool> {
        let unsent = mem::take(&mut self.unsent);
        if unsent.is_empty() { Ok(true) } else { self.send(&unsent, tcp) }
    }

    /// Writes once, and keeps the rest. Returns whether the socket took it all.
    fn send(&mut self, bytes: &[u8], tcp: &TcpStream) -> io::Result<bool> {
        let written = write_plain(tcp, &[IoSlice::new(bytes)])?;
        self.position += written;
        while let Some((_, len)) = self.pieces.pop_front_if(|(end, _)| *end <= self.position) {
            self.unreported += len;
        }
        self.unsent = bytes[written..].to_vec();
        self.lease.resize(self.unsent.capacity());
        Ok(self.unsent.is_empty())
    }
}

fn seal(tls: Option<&Tls>, parts: &[IoSlice], output: &mut Vec<u8>) {
    match tls {
        Some(tls) => tls.encrypt(parts, output),
        None => parts.iter().for_each(|part| output.extend_from_slice(part)),
    }
}
