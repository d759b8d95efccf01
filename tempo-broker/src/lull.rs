//! Decides when an idle worker naps instead of waiting for the very next byte.
//!
//! Publishers that write one message per call keep a worker busy with a read and a write for each,
//! although it has time to spare. A short nap lets their messages collect, so that one write
//! carries dozens. It is taken only while all that the worker has read lately is unreserved and
//! expects no answer, and only for as long as it pays.

use std::time::Duration;

use tempo_core::time::Nanos;

/// The kernel adds its timer slack of 50 µs, which makes this about as long as a turn.
pub(crate) const NAP: Duration = Duration::from_micros(50);
/// A first nap is tried after this many reads in a row. One that does not pay thus delays too few
/// messages to move a 99th percentile.
const STREAK: usize = 256;
/// And only if the reads came at most this far apart, on average.
const READ_GAP: Nanos = 12_000;
/// A nap pays if this many messages arrive in it.
const MIN_HARVEST: usize = 6;

#[derive(Default)]
pub(crate) struct Lull {
    since: Nanos,
    reads: usize,
    messages: usize,
    has_napped: bool,
}

impl Lull {
    /// Notes a small read of unreserved messages, from a client that has not been written to.
    pub fn one_way_read(&mut self, messages: usize) {
        self.reads += 1;
        self.messages += messages;
    }

    /// Notes any other read.
    pub fn other_read(&mut self, now: Nanos) {
        *self = Self { since: now, ..Self::default() };
    }

    /// Call this when there is no work.
    pub fn should_nap(&mut self, now: Nanos) -> bool {
        let naps = match self.has_napped {
            true => self.messages >= MIN_HARVEST,
            false if self.reads < STREAK => return false,
            false => now - self.since <= self.reads as Nanos * READ_GAP,
        };
        *self = Self { since: now, has_napped: naps, ..Self::default() };
        naps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads `gap` apart, each followed by idleness. Returns how many naps that brings.
    fn naps(reads: u64, gap: Nanos, messages_after_nap: usize, other_every: u64) -> usize {
        let (mut lull, mut has_napped) = (Lull::default(), false);
        let naps = (1..=reads).filter(|n| {
            match n % other_every {
                0 => lull.other_read(n * gap),
                _ => lull.one_way_read(if has_napped { messages_after_nap } else { 1 }),
            }
            has_napped = lull.should_nap(n * gap);
            has_napped
        });
        naps.count()
    }

    #[test]
    fn naps_only_for_a_dense_one_way_stream() {
        assert_eq!(naps(10_000, 4_000, 20, u64::MAX), 10_000 - STREAK + 1);
        assert_eq!(naps(10_000, 100_000, 20, u64::MAX), 0, "sparse");
        assert_eq!(naps(10_000, 4_000, 20, 200), 0, "mixed with other traffic");
        assert!(naps(10_000, 4_000, 1, u64::MAX) < 50, "each message waits for the one before");
    }
}
