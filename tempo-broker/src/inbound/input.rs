//! Reads a socket into the worker's buffer, and keeps only what a turn leaves over.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use bytes::Bytes;
use tempo_core::time::Nanos;

use crate::budget::Lease;
use crate::dispatch::Demand;
use crate::job::{Context, MAX_TRANSFER};
use crate::transport::{End, Received, Socket};

/// A connection's first read is small, so that it is cheap to let it go first.
const MIN_READ: usize = 16 << 10;
/// A read of this much shows a flood, even if it empties the socket.
const FLOOD_READ: usize = 32 << 10;
/// A longer frame is gathered in a buffer of its own, which its subscribers then share.
const LARGE_FRAME: usize = 32 << 10;

/// Room for one read, behind the beginning of a frame that is not large. A longer line makes it grow.
pub(crate) fn read_buffer() -> Vec<u8> {
    vec![0; MAX_TRANSFER + LARGE_FRAME]
}

/// What the poller knows of a socket's read half. Its events are edges, each reported once.
#[derive(Default)]
pub(crate) struct Readiness(AtomicU8);

const READABLE: u8 = 1;
const HUNG_UP: u8 = 2;

impl Readiness {
    /// Notes that the socket may have input. Wake its reader afterwards.
    pub fn signal(&self, hung_up: bool) {
        self.0.fetch_or(if hung_up { READABLE | HUNG_UP } else { READABLE }, AcqRel);
    }

    pub fn is_signalled(&self) -> bool {
        self.0.load(Acquire) != 0
    }

    /// Makes one `read`, and stays signalled if another is needed.
    pub(super) fn read(
        &self,
        read: impl FnOnce() -> Result<Received, End>,
    ) -> Result<Received, End> {
        // Cleared first, so that an edge during the read is not lost.
        let hung_up = self.0.swap(0, AcqRel) & HUNG_UP != 0;
        let received = read()?;
        // No further edge will announce an end that has come already.
        if received.has_more || (hung_up && received.found_bytes) {
            self.signal(hung_up);
        }
        Ok(received)
    }
}

/// What others may know of a frame that has not fully arrived.
#[derive(Default)]
pub(crate) struct HalfRead {
    memory: AtomicUsize,
    since: AtomicU64,
}

impl HalfRead {
    pub(super) fn set(&self, (memory, since): (usize, Nanos)) {
        self.memory.store(memory, Relaxed);
        self.since.store(since, Relaxed);
    }

    /// Its memory, and for how long the client has left it unfinished.
    pub fn get(&self, now: Nanos) -> Option<(usize, Nanos)> {
        let memory = self.memory.load(Relaxed);
        (memory > 0).then(|| (memory, now.saturating_sub(self.since.load(Relaxed))))
    }
}

pub(super) struct Input {
    pub socket: Arc<Socket>,
    carry: Carry,
    /// For a partial frame. Other input has a lease of its own.
    lease: Lease,
    read_size: usize,
    /// How many bytes the latest read got, and whether it left more in the socket.
    latest_read: u32,
    left_more: bool,
}

enum Carry {
    /// The beginning of a frame, or nothing.
    Partial { bytes: Vec<u8>, frame_len: usize, since: Option<Nanos> },
    /// Input that a turn did not get to.
    Unread { buffer: Bytes, start: usize },
}

const NOTHING: Carry = Carry::Partial { bytes: Vec::new(), frame_len: 0, since: None };

/// Input for one turn, from the start of a frame.
pub(super) enum Portion<'a> {
    Borrowed(&'a [u8]),
    Held { buffer: Bytes, start: usize },
}

/// What is behind the part of a portion that was consumed.
#[derive(Clone, Copy)]
pub(super) enum Rest {
    Frames,
    /// The beginning of a frame, of this length if that is known yet.
    Partial(Option<usize>),
}

impl Portion<'_> {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Held { buffer, start } => &buffer[*start..],
        }
    }

    pub fn owner(&self) -> Option<&Bytes> {
        if let Self::Held { buffer, .. } = self { Some(buffer) } else { None }
    }
}

impl Input {
    pub fn new(socket: Arc<Socket>, cx: &Context) -> Self {
        let lease = cx.hub.buffers.lease(0);
        Self {
            socket,
            carry: NOTHING,
            lease,
            read_size: MIN_READ,
            latest_read: MIN_READ as u32,
            left_more: false,
        }
    }

    /// Whether there is input that needs no read.
    pub fn has_unread(&self) -> bool {
        matches!(self.carry, Carry::Unread { .. })
    }

    /// Whether the next read would set memory aside for a large frame. One that has much
    /// already is let through, since only finishing it frees that.
    pub fn needs_memory(&self) -> bool {
        matches!(&self.carry, Carry::Partial { bytes, frame_len, .. }
            if *frame_len > LARGE_FRAME.max(bytes.capacity()) && bytes.capacity() <= MAX_TRANSFER)
    }

