//! The HTTP request that opens a WebSocket.

use std::borrow::Cow;
use std::sync::Arc;

use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::server::{Request, create_response, write_response};
use tungstenite::http::StatusCode;
use tungstenite::http::header::ORIGIN;

/// What Node allows. Browsers send their cookies along.
pub(super) const MAX_REQUEST: usize = 16 << 10;

pub(super) const TOO_MANY: Refusal =
    Refusal(StatusCode::SERVICE_UNAVAILABLE, Cow::Borrowed("maximum connections exceeded"));
pub(super) const TLS_REQUIRED: Refusal =
    Refusal(StatusCode::BAD_REQUEST, Cow::Borrowed("Secure Connection - TLS Required"));
const TOO_LARGE: Refusal = Refusal(
    StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
    Cow::Borrowed("the request is longer than 16 KiB"),
);

pub(super) struct Upgrade {
    origins: Arc<[String]>,
    pub request: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(super) struct Refusal(StatusCode, Cow<'static, str>);

impl Upgrade {
    pub fn new(origins: Arc<[String]>) -> Self {
        Self { origins, request: Vec::new() }
    }

    pub fn memory(&self) -> usize {
        self.request.capacity()
    }

    /// Takes more of the request. Once there is enough, returns the response or why there is none.
    pub fn take(&mut self, input: &[u8]) -> Option<Result<Vec<u8>, Refusal>> {
        self.request.extend_from_slice(input);
        if self.request.len() > MAX_REQUEST {
            return Some(Err(TOO_LARGE));
        }
        // Parsing starts over each time, so it waits for a line to end.
        memchr::memchr(b'\n', input)?;
        Some(match Request::try_parse(&self.request).transpose()? {
            Ok((len, request)) if len == self.request.len() => self.respond(&request),
            Ok(_) => Err(malformed("it did not wait for the response")),
            Err(error) => Err(malformed(error)),
        })
    }

    fn respond(&self, request: &Request) -> Result<Vec<u8>, Refusal> {
        let response = create_response(request).map_err(malformed)?;
        // Only browsers name an origin. One that equals `Host` is no exception: this port serves no
        // pages, and anybody can point a name of their own at it.
        let mut origins = request.headers().get_all(ORIGIN).iter();
        if let Some(origin) = origins.find(|origin| !self.allows(origin.as_bytes())) {
            let shown = origin.as_bytes()[..origin.len().min(100)].escape_ascii();
            let why = format!("the origin \"{shown}\" is not in allowed_origins");
            return Err(Refusal(StatusCode::FORBIDDEN, why.into()));
        }
        let mut bytes = Vec::new();
        write_response(&mut bytes, &response).map_err(malformed)?;
        Ok(bytes)
    }

    fn allows(&self, origin: &[u8]) -> bool {
        let is_it = |allowed: &str| as_browsers_spell(allowed).as_bytes() == origin;
        self.origins.iter().any(|allowed| allowed == "*" || is_it(allowed))
    }
}

fn as_browsers_spell(origin: &str) -> String {
    let origin = origin.trim_end_matches('/').to_ascii_lowercase();
    let default_port = if origin.starts_with("https:") { ":443" } else { ":80" };
    origin.strip_suffix(default_port).unwrap_or(&origin).to_owned()
}

fn malformed(cause: impl std::fmt::Display) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, format!("not a request for a WebSocket: {cause}").into())
}

impl Refusal {
    pub fn response(&self) -> Vec<u8> {
        let Self(status, why) = self;
        let head = format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nSec-WebSocket-Version: 13\r\n\
             Content-Type: text/plain\r\nX-Content-Type-Options: nosniff\r\nContent-Length: {}",
            why.len() + 1
        );
        format!("{head}\r\n\r\n{why}\n").into_bytes()
    }
}
