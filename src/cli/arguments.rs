//! Arguments that several client commands share.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::{self, Read};
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::{HeaderName, HeaderValue, ServerAddr};
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Args, Command};
use tempo_broker::subject;

use super::login::LoginOptions;
use super::tls::ClientTls;

/// No broker accepts a larger message, so endless input need not be read to its end.
const MAX_BODY_BYTES: u64 = 64 << 20;

/// The broker that a command talks to.
#[derive(Args)]
pub struct Server {
    /// The broker's URL, or HOST:PORT
    #[arg(short = 's', long = "server", value_name = "URL", value_parser = Address)]
    #[arg(env = "NATS_URL", hide_env_values = true, default_value = "nats://127.0.0.1:4222")]
    #[arg(global = true)]
    pub address: ServerAddr,

    #[command(flatten)]
    pub login: LoginOptions,

    #[command(flatten)]
    pub tls: ClientTls,
}

impl Server {
    /// Whether nothing may be sent without TLS, whatever the broker says.
    pub fn insists_on_tls(&self) -> bool {
        self.address.scheme() == "tls" || self.tls.is_given()
    }

    /// The error for a connection that could not be set up.
    pub fn unreachable(&self, cause: impl fmt::Display) -> anyhow::Error {
        anyhow!("cannot connect to a broker at {self}: {cause}")
    }
}

/// Leaves out any password that the URL holds.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.address.host(), self.address.port()) {
            (ipv6, port) if ipv6.contains(':') => write!(f, "[{ipv6}]:{port}"),
            (host, port) => write!(f, "{host}:{port}"),
        }
    }
}

/// The message that a command sends.
#[derive(Args)]
pub struct Outgoing {
    /// The subject to send to, such as orders.eu.created
    #[arg(value_parser = literal_subject)]
    pub subject: String,

    /// The message's body [default: all of standard input]
    #[arg(allow_negative_numbers = true)]
    body: Option<OsString>,

    /// Add a header; may be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME:VALUE", value_parser = header)]
    pub headers: Vec<(HeaderName, HeaderValue)>,

    /// Send the message this many times
    #[arg(short = 'n', long, value_name = "N", default_value = "1")]
    pub count: NonZeroU64,
}

impl Outgoing {
    /// The body from the command line, or else from standard input.
    pub fn read_body(&self) -> Result<Vec<u8>> {
        if let Some(body) = &self.body {
            return Ok(body.clone().into_vec());
        }
        let mut body = Vec::new();
        let mut input = io::stdin().take(MAX_BODY_BYTES + 1);
        input.read_to_end(&mut body).context("cannot read the body from standard input")?;
        ensure!(
            input.limit() > 0,
            "the message is too large: standard input holds more than 64 MiB"
        );
        Ok(body)
    }

    /// The headers as they travel, which is as nothing if there are none.
    pub fn header_block(&self) -> String {
        if self.headers.is_empty() {
            return String::new();
        }
        let lines = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        format!("NATS/1.0\r\n{}\r\n", lines.collect::<String>())
    }

    /// Refuses a message that the broker would answer by closing the connection.
    pub fn check_size(&self, body: &[u8], max_payload: usize) -> Result<()> {
        let size = self.header_block().len() + body.len();
        ensure!(
            size <= max_payload,
            "the message is too large: {size} bytes, and the broker's max_payload is {max_payload}"
        );
        Ok(())
    }
}

/// Parses a URL. Unlike clap's own, its error does not repeat the text, which may hold a password.
#[derive(Clone)]
struct Address;

impl TypedValueParser for Address {
    type Value = ServerAddr;

    fn parse_ref(
        &self,
        command: &Command,
        _: Option<&Arg>,
        text: &OsStr,
    ) -> Result<ServerAddr, clap::Error> {
        server_address(&text.to_string_lossy()).map_err(|flaw| {
            command.clone().error(ErrorKind::ValueValidation, format!("invalid --server: {flaw}"))
        })
    }
}

fn server_address(text: &str) -> Result<ServerAddr> {
    let address: ServerAddr = text.parse()?;
    ensure!(
        matches!(address.scheme(), "nats" | "tls"),
        "only nats:// and tls:// URLs are supported"
    );
    Ok(address)
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("expected NAME:VALUE")?;
    ensure!(!name.is_empty(), "the name is empty");
    Ok((name.parse()?, value.trim().parse()?))
}

/// Parses a subject that may have wildcards.
pub fn pattern(text: &str) -> Result<String> {
    match subject::pattern_flaw(text.as_bytes()) {
        Some(flaw) => bail!("not a valid subject: {flaw}"),
        None => Ok(text.to_owned()),
    }
}

/// Parses a subject that a message can be sent to.
pub fn literal_subject(text: &str) -> Result<String> {
    ensure!(
        !subject::has_wildcards(text.as_bytes()),
        "not a valid subject: the wildcards `*` and `>` are for subscribing"
    );
    pattern(text)
}

/// Parses a time-out.
pub fn timeout(text: &str) -> Result<Duration> {
    humantime::parse_duration(text)
        .ok()
        .filter(|duration| !duration.is_zero())
        .context("expected a duration above zero, such as 500ms, 5s or 2m")
}
