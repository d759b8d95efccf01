//! A connection's byte stream, whatever carries it.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::Shutdown;

use mio::net::TcpStream;

use super::layers::Layers;
use crate::handover::format::WebSocket;
use crate::job::cost;

/// It never blocks. One worker may read it while another writes.
pub(crate) struct Socket {
    pub tcp: TcpStream,
    layers: Option<Box<Layers>>,
}

/// The outcome of a read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Received {
    pub len: usize,
    /// Whether the socket had any, which the layers may have kept to themselves.
    pub found_bytes: bool,
    /// Whether there may be more, which no edge will announce.
    pub has_more: bool,
    /// The work that it took, as in [`cost`].
    pub cost: usize,
}

/// Why there is no more input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum End {
    /// The client has gone, whether in good order or not.
    Left,
    /// It broke a rule of TLS or WebSocket, as described.
    Refused(String),
}

impl Socket {
    pub(super) fn new(tcp: TcpStream, layers: Option<Box<Layers>>) -> Self {
        Self { tcp, layers }
    }

    pub fn is_tls(&self) -> bool {
        self.layers.as_ref().is_some_and(|layers| layers.is_tls())
    }

    /// What lies between the socket and the protocol, if that is not [TLS](Self::is_tls).
    pub fn hand_over(&self) -> Option<WebSocket> {
        self.layers.as_ref().map(|layers| layers.hand_over())
    }

    pub fn is_plain(&self) -> bool {
        self.layers.is_none()
    }

    /// Takes the handshakes one step on. Returns whether they are over, and the read that it made.
    pub fn shake_hands(&self, buffer: &mut [u8]) -> Result<(bool, Received), End> {
        let layers = self.layers.as_ref();
        layers.map_or(Ok((true, Received::default())), |it| it.shake_hands(&self.tcp, buffer))
    }

    /// Tells a client that has not begun its handshake what was expected, if it would understand.
    pub fn give_up_handshake(&self) {
        self.layers.iter().for_each(|layers| layers.demand_tls());
    }

    /// A greeting that went out in plain, the first time that this is asked. Clients wait for it
    /// to be repeated under TLS after their first PONG, as nats-server does.
    pub fn take_plain_greeting(&self) -> Option<Vec<u8>> {
        self.layers.as_ref()?.take_plain_greeting()
    }

    /// The DNS names and then the URIs of the client's certificate, if it has shown a valid one.
    pub fn certified_names(&self) -> Vec<String> {
        self.layers.as_ref().map(|layers| layers.certified_names()).unwrap_or_default()
    }

    #[inline]
    pub fn read(&self, buffer: &mut [u8]) -> Result<Received, End> {
        match &self.layers {
            None => read_plain(&self.tcp, buffer),
            Some(layers) => layers.read(&self.tcp, buffer),
        }
    }

    /// Returns how many bytes the kernel has taken, and the work that was. The rest must be offered
    /// again, unchanged, since some of it may have been encrypted already.
    #[inline]
    pub fn write(&self, slices: &[IoSlice]) -> io::Result<(usize, usize)> {
        match &self.layers {
            None => write_plain(&self.tcp, slices).map(|len| (len, cost::SYSTEM_CALL + len)),
            Some(layers) => layers.write(&self.tcp, slices),
        }
    }

    /// Whether an answer of the transport's own waits for room. The next read sends it.
    pub fn owes_answer(&self) -> bool {
        self.layers.as_ref().is_some_and(|layers| layers.owes_answer())
    }

    pub fn end_output(&self) {
        self.layers.iter().for_each(|layers| layers.say_goodbye(&self.tcp));
        // It fails only if the client has gone already.
        let _ = self.tcp.shutdown(Shutdown::Write);
    }
}

#[inline]
pub(crate) fn read_plain(mut tcp: &TcpStream, buffer: &mut [u8]) -> Result<Received, End> {
    let len = match tcp.read(buffer) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
        Ok(0) | Err(_) => return Err(End::Left),
        Ok(len) => len,
    };
    // A short read has emptied the socket, which saves asking again.
    Ok(Received {
        len,
        found_bytes: len > 0,
        has_more: len == buffer.len(),
        cost: cost::SYSTEM_CALL + len / 2,
    })
}

#[inline]
pub(super) fn write_plain(mut tcp: &TcpStream, slices: &[IoSlice]) -> io::Result<usize> {
    match tcp.write_vectored(slices) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        result => result,
    }
}
