//! Why a run could not be completed.

use std::io;
use std::path::PathBuf;

/// Why a run could not be completed. Lost messages are no error: see [`Outcome`](crate::Outcome).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The workload contradicts itself or exceeds a limit.
    #[error("invalid workload: {0}")]
    Workload(String),
    /// The server's URL is not understood.
    #[error("expected nats://[USER:PASSWORD@]HOST[:PORT], or tls://, ws:// or wss://")]
    Url,
    /// No connection could be made.
    #[error("cannot connect to {address}: {cause}")]
    Connect {
        /// The host and port that were tried.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The file of authorities is unreadable, or holds none.
    #[error("cannot use {}: {cause}", file.display())]
    Authority {
        /// The file that was named.
        file: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// TLS is needed, and [`Server::trusting`](crate::Server::trusting) was not called.
    #[error("the server requires TLS, and no authority to trust was given")]
    NoAuthority,
    /// The URL asks for TLS, and the server has none.
    #[error("the server does not offer TLS")]
    NoTls,
    /// A handshake failed, or a record was damaged.
    #[error("TLS failed: {0}")]
    Tls(rustls::Error),
    /// The server sent `-ERR` with this text.
    #[error("the server refused: {0}")]
    Refused(String),
    /// The server sent something that no client expects, or a message that nobody published.
    #[error("the server sent something unexpected: {0}")]
    Unexpected(String),
    /// The server left a greeting or a `PING` unanswered.
    #[error("the server does not answer")]
    Silent,
    /// The server closed every connection, or one that was being set up.
    #[error("the server went away")]
    Gone,
    /// The system refused something.
    #[error(transparent)]
    Io(io::Error),
}

impl Error {
    /// Quotes the start of `bytes`, made safe to print.
    pub(crate) fn unexpected(bytes: &[u8]) -> Self {
        Self::Unexpected(bytes[..bytes.len().min(60)].escape_ascii().to_string())
    }
}

impl From<rustls::Error> for Error {
    fn from(error: rustls::Error) -> Self {
        Self::Tls(error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, TimedOut, WouldBlock};
        match error.kind() {
            WouldBlock | TimedOut => Self::Silent,
            BrokenPipe | ConnectionReset => Self::Gone,
            _ => Self::Io(error),
        }
    }
}
