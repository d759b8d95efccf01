//! The unit in which output is queued, overtaken and dropped.

use bytes::Bytes;

/// Whole frames for one connection: `own`, then `shared`.
#[derive(Default)]
pub(crate) struct Chunk {
    pub own: Vec<u8>,
    /// Bytes that other subscribers get too, or that are too many to copy. They have a lease of
    /// their own.
    pub shared: Bytes,
    pub messages: usize,
    /// Whether it holds a `+OK` or `-ERR`, for which the client may be waiting.
    pub has_answers: bool,
}

impl Chunk {
    /// The size at which a chunk is ended. Another lane waits for at most one.
    ///
    /// Chunks that will wait all get exactly this much memory. If they varied, the gaps that one
    /// subscriber leaves would not fit another's, and resident memory reach twice the budget.
    pub const TARGET: usize = 32 << 10;
    /// A smaller chunk is copied onto the one before, or its overhead would outweigh it.
    const SMALL: usize = 1 << 10;

    pub fn control(frames: Vec<u8>) -> Self {
        Self { own: frames, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.own.len() + self.shared.len()
    }

    pub fn memory(&self) -> usize {
        self.own.capacity() + size_of::<Self>()
    }

    /// Appends `next` if that is worth the copy, and otherwise gives it back.
    pub(super) fn absorb(&mut self, next: Self, will_wait: bool) -> Option<Self> {
        let len = self.own.len() + next.own.len();
        let is_worth_it = match will_wait {
            true => len <= Self::TARGET,
            false => next.own.len() <= Self::SMALL && self.len() < Self::TARGET / 2,
        };
        if !is_worth_it || !self.shared.is_empty() {
            return Some(next);
        }
        if will_wait {
            self.standardise(len);
        }
        self.own.extend_from_slice(&next.own);
        self.shared = next.shared;
        self.messages += next.messages;
        self.has_answers |= next.has_answers;
        None
    }

    /// Gives it the usual amount of memory, if `len` bytes would make fair use of that.
    pub(super) fn standardise(&mut self, len: usize) {
        if (Self::TARGET / 4..=Self::TARGET).contains(&len) && self.own.capacity() != Self::TARGET {
            let mut own = Vec::with_capacity(Self::TARGET);
            own.extend_from_slice(&self.own);
            self.own = own;
        }
    }
}
