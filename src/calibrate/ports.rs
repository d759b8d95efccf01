//! A broker's port for any transport, and the generator's way to it.

use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tempo_admission::Transport;
use tempo_broker::{Broker, Config, TlsConfig, WebSocketConfig};
use tempo_load::Server;

use crate::pki::Certificate;

/// The generator opens all of its connections before it shakes the first hand.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Ports {
    certificate: Certificate,
    _folder: TempDir,
}

impl Ports {
    pub fn new() -> Result<Self> {
        let folder = TempDir::new().context("cannot make a folder for a certificate")?;
        Ok(Self { certificate: Certificate::write(folder.path())?, _folder: folder })
    }

    /// A broker on free ports of loopback, whose costliest transport is `transport`.
    pub fn config(&self, transport: Transport) -> Config {
        let Certificate { cert_file, key_file } = &self.certificate;
        let tls = TlsConfig { timeout: HANDSHAKE_TIMEOUT, ..TlsConfig::new(cert_file, key_file) };
        let websocket =
            WebSocketConfig { handshake_timeout: HANDSHAKE_TIMEOUT, ..WebSocketConfig::new(0) };
        Config {
            port: 0,
            tls: transport.tls.then_some(tls),
            websocket: transport.websocket.then_some(websocket),
            login_timeout: HANDSHAKE_TIMEOUT,
            ..Config::default()
        }
    }

    /// Such a broker, as it is reached by that transport.
    pub fn server(&self, broker: &Broker) -> Result<Server> {
        let server: Server = broker.websocket_url().unwrap_or_else(|| broker.url()).parse()?;
        let is_encrypted = broker.url().starts_with("tls:");
        Ok(if is_encrypted { server.trusting(&self.certificate.cert_file)? } else { server })
    }
}
