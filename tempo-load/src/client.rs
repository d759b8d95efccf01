//! Finding a server and logging in. This part blocks, with time-outs.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::str::FromStr;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::Error;
use crate::decode::{Decoder, Event, MAX_HEAD_BYTES};

const TIMEOUT: Duration = Duration::from_secs(10);

/// How many clients to log in at once: few enough for any listen backlog.
pub const LOGINS_AT_ONCE: usize = 64;

/// A NATS server, parsed from `nats://[USER:PASSWORD@ | TOKEN@]HOST[:PORT]`.
#[derive(Clone)]
pub struct Server {
    address: String,
    login: Option<String>,
    /// Its process, if on this machine, so that its CPU and memory can be measured.
    pub pid: Option<u32>,
}

impl FromStr for Server {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self, Error> {
        let rest = url.strip_prefix("nats://").unwrap_or(url).trim_end_matches('/');
        let (login, place) =
            rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let (host, port) = match place.rsplit_once(':') {
            Some((host, port)) if !place.ends_with(']') => {
                (host, port.parse().map_err(|_| Error::Url)?)
            }
            _ => (place, 4222_u16),
        };
        if host.is_empty() || rest.contains("://") {
            return Err(Error::Url);
        }
        Ok(Self { address: format!("{host}:{port}"), login: login.map(str::to_owned), pid: None })
    }
}

impl Server {
    /// Its host and port.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Logs in one client for each script of commands, and waits until the server has run them.
    pub(crate) fn log_in<S: AsRef<[u8]>>(
        &self,
        scripts: impl Iterator<Item = S>,
    ) -> Result<Vec<Client>, Error> {
        let unreachable = |cause| Error::Connect { address: self.address.clone(), cause };
        let addresses: Vec<SocketAddr> =
            self.address.to_socket_addrs().map_err(unreachable)?.collect();
        let connect = self.connect_command();
        let mut clients = Vec::new();
        for script in scripts {
            clients.push((Client::dial(&addresses).map_err(unreachable)?, script));
        }
        for (client, script) in &mut clients {
            client.await_greeting()?;
            client.send(&[connect.as_bytes(), script.as_ref()].concat())?;
        }
        clients.into_iter().map(|(mut client, _)| client.await_pong().map(|()| client)).collect()
    }

    fn connect_command(&self) -> String {
        let mut options =
            json!({"name": "tempo-load", "verbose": false, "pedantic": false, "headers": true});
        match self.login.as_deref().map(|login| (login, login.split_once(':'))) {
            Some((_, Some((user, password)))) => {
                (options["user"], options["pass"]) = (user.into(), password.into())
            }
            Some((token, None)) => options["auth_token"] = token.into(),
            None => {}
        }
        format!("CONNECT {options}\r\n")
    }
}

/// A blocking connection that expects no messages.
pub struct Client {
    pub socket: TcpStream,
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
        Ok(Self { socket, decoder: Decoder::default() })
    }

    /// Sends commands and a `PING`, whose answer will show that they have been run.
    pub fn send(&mut self, commands: &[u8]) -> Result<(), Error> {
        Ok(self.socket.write_all(&[commands, b"PING\r\n"].concat())?)
    }

    pub fn await_pong(&mut self) -> Result<(), Error> {
        self.read_until(|event| Ok(*event == Event::Pong))
    }

    fn await_greeting(&mut self) -> Result<(), Error> {
        self.read_until(|event| {
            let Event::Info(json) = event else { return Ok(false) };
            let info: Value = serde_json::from_slice(json).map_err(|_| Error::unexpected(json))?;
            if info["tls_required"] == true { Err(Error::Tls) } else { Ok(true) }
        })
    }

    fn read_until(&mut self, awaited: impl Fn(&Event) -> Result<bool, Error>) -> Result<(), Error> {
        let mut buffer = [0; MAX_HEAD_BYTES + 1024];
        let (began, mut arrived) = (Instant::now(), false);
        while !arrived {
            if began.elapsed() > TIMEOUT {
                return Err(Error::Silent);
            }
            let held = self.decoder.resume(&mut buffer);
            let len = match self.socket.read(&mut buffer[held..]) {
                Ok(0) => return Err(Error::Gone),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read?,
            };
            self.decoder.decode(&buffer[..held + len], |event| {
                if event == Event::Ping {
                    self.socket.write_all(b"PONG\r\n")?;
                }
                arrived |= awaited(&event)?;
                Ok(())
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_give_an_address_and_a_login() {
        for (url, address, login) in [
            ("host", "host:4222", r#""name""#),
            ("nats://[::1]", "[::1]:4222", r#""name""#),
            ("nats://secret@host:1/", "host:1", r#""auth_token":"secret""#),
            ("nats://me:p@\"ss@[::1]:2", "[::1]:2", r#""pass":"p@\"ss""#),
        ] {
            let server: Server = url.parse().unwrap();
            assert_eq!(server.address(), address);
            assert!(server.connect_command().contains(login), "{url}");
        }
        for url in ["", "nats://", "tls://host", "host:port", "host:70000"] {
            assert!(url.parse::<Server>().is_err(), "{url}");
        }
    }
}
