//! Acts out a script over real sockets.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::script::{CLIENTS, Ending, Script, Step};
use crate::support::PATIENCE;
use crate::transcript::{Event, Order, Transcript};

/// Usually enough for the server to read one piece before the next arrives.
const PAUSE: Duration = Duration::from_micros(50);

/// Plays `script` to the server at `addr`, and leaves no connection behind.
pub fn play(script: &Script, addr: SocketAddr, order: Order) -> Transcript {
    let mut clients: [Client; CLIENTS] =
        std::array::from_fn(|_| Client { script, addr, socket: None, heard: Vec::new() });
    let mut cuts = Rng::with_seed(script.seed);
    for step in &script.steps {
        clients[step.client].perform(step, &mut cuts);
    }
    for client in &mut clients {
        client.hang_up();
    }
    Transcript::new(clients.map(|client| client.heard), order)
}

struct Client<'a> {
    script: &'a Script,
    addr: SocketAddr,
    socket: Option<BufReader<TcpStream>>,
    heard: Vec<Event>,
}

impl Client<'_> {
    fn perform(&mut self, step: &Step, cuts: &mut Rng) {
        let mut send = |last: &[u8]| self.send(&[&step.frames.concat(), last].concat(), cuts);
        match &step.ending {
            Ending::Flush => {
                send(b"PING\r\n");
                let is_ping = |frame: &&Vec<u8>| frame[..4].eq_ignore_ascii_case(b"PING");
                self.listen(1 + step.frames.iter().filter(is_ping).count());
                self.heard.push(Event::Flushed);
            }
            Ending::Offend(bytes) => {
                send(bytes);
                self.listen(usize::MAX);
            }
            Ending::HangUp(bytes) => {
                send(bytes);
                self.hang_up();
            }
        }
    }

    /// Sends `bytes` in a few pieces. Errors mean that the server has closed, which reading shows.
    fn send(&mut self, mut bytes: &[u8], cuts: &mut Rng) {
        let socket = self.socket.get_or_insert_with(|| {
            let socket = TcpStream::connect(self.addr).unwrap();
            socket.set_nodelay(true).unwrap();
            socket.set_read_timeout(Some(PATIENCE)).unwrap();
            BufReader::new(socket)
        });
        while cuts.u8(..3) > 0 {
            let piece = bytes.split_off(..cuts.usize(..=bytes.len())).unwrap();
            let _ = socket.get_mut().write_all(piece);
            thread::sleep(PAUSE);
        }
        let _ = socket.get_mut().write_all(bytes);
    }

    fn hang_up(&mut self) {
        if let Some(socket) = &self.socket {
            let _ = socket.get_ref().shutdown(Shutdown::Write);
            self.listen(usize::MAX);
        }
    }

    /// Records events until there have been this many PONGs or the connection is closed.
    fn listen(&mut self, mut pongs: usize) {
        while pongs > 0
            && let Some(socket) = &mut self.socket
        {
            let event = match read_event(socket) {
                Ok(event) => event,
                Err(error) if error.kind() == ErrorKind::ConnectionReset => Event::Closed,
                Err(error) => panic!(
                    "{error} on seed {} after {:#?} in\n{}",
                    self.script.seed, self.heard, self.script
                ),
            };
            match &event {
                Event::Line(line) if line == b"PONG\r\n" => pongs -= 1,
                Event::Closed => self.socket = None,
                _ => {}
            }
            self.heard.push(event);
        }
    }
}

fn read_event(socket: &mut BufReader<TcpStream>) -> std::io::Result<Event> {
    let mut line = Vec::new();
    if socket.read_until(b'\n', &mut line)? == 0 {
        return Ok(Event::Closed);
    }
    if !line.starts_with(b"MSG ") && !line.starts_with(b"HMSG ") {
        return Ok(Event::Line(line));
    }
    Event::message(&line, |len| {
        let mut body = vec![0; len];
        socket.read_exact(&mut body).map(|()| body)
    })
}
