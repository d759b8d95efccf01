//! What lies between the protocol and the socket: TLS, WebSocket, both or nothing. It does no I/O.

use std::io::{Read, Write};
use std::ops::Range;

use rustls::ClientConnection;

use crate::Error;
use crate::websocket::{self, Deframer};

/// The most plaintext in a TLS record, and so the most that a read can yield beyond its own size.
pub const RECORD_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Layers {
    tls: Option<Box<ClientConnection>>,
    websocket: Option<Deframer>,
    /// A frame on its way to being encrypted.
    framed: Vec<u8>,
}

impl Layers {
    pub fn is_plain(&self) -> bool {
        self.tls.is_none() && self.websocket.is_none()
    }

    pub fn is_secure(&self) -> bool {
        self.tls.is_some()
    }

    /// Begins TLS. What is sealed before the handshake is over follows it.
    pub fn secure(&mut self, mut session: ClientConnection) {
        session.set_buffer_limit(None);
        self.tls = Some(Box::new(session));
    }

    /// Begins WebSocket, with a request that is appended to `out`.
    pub fn upgrade(&mut self, host: &str, out: &mut Vec<u8>) {
        self.seal(websocket::request(host).as_bytes(), out);
        self.websocket = Some(Deframer::default());
    }

    /// Appends to `out` whatever a handshake has to send, and then `bytes`, ready for the socket.
    pub fn seal(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        let needs_frame = self.websocket.is_some() && !bytes.is_empty();
        match (&mut self.tls, needs_frame) {
            (None, false) => out.extend_from_slice(bytes),
            (None, true) => websocket::frame(bytes, out),
            (Some(session), false) => encrypt(session, bytes, out),
            (Some(session), true) => {
                self.framed.clear();
                websocket::frame(bytes, &mut self.framed);
                encrypt(session, &self.framed, out);
            }
        }
    }

    /// Where in a buffer to put a read of up to `limit` bytes. Under TLS it leaves room in front, so
    /// that plaintext never catches up with the ciphertext that is still to be opened.
    pub fn landing(&self, limit: usize) -> Range<usize> {
        let start = if self.is_secure() { RECORD_BYTES } else { 0 };
        start..start + limit
    }

    /// Turns the `len` bytes that have landed into the protocol's bytes, at the front of `buffer`.
    /// Returns how many those are.
    pub fn open(&mut self, buffer: &mut [u8], mut len: usize) -> Result<usize, Error> {
        let landed = self.landing(len);
        if let Some(session) = &mut self.tls {
            len = decrypt(session, buffer, landed)?;
        }
        self.websocket.as_mut().map_or(Ok(len), |deframer| deframer.unwrap(&mut buffer[..len]))
    }
}

/// A record at a time, which stays in the nearest cache while rustls copies it.
fn encrypt(session: &mut ClientConnection, bytes: &[u8], out: &mut Vec<u8>) {
    for record in [&[][..]].into_iter().chain(bytes.chunks(RECORD_BYTES)) {
        session.writer().write_all(record).expect("the session's buffer has no limit");
        while session.wants_write() {
            session.write_tls(out).expect("a vector takes any write");
        }
    }
}

fn decrypt(
    session: &mut ClientConnection,
    buffer: &mut [u8],
    mut unread: Range<usize>,
) -> Result<usize, Error> {
    let mut len = 0;
    while !unread.is_empty() {
        match session.read_tls(&mut &buffer[unread.clone()])? {
            // The server has said goodbye, and the next read will find the end.
            0 => break,
            taken => unread.start += taken,
        }
        let ready = session.process_new_packets()?.plaintext_bytes_to_read();
        session.reader().read_exact(&mut buffer[len..len + ready])?;
        len += ready;
    }
    Ok(len)
}
