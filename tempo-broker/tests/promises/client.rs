//! A blocking NATS client that reads and writes only when it is told to.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use socket2::SockRef;

use crate::carrier::Stream;
use crate::fixture::{KIB, PATIENCE};

/// What all the clients of one broker have sent and seen.
#[derive(Default)]
pub struct Ledger {
    pub published: AtomicU64,
    pub seen: AtomicU64,
}

#[derive(Debug, PartialEq)]
pub enum Frame {
    Message(Message),
    /// Any other line, without its end.
    Line(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub subject: String,
    pub sid: String,
    pub reply: Option<String>,
    pub headers: Vec<u8>,
    pub payload: Vec<u8>,
}

/// Frames to send in one piece.
#[derive(Clone, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    messages: u64,
}

impl Batch {
    pub fn messages(&self) -> u64 {
        self.messages
    }

    pub fn add(&mut self, subject: &str, reply: Option<&str>, headers: &[u8], payload: &[u8]) {
        let reply = reply.map(|reply| format!(" {reply}")).unwrap_or_default();
        let line = match headers.len() {
            0 => format!("PUB {subject}{reply} {}\r\n", payload.len()),
            len => format!("HPUB {subject}{reply} {len} {}\r\n", len + payload.len()),
        };
        for part in [line.as_bytes(), headers, payload, b"\r\n"] {
            self.bytes.extend_from_slice(part);
        }
        self.messages += 1;
    }
}

pub struct Client {
    tcp: TcpStream,
    /// The same connection, with whatever lies on it.
    socket: BufReader<Box<dyn Stream>>,
    unsent: Batch,
    ledger: Arc<Ledger>,
    pub answers_pings: bool,
    pub pings_seen: usize,
    /// Otherwise it passes over the broker's events, which any subscriber to `>` may get.
    pub takes_events: bool,
}

pub fn dial(address: SocketAddr) -> TcpStream {
    let tcp = TcpStream::connect(address).unwrap();
    tcp.set_nodelay(true).unwrap();
    tcp.set_read_timeout(Some(PATIENCE)).unwrap();
    tcp.set_write_timeout(Some(PATIENCE)).unwrap();
    // Left to grow, the kernel's buffer would hide an unknown part of a backlog.
    SockRef::from(&tcp).set_recv_buffer_size(256 * KIB).unwrap();
    tcp
}

impl Client {
    /// Connects, and reads the `INFO` line.
    pub fn open(address: SocketAddr, ledger: Arc<Ledger>) -> Self {
        let tcp = dial(address);
        let mut client = Self::over(tcp.try_clone().unwrap(), Box::new(tcp), ledger);
        assert!(client.line().starts_with("INFO {"));
        client
    }

    pub fn over(tcp: TcpStream, stream: Box<dyn Stream>, ledger: Arc<Ledger>) -> Self {
        Self {
            tcp,
            socket: BufReader::with_capacity(64 * KIB, stream),
            unsent: Batch::default(),
            ledger,
            answers_pings: true,
            pings_seen: 0,
            takes_events: false,
        }
    }

    // Sending. Frames are gathered until there are many, or until the client reads.

    pub fn command(&mut self, line: &str) {
        self.unsent.bytes.extend_from_slice(format!("{line}\r\n").as_bytes());
    }

    pub fn publish(&mut self, subject: &str, payload: &[u8]) {
        self.publish_with(subject, None, &[], payload);
    }

    pub fn publish_with(&mut self, to: &str, reply: Option<&str>, headers: &[u8], payload: &[u8]) {
        self.unsent.add(to, reply, headers, payload);
        if self.unsent.bytes.len() >= 128 * KIB {
            self.send();
        }
    }

    pub fn send(&mut self) {
        let batch = std::mem::take(&mut self.unsent);
        assert!(self.try_send(&batch), "the broker closed a connection that was sending");
    }

    /// Returns false if the broker has closed the connection.
    pub fn try_send(&mut self, batch: &Batch) -> bool {
        self.ledger.published.fetch_add(batch.messages, Relaxed);
        let stream = self.socket.get_mut();
        unless_closed(stream.write_all(&batch.bytes).and_then(|()| stream.flush())).is_some()
    }

    /// Sends the first half of a message of `size` bytes.
    pub fn send_half(&mut self, subject: &str, size: usize) {
        self.command(&format!("PUB {subject} {size}"));
        self.unsent.bytes.extend_from_slice(&vec![b'x'; size / 2]);
        self.send();
    }

    /// Sends the rest of that message, whose `size` is even.
    pub fn finish_half(&mut self, size: usize) {
        self.command(&"x".repeat(size / 2));
        self.unsent.messages += 1;
        self.send();
    }

