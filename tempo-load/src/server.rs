//! Where a server is, and what it takes to be let in.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CipherSuite, ClientConfig, ClientConnection, RootCertStore};
use serde_json::json;

use crate::Error;

/// A NATS server, parsed from `SCHEME://[USER:PASSWORD@ | TOKEN@]HOST[:PORT]`.
///
/// The scheme is `nats`, `tls`, `ws` or `wss`. TLS also needs [`Self::trusting`].
#[derive(Clone)]
pub struct Server {
    pub(crate) scheme: Scheme,
    host: String,
    address: String,
    pub(crate) login: Option<String>,
    tls: Option<Arc<ClientConfig>>,
    /// Whether it expects the TLS handshake before its greeting, as `wss` always does.
    pub handshake_first: bool,
    /// Its process, if on this machine, so that its CPU and memory can be measured.
    pub pid: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scheme {
    /// TLS if the greeting demands it.
    Nats,
    Tls,
    Ws,
    Wss,
}

impl FromStr for Server {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self, Error> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("nats", url));
        let (scheme, usual_port) = match scheme {
            "nats" => (Scheme::Nats, 4222_u16),
            "tls" => (Scheme::Tls, 4222),
            "ws" => (Scheme::Ws, 80),
            "wss" => (Scheme::Wss, 443),
            _ => return Err(Error::Url),
        };
        let rest = rest.trim_end_matches('/');
        let (login, place) =
            rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let (host, port) = match place.rsplit_once(':') {
            Some((host, port)) if !place.ends_with(']') => {
                (host, port.parse().map_err(|_| Error::Url)?)
            }
            _ => (place, usual_port),
        };
        if host.is_empty() {
            return Err(Error::Url);
        }
        Ok(Self {
            scheme,
            host: host.trim_matches(['[', ']']).to_owned(),
            address: format!("{host}:{port}"),
            login: login.map(str::to_owned),
            tls: None,
            handshake_first: false,
            pid: None,
        })
    }
}

impl Server {
    /// Its host and port.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Accepts a certificate that an authority in this PEM file has signed, wherever TLS is used.
    pub fn trusting(self, ca_pem: &Path) -> Result<Self, Error> {
        let authorities = authorities(ca_pem)
            .map_err(|cause| Error::Authority { file: ca_pem.into(), cause: cause.to_string() })?;
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, and none is measured"
        )]
        let mut provider = rustls::crypto::ring::default_provider();
        // Go's servers choose this cipher and others follow the client, so all do the same work.
        provider
            .cipher_suites
            .sort_by_key(|it| it.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(authorities)
            .with_no_client_auth();
        // Each connection stands for a different client.
        config.resumption = Resumption::disabled();
        Ok(Self { tls: Some(config.into()), ..self })
    }

    pub(crate) fn tls_session(&self) -> Result<ClientConnection, Error> {
        let name = ServerName::try_from(self.host.clone()).map_err(|_| Error::Url)?;
        Ok(ClientConnection::new(self.tls.clone().ok_or(Error::NoAuthority)?, name)?)
    }

    pub(crate) fn connect_command(&self) -> String {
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

fn authorities(file: &Path) -> Result<RootCertStore, Box<dyn std::error::Error>> {
    let text = std::fs::read(file)?;
    let mut store = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(text.strip_prefix(BOM).unwrap_or(&text)) {
        store.add(certificate?)?;
    }
    if store.is_empty() { Err("it holds no certificate".into()) } else { Ok(store) }
}

const BOM: &[u8] = "\u{feff}".as_bytes();

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_give_an_address_and_a_login() {
        for (url, address, login) in [
            ("host", "host:4222", r#""name""#),
            ("tls://[::1]", "[::1]:4222", r#""name""#),
            ("wss://host", "host:443", r#""name""#),
            ("ws://secret@host:1/", "host:1", r#""auth_token":"secret""#),
            ("nats://me:p@\"ss@[::1]:2", "[::1]:2", r#""pass":"p@\"ss""#),
        ] {
            let server: Server = url.parse().unwrap();
            assert_eq!(server.address(), address);
            assert!(server.connect_command().contains(login), "{url}");
        }
        for url in ["", "nats://", "http://host", "host:port", "host:70000"] {
            assert!(url.parse::<Server>().is_err(), "{url}");
        }
    }
}
