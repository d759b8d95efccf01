//! One non-blocking connection: what it reads, and what it still has to write.

use std::io::{self, Read, Write};

use mio::net::TcpStream;

use crate::Error;
use crate::client::Client;
use crate::decode::{Decoder, Event};
use crate::frames::Batch;
use crate::inbox::{Inbox, Stopwatch};
use crate::layers::Layers;
use crate::schedule::Nanos;

pub struct Connection {
    pub socket: TcpStream,
    layers: Layers,
    decoder: Decoder,
    pub inboxes: Vec<Inbox>,
    /// What goes out before any further message, as the socket is to get it: the rest of a frame or
    /// of a sealed batch, `PONG`s and replies.
    outbox: Vec<u8>,
    /// How much of that has gone.
    flushed: usize,
    /// Whether a write may succeed. Only the poller sets it.
    pub writable: bool,
    /// Whether the server has closed the connection.
    pub closed: bool,
}

impl Connection {
    pub fn new(client: Client, inboxes: Vec<Inbox>) -> io::Result<Self> {
        client.socket.set_nonblocking(true)?;
        crate::system::tune(&client.socket)?;
        let socket = TcpStream::from_std(client.socket);
        Ok(Self {
            socket,
            layers: client.layers,
            decoder: client.decoder,
            inboxes,
            outbox: Vec::new(),
            flushed: 0,
            writable: true,
            closed: false,
        })
    }

    /// Reads at most `limit` bytes by way of `buffer`, deals with them, and returns how many.
    pub fn read(
        &mut self,
        buffer: &mut [u8],
        limit: usize,
        stopwatches: &mut [Option<Stopwatch>],
        clock: impl Fn() -> Nanos,
    ) -> Result<usize, Error> {
        let held = self.decoder.resume(buffer);
        let len = match self.socket.read(&mut buffer[held..][self.layers.landing(limit)]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(0),
            Ok(0) | Err(_) => {
                self.closed = true;
                return Ok(0);
            }
            Ok(len) => len,
        };
        let opened = self.layers.open(&mut buffer[held..], len)?;
        let (now, sealed) = (clock(), self.outbox.len());
        self.decoder.decode(&buffer[..held + opened], |event| match event {
            Event::Messages(run) => {
                let stream = run.first.stream();
                let inbox = self.inboxes.iter_mut().find(|inbox| inbox.stream == stream);
                let inbox = inbox.ok_or_else(|| Error::unexpected(run.addresses))?;
                inbox.receive(&run, now, stopwatches[stream].as_mut(), &mut self.outbox)
            }
            Event::Ping => Ok(self.outbox.write_all(b"PONG\r\n")?),
            Event::Pong | Event::Info(_) => Ok(()),
        })?;
        if !self.layers.is_plain() && self.outbox.len() > sealed {
            let answers = self.outbox.split_off(sealed);
            self.layers.seal(&answers, &mut self.outbox);
        }
        self.flush();
        Ok(len)
    }

    /// Writes the outbox, and says whether the socket may take more.
    pub fn flush(&mut self) -> bool {
        if self.writable && !self.outbox.is_empty() {
            self.flushed += write(&self.socket, &self.outbox[self.flushed..]);
            self.writable = self.flushed == self.outbox.len();
            // Moving a long backlog of replies after every write would keep it from ever shrinking.
            if self.flushed >= self.outbox.len() / 2 {
                self.outbox.drain(..std::mem::take(&mut self.flushed));
            }
        }
        self.writable
    }

    /// Writes as much as fits, after a successful [`Self::flush`]. Returns how many messages.
    pub fn publish(&mut self, batch: &Batch) -> u64 {
        if !self.layers.is_plain() {
            // What has been sealed cannot be taken back, so all of it counts as begun.
            self.layers.seal(batch.bytes, &mut self.outbox);
            self.flush();
            return batch.cut(batch.bytes.len()).0;
        }
        let written = write(&self.socket, batch.bytes);
        self.writable = written == batch.bytes.len();
        let (messages, unfinished) = batch.cut(written);
        self.outbox.extend_from_slice(unfinished);
        messages
    }
}

/// A broken socket looks full. Reading finds out, and may first find the server's reason.
fn write(mut socket: &TcpStream, bytes: &[u8]) -> usize {
    socket.write(bytes).unwrap_or(0)
}
