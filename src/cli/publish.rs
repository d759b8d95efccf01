//! `tempo pub`.
//!
//! This command speaks the protocol itself, because its exit status promises that the broker has
//! the message. Only a PONG says so, and async-nats cannot wait for one: its `flush` returns as
//! soon as the bytes are in the socket.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::ServerInfo;
use clap::Args;
use rustls::{ClientConnection, StreamOwned};

use super::arguments::{self, Outgoing, Server};
use super::client::refusal;

/// Far more than any INFO line, in case the port belongs to something else.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// A socket, with or without TLS.
trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

type Link = BufReader<Box<dyn Stream>>;

/// Publish a message, and wait until the broker has it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Publish {
    #[command(flatten)]
    message: Outgoing,

    /// Ask for replies on this subject
    #[arg(long, value_name = "SUBJECT", value_parser = arguments::literal_subject)]
    reply: Option<String>,

    /// How long the broker may stay silent or read nothing
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = arguments::timeout)]
    timeout: Duration,

    #[command(flatten)]
    server: Server,
}

const EXAMPLES: &str = "\
Examples:
  tempo pub orders.created hello
  tempo pub orders.created -H Content-Type:application/json < order.json
  tempo pub ticks '' --count 1000";

impl Publish {
    /// Succeeds only if the broker has confirmed every message.
    pub fn run(self) -> Result<()> {
        let body = self.message.read_body()?;
        let login = self.server.login.choose(&self.server.address)?;
        let (mut broker, info) = self.connect().map_err(|cause| self.server.unreachable(cause))?;
        self.message.check_size(&body, info.max_payload)?;

        let hello = login.connect_line(&info.nonce)?;
        match self.send(broker.get_mut(), &hello, &self.frame(&body)).map_err(Failure::from) {
            Err(Failure::TimedOut) => Err(Failure::TimedOut),
            // A broker that hangs up in mid-write has usually said why.
            Ok(()) | Err(_) => await_pong(&mut broker),
        }
        .map_err(|failure| match failure {
            Failure::Refused(text) => refusal(&text),
            _ => anyhow!("the broker at {} did not confirm the message: {failure}", self.server),
        })
    }

    fn connect(&self) -> Result<(Link, ServerInfo)> {
        let address = &self.server.address;
        let mut stream = Err(ErrorKind::AddrNotAvailable.into());
        for candidate in (address.host(), address.port()).to_socket_addrs()? {
            stream =
                stream.or_else(|_: io::Error| TcpStream::connect_timeout(&candidate, self.timeout));
        }
        let stream = stream?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.timeout))?;
        stream.set_write_timeout(Some(self.timeout))?;

        if self.server.tls.tlsfirst {
            let mut broker = self.secure(stream)?;
            return read_info(&mut broker).map(|info| (broker, info));
        }
        // Byte by byte, so that what follows is left for whichever stream is chosen.
        let info = read_info(&mut BufReader::with_capacity(1, &stream))?;
        if info.tls_required || self.server.insists_on_tls() {
            ensure!(info.tls_required || info.tls_available, "it does not offer TLS");
            return Ok((self.secure(stream)?, info));
        }
        Ok((BufReader::new(Box::new(stream)), info))
    }

    fn secure(&self, mut stream: TcpStream) -> Result<Link> {
        let name = self.server.address.host().to_owned().try_into()?;
        let mut session = ClientConnection::new(Arc::new(self.server.tls.config()?), name)?;
        while session.is_handshaking() {
            session.complete_io(&mut stream).map_err(Failure::from)?;
        }
        Ok(BufReader::new(Box::new(StreamOwned::new(session, stream))))
    }

    fn frame(&self, body: &[u8]) -> Vec<u8> {
        let subjects = match &self.reply {
            Some(reply) => format!("{} {reply}", self.message.subject),
            None => self.message.subject.clone(),
        };
        let headers = self.message.header_block();
        let head = match headers.len() {
            0 => format!("PUB {subjects} {}\r\n", body.len()),
            size => format!("HPUB {subjects} {size} {}\r\n{headers}", size + body.len()),
        };
        [head.as_bytes(), body, b"\r\n"].concat()
    }

    fn send(&self, stream: &mut dyn Stream, hello: &str, frame: &[u8]) -> io::Result<()> {
        let mut out = BufWriter::new(stream);
        out.write_all(hello.as_bytes())?;
        for _ in 0..self.message.count.get() {
            out.write_all(frame)?;
        }
        out.write_all(b"PING\r\n")?;
        out.flush()
    }
}

fn read_info(broker: &mut impl BufRead) -> Result<ServerInfo> {
    read_line(broker)?
        .strip_prefix("INFO")
        .and_then(|json| serde_json::from_str(json).ok())
        .context("what listens there does not speak NATS")
}

fn await_pong(broker: &mut Link) -> Result<(), Failure> {
    loop {
        match read_line(broker)?.as_str() {
            "PONG" => return Ok(()),
            "PING" => broker.get_mut().write_all(b"PONG\r\n")?,
            _ => {}
        }
    }
}

fn read_line(broker: &mut impl BufRead) -> Result<String, Failure> {
    let mut line = Vec::new();
    if broker.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
        return Err(Failure::Closed);
    }
    let line = String::from_utf8_lossy(line.trim_ascii_end());
    match line.strip_prefix("-ERR") {
        Some(text) => Err(Failure::Refused(text.trim_matches([' ', '\'']).to_owned())),
        None => Ok(line.into_owned()),
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Refused(String),
    #[error("the connection was closed")]
    Closed,
    #[error("timed out")]
    TimedOut,
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            // This is how Unix reports that a socket's time-out has passed.
            ErrorKind::WouldBlock => Self::TimedOut,
            _ => Self::Io(error),
        }
    }
}
