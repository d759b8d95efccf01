//! What one broker tells its successor. It is stored as MessagePack with named fields, so a later
//! release may add fields that have defaults. Times are what is left of them.

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tempo_core::time::Nanos;

use crate::access::Login;
use crate::control::SavedTopic;
use crate::protocol::Options;
use crate::stats::Cause;
use crate::system::{OwnMessage, Request};

/// A place in the list of sockets.
pub(crate) type SocketIndex = usize;
/// A place in [`State::topics`].
pub(crate) type TopicIndex = usize;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub listeners: Vec<(Purpose, SocketIndex)>,
    pub accepted: u64,
    /// The limits that were in force.
    pub memory: usize,
    pub max_pending: usize,
    /// The name and subjects of each topic, unreserved traffic first.
    pub topics: Vec<(String, Vec<String>)>,
    pub added_topics: Vec<SavedTopic>,
    pub replies: Replies,
    pub salt: [u8; 16],
    pub clients: Vec<(SocketIndex, Client)>,
    /// Bytes that several subscribers wait for, once each.
    pub shared: Vec<ByteBuf>,
    /// Each with its tray.
    pub requests: Vec<(usize, Request)>,
    pub own_messages: Vec<OwnMessage>,
}

/// What a listener is for.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Clients,
    WebSocket,
    Monitoring,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Replies {
    pub seed: u64,
    /// The place in the cache, the part of the hash that it holds, the topic and the time left.
    pub slots: Vec<(usize, u32, TopicIndex, Nanos)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Client {
    pub id: u64,
    pub peer: SocketAddr,
    pub name: Option<String>,
    pub lang: Option<String>,
    pub version: Option<String>,
    pub max_payload: usize,
    pub max_control_line: usize,
    pub pass: Option<Pass>,
    pub websocket: Option<WebSocket>,
    pub inbound: Inbound,
    pub backlog: Vec<Piece>,
    /// Set if it can no longer be written to.
    pub closed_for: Option<Cause>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pass {
    pub nonce: Option<Box<str>>,
    pub login: Option<Login>,
    /// The `max` and `expires` under which the grants were given.
    pub responses: Option<(u32, Duration)>,
    /// A reply subject, the answers that it allows, and the time left.
    pub grants: Vec<(ByteBuf, u64, Nanos)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Inbound {
    pub stage: Stage,
    pub options: Options,
    pub has_connected: bool,
    pub subscriptions: Vec<Subscription>,
    /// Runs of messages that were accepted and not routed, in an order in which they may be.
    pub queued: Vec<ByteBuf>,
    /// Input that has not been applied, which may end in the middle of a frame.
    pub unread: ByteBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Stage {
    Opening {
        greeting: Option<ByteBuf>,
    },
    Reading,
    /// With its last word, if any.
    Finishing(Cause, Option<ByteBuf>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Subscription {
    pub pattern: ByteBuf,
    pub queue: Option<ByteBuf>,
    pub sid: ByteBuf,
    pub delivered: u64,
    pub limit: Option<u64>,
}

/// A part of a backlog. They are listed in an order in which they may be written.
#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    pub place: Place,
    pub own: ByteBuf,
    /// A place in [`State::shared`].
    pub shared: Option<usize>,
    pub messages: usize,
    pub has_answers: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Place {
    /// Nothing may overtake it.
    Wire(TopicIndex),
    Lane(TopicIndex),
    Fence,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct WebSocket {
    /// What has come of the HTTP request, if that is not yet answered.
    pub request: Option<ByteBuf>,
    pub partial: ByteBuf,
    /// The opcode, the mask and the bytes left of the frame that is being read.
    pub frame: Option<(u8, [u8; 4], usize)>,
    pub is_in_message: bool,
    pub has_ended: bool,
    pub unsent: ByteBuf,
    /// For each frame in `unsent`, where it ends, and how much of the backlog it holds.
    pub pieces: Vec<(usize, usize)>,
    pub unreported: usize,
    pub close_code: Option<u16>,
    pub pong: Option<ByteBuf>,
}