    /// The memory of a partial frame, and since when the client has left it unfinished. Time in which
    /// the broker itself holds the frame up does not count, and starts the clock anew.
    pub fn half_read(&mut self, is_held_up: bool, now: Nanos) -> (usize, Nanos) {
        let Carry::Partial { bytes, since, .. } = &mut self.carry else { return (0, now) };
        *since = (!is_held_up && !bytes.is_empty()).then(|| since.unwrap_or(now));
        since.map_or((0, now), |since| (bytes.capacity(), since))
    }

    pub fn is_in_large_frame(&self) -> bool {
        matches!(self.carry, Carry::Partial { frame_len, .. } if frame_len > LARGE_FRAME)
    }

    pub fn has_left_more(&self) -> bool {
        self.left_more
    }

    pub fn is_backed_up(&self) -> bool {
        self.left_more || self.has_unread()
    }

    pub fn found_nothing(&self) -> bool {
        self.latest_read == 0 && !self.left_more
    }

    pub fn demand(&self) -> Demand {
        if self.left_more || self.latest_read as usize >= FLOOD_READ {
            Demand::Flood
        } else {
            Demand::Trickle
        }
    }

    /// The next input, which may be none.
    pub fn next<'a>(
        &mut self,
        readiness: &Readiness,
        buffer: &'a mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<Portion<'a>, End> {
        let (partial, frame_len) = match &mut self.carry {
            Carry::Partial { bytes, frame_len, .. } => (bytes, *frame_len),
            Carry::Unread { buffer, start } => {
                let portion = Portion::Held { buffer: mem::take(buffer), start: *start };
                self.carry = NOTHING;
                return Ok(portion);
            }
        };
        let is_large = frame_len > LARGE_FRAME;
        let (start, size) = match is_large {
            true => (0, MAX_TRANSFER.min(frame_len - partial.len())),
            false if cx.hub.buffers.is_exhausted() => (partial.len(), MIN_READ),
            false => (partial.len(), self.read_size),
        };
        if buffer.len() < start + size {
            buffer.resize(start + size, 0);
        }
        let Received { len, has_more, cost, .. } =
            readiness.read(|| self.socket.read(&mut buffer[start..start + size]))?;
        cx.spend(cost);
        (self.latest_read, self.left_more) = (len as u32, has_more);
        if !is_large {
            self.read_size = (len * if has_more { 4 } else { 2 }).clamp(MIN_READ, MAX_TRANSFER);
            buffer[..start].copy_from_slice(partial);
            return Ok(Portion::Borrowed(&buffer[..start + len]));
        }
        if partial.capacity() < partial.len() + len {
            // In step with what arrives, so that announcing a frame takes no memory.
            partial.reserve_exact(frame_len.min(8 * (partial.len() + len)) - partial.len());
        }
        partial.extend_from_slice(&buffer[..len]);
        if partial.len() < frame_len {
            self.lease.resize(partial.capacity());
            return Ok(Portion::Borrowed(&[]));
        }
        let buffer = cx.hub.buffers.hold(mem::take(partial));
        self.discard();
        Ok(Portion::Held { buffer, start: 0 })
    }

    /// Keeps what is left of `portion` for a later turn.
    pub fn keep(&mut self, portion: Portion, consumed: usize, rest: Rest, cx: &Context) {
        if portion.bytes().is_empty() {
            return;
        }
        let left = &portion.bytes()[consumed..];
        self.carry = match (rest, &portion) {
            _ if left.is_empty() => NOTHING,
            (Rest::Partial(frame_len), _) => {
                let since = match self.carry {
                    Carry::Partial { since, .. } if consumed == 0 => since,
                    _ => None,
                };
                Carry::Partial { bytes: left.to_vec(), frame_len: frame_len.unwrap_or(0), since }
            }
            (Rest::Frames, Portion::Held { buffer, start }) => {
                Carry::Unread { buffer: buffer.clone(), start: start + consumed }
            }
            (Rest::Frames, Portion::Borrowed(_)) => {
                // Reading more than a turn can route only makes this copy longer.
                self.read_size = self.read_size.min(consumed.max(MAX_TRANSFER / 4));
                Carry::Unread { buffer: cx.hub.buffers.hold(left.to_vec()), start: 0 }
            }
        };
        self.lease.resize(if let Carry::Partial { bytes, .. } = &self.carry {
            bytes.capacity()
        } else {
            0
        });
    }

    /// What has been read and not applied.
    pub fn unapplied(&self) -> &[u8] {
        match &self.carry {
            Carry::Partial { bytes, .. } => bytes,
            Carry::Unread { buffer, start } => &buffer[*start..],
        }
    }

    /// Begins with `bytes`, ahead of what is in the socket.
    pub fn begin_with(&mut self, bytes: Vec<u8>, cx: &Context) {
        if !bytes.is_empty() {
            self.carry = Carry::Unread { buffer: cx.hub.buffers.hold(bytes), start: 0 };
        }
    }

    pub fn discard(&mut self) {
        self.carry = NOTHING;
        self.lease.resize(0);
    }
}
