//! When the messages of a stream with a rate are due.

use crate::stamp::Stamp;
use crate::{Pace, Stream};

/// Nanoseconds since the run began.
pub type Nanos = u64;

/// Time is cut into slots, which the publishers take in turn to send one batch each.
///
/// A batch is due at a scattered point in its slot. On a strict beat it could fall in step with
/// a timer in the server or the kernel, and always meet or always miss the same delay.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    slot_nanos: f64,
    batch: u64,
    publishers: u64,
}

impl Schedule {
    pub fn of(stream: &Stream) -> Option<Self> {
        let Pace::Rate(rate) = stream.pace else { return None };
        let batch = stream.batch.unwrap_or(1);
        let publishers = stream.publishers.count as u64;
        Some(Self { slot_nanos: batch as f64 * 1e9 / rate, batch, publishers })
    }

    /// When this message should be sent.
    pub fn due(&self, message: Stamp) -> Nanos {
        let round = message.sequence() / self.batch;
        self.due_in(message.stream(), round * self.publishers + message.publisher() as u64)
    }

    /// How many messages the publisher of `message` should have sent by `now`.
    pub fn count_due(&self, message: Stamp, now: Nanos) -> u64 {
        let slot = (now as f64 / self.slot_nanos) as u64;
        let slots = slot + u64::from(self.due_in(message.stream(), slot) <= now);
        slots.saturating_sub(message.publisher() as u64).div_ceil(self.publishers) * self.batch
    }

    fn due_in(&self, stream: usize, slot: u64) -> Nanos {
        let fraction = f64::from(Stamp::first(stream, 0).plus(slot).scatter()) / 2f64.powi(32);
        ((slot as f64 + fraction) * self.slot_nanos).ceil() as Nanos
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_counted_from_the_moment_it_is_due_and_the_rate_adds_up() {
        let stream =
            Stream { publishers: 3.into(), batch: Some(4), ..Stream::paced("a", 8, 1_200.0) };
        let schedule = Schedule::of(&stream).unwrap();
        for first in (0..3).map(|publisher| Stamp::first(7, publisher)) {
            for sequence in 0..400 {
                let (due, batch_start) = (schedule.due(first.plus(sequence)), sequence / 4 * 4);
                assert_eq!(schedule.count_due(first, due - 1), batch_start);
                assert_eq!(schedule.count_due(first, due), batch_start + 4);
            }
            assert_eq!(schedule.count_due(first, 1_000_000_000), 400);
        }
    }
}
