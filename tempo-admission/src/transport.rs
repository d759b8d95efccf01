//! What may lie between a socket and the protocol.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The way by which a topic's clients reach the broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Transport {
    /// Whether their bytes are encrypted.
    pub tls: bool,
    /// Whether their bytes travel in WebSocket frames.
    pub websocket: bool,
}

impl Transport {
    /// TCP, and nothing else.
    pub const PLAIN: Self = Self { tls: false, websocket: false };
    /// TLS over TCP.
    pub const TLS: Self = Self { tls: true, websocket: false };
    /// WebSocket over TCP.
    pub const WEBSOCKET: Self = Self { tls: false, websocket: true };
    /// WebSocket over TLS.
    pub const SECURE_WEBSOCKET: Self = Self { tls: true, websocket: true };
    /// All but the plain one.
    pub const LAYERED: [Self; 3] = [Self::TLS, Self::WEBSOCKET, Self::SECURE_WEBSOCKET];
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match *self {
            Self::PLAIN => "plain TCP",
            Self::TLS => "TLS",
            Self::WEBSOCKET => "WebSocket",
            Self::SECURE_WEBSOCKET => "WebSocket over TLS",
        })
    }
}
