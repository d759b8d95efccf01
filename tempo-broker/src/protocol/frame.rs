//! What the parser finds in a client's bytes.

pub(super) const CRLF: &[u8] = b"\r\n";

/// The largest frame that a client may send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameLimits {
    /// Bytes in a message's headers and payload together.
    pub max_payload: usize,
    /// Bytes in a control line, not counting its verb, the blanks after the verb, or its line end.
    pub max_control_line: usize,
}

impl FrameLimits {
    /// For frames that have been held to their limits before.
    pub(crate) const NONE: Self = Self { max_payload: usize::MAX, max_control_line: usize::MAX };
}

/// What the start of the input holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsed<'a> {
    /// A whole frame.
    Frame {
        /// What it asks for.
        op: Op<'a>,
        /// How many bytes of the input it takes.
        len: usize,
    },
    /// The beginning of a frame that may yet turn out valid.
    Incomplete {
        /// The whole frame's length, known once its control line is complete.
        frame_len: Option<usize>,
    },
}

/// One request from a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op<'a> {
    /// `PUB` or `HPUB`.
    Publish(Publish<'a>),
    /// `SUB`.
    Subscribe {
        /// The pattern to match, not yet checked.
        subject: &'a [u8],
        /// The queue group to join.
        queue: Option<&'a [u8]>,
        /// The client's name for the subscription.
        sid: &'a [u8],
    },
    /// `UNSUB`.
    Unsubscribe {
        /// The client's name for the subscription.
        sid: &'a [u8],
        /// How many messages it gets in all, counted from its start. Never zero; `None` ends it now.
        max: Option<u64>,
    },
    /// `CONNECT`, with the JSON for [`Connect::parse`](super::Connect::parse).
    Connect(&'a [u8]),
    /// `PING`.
    Ping,
    /// `PONG`.
    Pong,
    /// `+OK` or `INFO`, which mean nothing coming from a client.
    Ignored,
}

/// A published message, borrowed from the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Publish<'a> {
    /// The whole control line, with its line end.
    pub line: &'a [u8],
    /// Where the message goes: not empty and without blanks, but otherwise unchecked.
    pub subject: &'a [u8],
    /// Where answers go.
    pub reply: Option<&'a [u8]>,
    /// For `HPUB`, how many bytes at the start of `body` are headers. It may be zero.
    pub header_len: Option<usize>,
    /// The headers, the payload and the closing CRLF.
    pub body: &'a [u8],
}

impl<'a> From<Publish<'a>> for Parsed<'a> {
    #[inline]
    fn from(publish: Publish<'a>) -> Self {
        Self::Frame { len: publish.line.len() + publish.body.len(), op: Op::Publish(publish) }
    }
}