    /// Returns once the broker has the subscription.
    pub fn subscribe(&mut self, arguments: &str) {
        self.command(&format!("SUB {arguments}"));
        assert_eq!(self.flush(), []);
    }

    // Receiving.

    /// The next frame that is not a PING, or `None` at the end of the stream.
    pub fn frame(&mut self) -> Option<Frame> {
        self.send();
        loop {
            let mut line = String::new();
            unless_closed(self.socket.read_line(&mut line))?;
            match line.strip_suffix("\r\n")? {
                "PING" => self.pinged(),
                line if line.starts_with("MSG ") || line.starts_with("HMSG ") => {
                    let message = self.read_message(line)?;
                    if self.takes_events || !message.subject.starts_with("$TEMPO.events.") {
                        return Some(Frame::Message(message));
                    }
                }
                line => return Some(Frame::Line(line.to_owned())),
            }
        }
    }

    #[track_caller]
    pub fn message(&mut self) -> Message {
        match self.frame() {
            Some(Frame::Message(message)) => message,
            other => panic!("expected a message, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        match self.frame() {
            Some(Frame::Line(line)) => line,
            other => panic!("expected a line, got {other:?}"),
        }
    }

    /// Sends a PING, and returns the messages that come before its PONG.
    #[track_caller]
    pub fn flush(&mut self) -> Vec<Message> {
        self.command("PING");
        self.until_pong()
    }

    #[track_caller]
    pub fn until_pong(&mut self) -> Vec<Message> {
        let mut messages = Vec::new();
        loop {
            match self.frame() {
                Some(Frame::Message(message)) => messages.push(message),
                Some(Frame::Line(line)) if line == "PONG" => return messages,
                other => panic!("expected a message or PONG, got {other:?}"),
            }
        }
    }

    /// The messages up to the end of the stream.
    pub fn until_closed(&mut self) -> Vec<Message> {
        // Writing to a closed socket would reset it, and lose what is still on its way.
        self.answers_pings = false;
        let message =
            |frame| if let Frame::Message(message) = frame { Some(message) } else { None };
        std::iter::from_fn(|| self.frame()).filter_map(message).collect()
    }

    /// Counts frames as long as `frame` without parsing them, until a PONG ends what has come.
    pub fn skim_until_pong(&mut self, frame: &str) {
        let (mut bytes, mut tail) = (0, Vec::new());
        while !tail.ends_with(b"PONG\r\n") {
            let piece = self.socket.fill_buf().unwrap();
            let len = piece.len();
            assert!(len > 0, "the broker closed a subscriber");
            tail.extend_from_slice(&piece[len.saturating_sub(6)..]);
            self.socket.consume(len);
            bytes += len;
        }
        assert_eq!((bytes - 6) % frame.len(), 0);
        self.ledger.seen.fetch_add(((bytes - 6) / frame.len()) as u64, Relaxed);
    }

    /// Returns a function that sends a PING, for use while another thread reads.
    pub fn pinger(&self) -> impl FnOnce() + use<> {
        let mut socket = self.tcp.try_clone().unwrap();
        move || socket.write_all(b"PING\r\n").unwrap()
    }

    /// Closes its side, and reads what the broker still has for it.
    pub fn leave(mut self) {
        self.send();
        // It fails if the broker has closed first.
        let _ = self.tcp.shutdown(Shutdown::Write);
        self.until_closed();
    }

    fn pinged(&mut self) {
        self.pings_seen += 1;
        if self.answers_pings {
            unless_closed(self.socket.get_mut().write_all(b"PONG\r\n"));
        }
    }

    fn read_message(&mut self, line: &str) -> Option<Message> {
        let mut fields: Vec<_> = line.split(' ').collect();
        let has_headers = fields[0] == "HMSG";
        let mut size = || fields.pop().unwrap().parse::<usize>().unwrap();
        let (total, header_len) = (size(), if has_headers { size() } else { 0 });
        let mut payload = vec![0; total + 2];
        unless_closed(self.socket.read_exact(&mut payload))?;
        assert_eq!(payload.split_off(total), b"\r\n", "after {line}");
        self.ledger.seen.fetch_add(1, Relaxed);
        Some(Message {
            subject: fields[1].to_owned(),
            sid: fields[2].to_owned(),
            reply: fields.get(3).map(|&reply| reply.to_owned()),
            headers: payload.drain(..header_len).collect(),
            payload,
        })
    }
}

#[track_caller]
fn unless_closed<T>(result: std::io::Result<T>) -> Option<T> {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match result {
        Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof) => None,
        result => Some(result.expect("the broker neither reads nor writes")),
    }
}
