//! Connecting and logging in. This part blocks, with time-outs.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::decode::{Decoder, Event, MAX_HEAD_BYTES};
use crate::layers::{Layers, RECORD_BYTES};
use crate::server::Scheme;
use crate::{Error, Server};

const TIMEOUT: Duration = Duration::from_secs(10);
const READ_BYTES: usize = 4096;

/// How many clients to log in at once: few enough for any listen backlog.
pub const LOGINS_AT_ONCE: usize = 64;

impl Server {
    /// Logs in one client for each script of commands, and waits until the server has run them.
    pub(crate) fn log_in<S: AsRef<[u8]>>(
        &self,
        scripts: impl Iterator<Item = S>,
    ) -> Result<Vec<Client>, Error> {
        let mut clients = self.knock(scripts)?;
        clients.iter_mut().try_for_each(Client::await_pong)?;
        Ok(clients)
    }

    /// As [`Self::log_in`], without waiting for the answers.
    pub(crate) fn knock<S: AsRef<[u8]>>(
        &self,
        scripts: impl Iterator<Item = S>,
    ) -> Result<Vec<Client>, Error> {
        let unreachable = |cause| Error::Connect { address: self.address().to_owned(), cause };
        let addresses: Vec<SocketAddr> =
            self.address().to_socket_addrs().map_err(unreachable)?.collect();
        let connect = self.connect_command();
        let mut clients = Vec::new();
        for script in scripts {
            let mut client = Client::dial(&addresses).map_err(unreachable)?;
            client.speak_first(self)?;
            clients.push((client, script));
        }
        for (client, script) in &mut clients {
            client.await_greeting(self)?;
            client.send(&[connect.as_bytes(), script.as_ref()].concat())?;
        }
        Ok(clients.into_iter().map(|(client, _)| client).collect())
    }
}

/// A blocking connection.
pub struct Client {
    pub socket: TcpStream,
    pub layers: Layers,
    pub decoder: Decoder,
}

impl Client {
    fn dial(addresses: &[SocketAddr]) -> io::Result<Self> {
        let mut socket = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in addresses {
            socket = socket.or_else(|_| TcpStream::connect_timeout(address, TIMEOUT));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self { socket, layers: Layers::default(), decoder: Decoder::default() })
    }

    /// Begins the handshakes that come before the greeting.
    fn speak_first(&mut self, server: &Server) -> Result<(), Error> {
        let mut opening = Vec::new();
        if server.scheme == Scheme::Wss || server.handshake_first {
            self.layers.secure(server.tls_session()?);
            self.layers.seal(&[], &mut opening);
        }
        if matches!(server.scheme, Scheme::Ws | Scheme::Wss) {
            self.layers.upgrade(server.address(), &mut opening);
        }
        Ok(self.socket.write_all(&opening)?)
    }

    /// Reads the greeting, and begins TLS if that is its moment.
    fn await_greeting(&mut self, server: &Server) -> Result<(), Error> {
        let mut info = Value::Null;
        self.read_until(|event| {
            let Event::Info(json) = event else { return Ok(false) };
            info = serde_json::from_slice(json).map_err(|_| Error::unexpected(json))?;
            Ok(true)
        })?;
        let is_required = info["tls_required"] == true;
        if self.layers.is_plain() && (is_required || server.scheme == Scheme::Tls) {
            if !is_required && info["tls_available"] != true {
                return Err(Error::NoTls);
            }
            self.layers.secure(server.tls_session()?);
        }
        Ok(())
    }

    /// Sends commands and a `PING`, whose answer will show that they have been run.
    pub fn send(&mut self, commands: &[u8]) -> Result<(), Error> {
        self.write(&[commands, b"PING\r\n"].concat())
    }

    pub fn await_pong(&mut self) -> Result<(), Error> {
        self.read_until(|event| Ok(*event == Event::Pong))
    }

    pub fn read_until(
        &mut self,
        mut awaited: impl FnMut(&Event) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let mut buffer = [0; MAX_HEAD_BYTES + RECORD_BYTES + READ_BYTES];
        let (began, mut arrived) = (Instant::now(), false);
        while !arrived {
            if began.elapsed() > TIMEOUT {
                return Err(Error::Silent);
            }
            let held = self.decoder.resume(&mut buffer);
            let len = match self.socket.read(&mut buffer[held..][self.layers.landing(READ_BYTES)]) {
                Ok(0) => return Err(Error::Gone),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => self.layers.open(&mut buffer[held..], read?)?,
            };
            let mut answers = Vec::new();
            self.decoder.decode(&buffer[..held + len], |event| {
                if event == Event::Ping {
                    answers.extend_from_slice(b"PONG\r\n");
                }
                arrived |= awaited(&event)?;
                Ok(())
            })?;
            // Even without answers, a handshake may have its next step to send.
            self.write(&answers)?;
        }
        Ok(())
    }

    /// Leaves with a reset, which keeps no port in TIME_WAIT, so ports do not run out.
    pub fn reset(self) -> Result<(), Error> {
        Ok(socket2::SockRef::from(&self.socket).set_linger(Some(Duration::ZERO))?)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let mut sealed = Vec::new();
        self.layers.seal(bytes, &mut sealed);
        Ok(self.socket.write_all(&sealed)?)
    }
}
