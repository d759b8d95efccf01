//! Traffic as an operator declares it, and as a broker counts it.

use serde::{Deserialize, Serialize};

use crate::Transport;

/// What decides the cost of one of a topic's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// The bytes in a message, headers included.
    pub size: usize,
    /// The subscribers that get each message.
    pub fanout: usize,
    /// The connections that publish.
    pub publishers: usize,
    /// The bytes with which each of those subscribers answers, if the messages are requests.
    pub reply_size: Option<usize>,
    /// Whether every message has the same subject and the same size. A broker routes such messages
    /// many at a time, so small ones cost several times less.
    pub uniform: bool,
    /// How its clients connect.
    #[serde(flatten)]
    pub transport: Transport,
}

/// A topic's traffic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// What its messages are like.
    pub shape: Shape,
    /// Messages a second, not counting replies.
    pub rate: f64,
}

/// What a broker does for a topic, in some length of time. Replies count as messages here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// Messages received.
    pub messages: f64,
    /// The bytes of their headers and payloads.
    pub bytes: f64,
    /// Groups of messages that were routed as one. Only uniform messages share a group.
    pub batches: f64,
    /// Copies made for subscribers.
    pub copies: f64,
    /// The bytes of those, as they are written.
    pub copied_bytes: f64,
    /// Turns that workers took.
    pub turns: f64,
    /// Writes to sockets.
    pub writes: f64,
}

impl Shape {
    /// Messages of `size` bytes from one publisher to `fanout` subscribers, who do not answer,
    /// over plain TCP.
    pub const fn new(size: usize, fanout: usize) -> Self {
        let transport = Transport::PLAIN;
        Self { size, fanout, publishers: 1, reply_size: None, uniform: false, transport }
    }

    /// The work of one message, and of its replies, when it travels alone.
    pub fn work(self) -> Work {
        let (size, fanout) = (self.size as f64, self.fanout as f64);
        let replies = if self.reply_size.is_some() { fanout } else { 0.0 };
        let reply_bytes = replies * self.reply_size.unwrap_or(0) as f64;
        let copies = fanout + replies;
        Work {
            messages: 1.0 + replies,
            bytes: size + reply_bytes,
            batches: 1.0 + replies,
            copies,
            copied_bytes: fanout * size + reply_bytes + copies * FRAMING,
            turns: 1.0 + replies,
            writes: copies,
        }
    }
}

impl Work {
    /// The bytes of its messages, with their control lines.
    pub fn published_bytes(&self) -> f64 {
        self.bytes + self.messages * FRAMING
    }
}

/// The control line and line end around a message whose subject has some twenty characters.
pub(crate) const FRAMING: f64 = 32.0;
