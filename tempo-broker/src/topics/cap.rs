//! The most that a topic may carry, however idle the broker is.
//!
//! A publisher books a slot for its next few messages, and waits for it. So publishers are served
//! in turn, and a new connection gets nothing for being new.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tempo_core::time::Nanos;

/// The length of a slot, if it holds more than one message. Timers are no finer.
const SLOT: f64 = 1e6;
/// How much unused time may be made up for, since a turn can come late.
const CATCH_UP: Nanos = 20_000_000;

/// What may be routed each second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Ceiling {
    pub messages: Option<f64>,
    pub bytes: Option<u64>,
}

pub(crate) struct Cap {
    pub(super) ceiling: Ceiling,
    booked_until: AtomicU64,
}

/// Leave to route so many messages, from some moment on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    pub at: Nanos,
    pub messages: usize,
    /// What it was booked under.
    ceiling: Ceiling,
}

impl Slot {
    /// For `messages` that no cap holds back.
    pub fn free(messages: usize) -> Self {
        Self { messages, ..Self::default() }
    }
}

impl Cap {
    /// There is none unless `ceiling` limits something.
    pub(super) fn new(ceiling: Ceiling) -> Option<Self> {
        (ceiling != Ceiling::default()).then(|| Self { ceiling, booked_until: AtomicU64::new(0) })
    }

    /// Whether `slot` has messages left, and was not booked under a cap that has been replaced.
    pub fn honours(&self, slot: Slot) -> bool {
        slot.messages > 0 && slot.ceiling == self.ceiling
    }

    /// Books the next slot for some of `messages`, which have `bytes` between them.
    pub fn book(&self, messages: usize, bytes: usize, now: Nanos) -> Slot {
        let by_count = self.ceiling.messages.map_or(0.0, f64::recip);
        let by_size = self.ceiling.bytes.map_or(0.0, |most| bytes as f64 / most as f64);
        let each = 1e9 * by_count.max(by_size / messages as f64);
        let messages = ((SLOT / each) as usize).clamp(1, messages);
        let length = (each * messages as f64).ceil() as Nanos;
        let start = |booked: Nanos| booked.max(now.saturating_sub(CATCH_UP));
        let booked =
            self.booked_until.update(Relaxed, Relaxed, |at| start(at).saturating_add(length));
        Slot { at: start(booked), messages, ceiling: self.ceiling }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Nanos = 1_000_000_000;

    /// The messages of 100 bytes that each of three floods gets through in ten seconds.
    fn carried(messages: Option<f64>, bytes: Option<u64>) -> [usize; 3] {
        let cap = Cap::new(Ceiling { messages, bytes }).unwrap();
        let (mut carried, mut now) = ([0; 3], SECOND);
        for publisher in (0..3).cycle() {
            let slot = cap.book(2_000, 200_000, now);
            now = now.max(slot.at);
            if now >= 11 * SECOND {
                break;
            }
            carried[publisher] += slot.messages;
        }
        carried
    }

    #[test]
    fn the_lower_ceiling_holds_and_is_divided_evenly() {
        for (messages, bytes, each) in [
            (Some(30.0), None, 100.0),
            (Some(3e6), None, 1e7),
            (None, Some(30_000), 1_000.0),
            (Some(3e6), Some(30_000), 1_000.0),
            (Some(30.0), Some(30_000), 100.0),
        ] {
            for got in carried(messages, bytes) {
                assert!((got as f64 / each - 1.0).abs() <= 0.011, "{got} for {each}");
            }
        }
    }
}
