//! The settings of TLS and WebSocket.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tungstenite::http::Uri;

use super::rules::{Place, Verdict, WAITS};
use super::{Config, ConfigError, values};
use crate::transport::Certificates;

/// Makes every client use TLS. All files are in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [tls] table, with a cert_file and a key_file")]
pub struct TlsConfig {
    /// The broker's certificate, followed by any intermediate ones.
    pub cert_file: PathBuf,
    /// That certificate's private key, unencrypted.
    pub key_file: PathBuf,
    /// Whether each client must show a certificate that an authority in `ca_file` has signed.
    #[serde(default)]
    pub verify: bool,
    /// The authorities for `verify`.
    #[serde(default)]
    pub ca_file: Option<PathBuf>,
    /// Whether the handshake comes before `INFO`, so that nothing is sent in plain.
    #[serde(default)]
    pub handshake_first: bool,
    /// How long a client may take over its handshake. Default: 2 seconds.
    #[serde(default = "handshake_timeout", deserialize_with = "values::duration")]
    pub timeout: Duration,
}

/// A second port, for clients that speak WebSocket.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [websocket] table, with a port")]
pub struct WebSocketConfig {
    /// The address to listen on. Default: [`Config::host`], whose rules it shares.
    #[serde(default, deserialize_with = "values::optional_host")]
    pub host: Option<IpAddr>,
    /// The port to listen on; 0 takes any free one.
    #[serde(deserialize_with = "values::port")]
    pub port: u16,
    /// Whether it uses [`Config::tls`]. Default: if there is one.
    #[serde(default)]
    pub tls: Option<bool>,
    /// The origins whose pages may connect, such as `https://app.example.com`, or `*` for all.
    #[serde(default)]
    pub allowed_origins: Vec<String>,
    /// How long a client may take over TLS and its HTTP request together. Default: 2 seconds.
    #[serde(default = "handshake_timeout", deserialize_with = "values::duration")]
    pub handshake_timeout: Duration,
}

/// nats-server's.
fn handshake_timeout() -> Duration {
    Duration::from_secs(2)
}

impl TlsConfig {
    /// TLS after a plain `INFO`, without client certificates.
    pub fn new(cert_file: impl Into<PathBuf>, key_file: impl Into<PathBuf>) -> Self {
        Self {
            cert_file: cert_file.into(),
            key_file: key_file.into(),
            verify: false,
            ca_file: None,
            handshake_first: false,
            timeout: handshake_timeout(),
        }
    }

    /// Reads the files, as a starting broker does, and says which cannot be used.
    pub fn check_files(&self) -> Result<(), ConfigError> {
        Certificates::load(self).map(drop)
    }
}

impl WebSocketConfig {
    /// A port that no web page may use, until its origin is allowed.
    pub fn new(port: u16) -> Self {
        let handshake_timeout = handshake_timeout();
        Self { host: None, port, tls: None, allowed_origins: Vec::new(), handshake_timeout }
    }
}

pub(super) fn check(config: &Config, line_of: &dyn Fn(Place) -> Option<usize>) -> Verdict {
    let tls = config.tls.as_ref().and_then(tls_flaw);
    let flaw = tls.or_else(|| websocket_flaw(config.websocket.as_ref()?, config));
    flaw.map_or(Ok(()), |(place, message)| Err(ConfigError { line: line_of(place), message }))
}

fn tls_flaw(tls: &TlsConfig) -> Option<(Place, String)> {
    let flaw = |key, message: &str| Some((Place::In("tls", key), message.to_owned()));
    match (tls.verify, &tls.ca_file) {
        (true, None) => flaw("verify", "verify needs a ca_file, to check certificates against"),
        (false, Some(_)) => flaw("ca_file", "ca_file has no effect without verify = true"),
        _ => timeout_flaw("tls", "timeout", tls.timeout),
    }
}

fn websocket_flaw(websocket: &WebSocketConfig, config: &Config) -> Option<(Place, String)> {
    let flaw = |key, message: &str| Some((Place::In("websocket", key), message.to_owned()));
    if let Some(origin) = websocket.allowed_origins.iter().find(|origin| !is_origin(origin)) {
        let hint = r#"write a scheme and a host, as in "https://app.example.com", or "*" for all"#;
        return flaw("allowed_origins", &format!("{origin:?} is not an origin; {hint}"));
    }
    match (websocket.tls, &config.tls) {
        (Some(true), None) => flaw("tls", "tls = true needs a [tls] table, for its certificate"),
        (Some(false), Some(tls)) if tls.verify => flaw(
            "tls",
            "tls = false would let clients in without the certificate that verify asks for",
        ),
        _ => timeout_flaw("websocket", "handshake_timeout", websocket.handshake_timeout),
    }
}

fn is_origin(text: &str) -> bool {
    let is_bare =
        |uri: Uri| uri.scheme().is_some() && uri.path_and_query().is_some_and(|it| it == "/");
    text == "*" || (!text.contains(['*', '@', '#']) && text.parse().is_ok_and(is_bare))
}

fn timeout_flaw(table: &'static str, key: &'static str, wait: Duration) -> Option<(Place, String)> {
    let [shown, least, most] = [wait, *WAITS.start(), *WAITS.end()].map(humantime::format_duration);
    let message = format!("{key} is {shown}; it must be from {least} to {most}");
    (!WAITS.contains(&wait)).then_some((Place::In(table, key), message))
}
