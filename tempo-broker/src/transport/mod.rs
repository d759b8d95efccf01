//! What may lie between a socket and the protocol: TLS, WebSocket, or one inside the other.

mod frames;
mod layers;
pub mod pem;
mod sender;
mod socket;
mod tls;
mod upgrade;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use mio::net::TcpStream;
use tempo_core::time::{Nanos, nanos};

use self::layers::Layers;
pub(crate) use self::socket::{End, Received, Socket, read_plain};
pub(crate) use self::tls::Certificates;
use self::upgrade::Upgrade;
use crate::budget::Budget;
use crate::config::{Config, ConfigError};
use crate::handover::format::WebSocket;
use crate::protocol::{Security, reply};

/// What the clients of one port speak.
#[derive(Clone)]
pub(crate) struct Transport {
    certificates: Option<Certificates>,
    /// For a WebSocket port, the origins that it lets in.
    origins: Option<Arc<[String]>>,
    /// Whether `INFO` goes out in plain, ahead of any handshake.
    greets_first: bool,
    /// What `INFO` says of TLS.
    pub security: Security,
    /// How long all of a connection's handshakes may take.
    pub timeout: Nanos,
}

impl Transport {
    /// The client port, and then the WebSocket port if there is one. It reads the certificates.
    pub fn of_each_port(config: &Config) -> Result<Vec<(SocketAddr, Self)>, ConfigError> {
        let tls = config.tls.as_ref();
        let certificates = tls.map(Certificates::load).transpose()?;
        let clients = Self {
            certificates: certificates.clone(),
            origins: None,
            greets_first: tls.is_none_or(|tls| !tls.handshake_first),
            security: Security {
                tls_required: tls.is_some(),
                tls_verify: tls.is_some_and(|tls| tls.verify),
            },
            timeout: tls.map_or(0, |tls| nanos(tls.timeout)),
        };
        let mut ports = vec![(SocketAddr::new(config.host, config.port), clients)];
        ports.extend(config.websocket.iter().map(|websocket| {
            let transport = Self {
                certificates: certificates.clone().filter(|_| websocket.tls != Some(false)),
                origins: Some(websocket.allowed_origins[..].into()),
                greets_first: false,
                // The URL's scheme has settled that, and a client told otherwise might start TLS twice.
                security: Security::default(),
                timeout: nanos(websocket.handshake_timeout),
            };
            (SocketAddr::new(websocket.host.unwrap_or(config.host), websocket.port), transport)
        }));
        Ok(ports)
    }

    pub fn is_tls(&self) -> bool {
        self.certificates.is_some()
    }

    /// Readies a connection of an earlier broker, whose `port` this one may no longer have.
    pub fn resume(
        port: Option<&Self>,
        tcp: TcpStream,
        websocket: Option<WebSocket>,
        buffers: &Arc<Budget>,
    ) -> Socket {
        let origins = || port.and_then(|port| port.origins.clone()).unwrap_or_default();
        let layers = websocket.map(|state| Layers::resume(state, Upgrade::new(origins()), buffers));
        Socket::new(tcp, layers.map(Box::new))
    }

    pub fn is_websocket(&self) -> bool {
        self.origins.is_some()
    }

    /// The scheme of the port's URL.
    pub fn scheme(&self) -> &'static str {
        match (self.is_websocket(), self.certificates.is_some()) {
            (false, false) => "nats",
            (false, true) => "tls",
            (true, false) => "ws",
            (true, true) => "wss",
        }
    }

    /// What a client beyond `max_connections` can be told without a handshake.
    pub fn too_many(&self, greeting: &[u8]) -> Vec<u8> {
        match (self.greets_first, &self.certificates) {
            (true, _) => [greeting, reply::MAX_CONNECTIONS].concat(),
            (false, None) => upgrade::TOO_MANY.response(),
            (false, Some(_)) => Vec::new(),
        }
    }

    /// Readies a new connection. Returns its greeting too, unless the socket sees to that.
    pub fn wrap(
        &self,
        tcp: TcpStream,
        greeting: Vec<u8>,
        buffers: &Arc<Budget>,
    ) -> io::Result<(Socket, Option<Vec<u8>>)> {
        let tls = self.certificates.as_ref().map(Certificates::accept).transpose()?;
        let upgrade = self.origins.clone().map(Upgrade::new);
        if tls.is_none() && upgrade.is_none() {
            return Ok((Socket::new(tcp, None), Some(greeting)));
        }
        let layers = Layers::new(tls, upgrade, buffers);
        let greeting = if self.greets_first {
            layers.greet_in_plain(greeting);
            None
        } else {
            Some(greeting)
        };
        Ok((Socket::new(tcp, Some(Box::new(layers))), greeting))
    }
}
