//! Sending the clients away one by one, so that they do not all arrive elsewhere at once.

use std::sync::OnceLock;
use std::time::Duration;

use tempo_core::time::{Nanos, nanos};

/// Clients that can move by themselves get the first fifth of the time to do so. The last tenth is
/// for the last of the others to be written out.
const FIRST: f64 = 0.2;
const LAST: f64 = 0.9;

/// When lame-duck mode began and how long it lasts, once it has.
#[derive(Default)]
pub(crate) struct LameDuck(OnceLock<(Nanos, Nanos)>);

impl LameDuck {
    /// Returns false if it had begun already.
    pub fn begin(&self, now: Nanos, duration: Duration) -> bool {
        self.0.set((now, nanos(duration))).is_ok()
    }

    pub fn has_begun(&self) -> bool {
        self.0.get().is_some()
    }

    /// When the connection in `slot` is to be closed. Steps of the golden ratio spread any number
    /// of them evenly.
    pub fn turn_of(&self, slot: usize) -> Option<Nanos> {
        let &(began, duration) = self.0.get()?;
        let place = (slot as f64 * std::f64::consts::GOLDEN_RATIO).fract();
        Some(began + (duration as f64 * (FIRST + (LAST - FIRST) * place)) as Nanos)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_are_closed_evenly_after_a_grace() {
        let lame_duck = LameDuck::default();
        assert_eq!(lame_duck.turn_of(0), None);
        assert!(lame_duck.begin(5_000, Duration::from_nanos(1_000)));
        assert!(!lame_duck.begin(9_000, Duration::from_nanos(1_000)));
        let mut by_tenth = [0; 10];
        (0..700).for_each(|slot| {
            by_tenth[(lame_duck.turn_of(slot).unwrap() as usize - 5_000) / 100] += 1
        });
        assert_eq!([by_tenth[0], by_tenth[1], by_tenth[9]], [0; 3]);
        assert!(by_tenth[2..9].iter().all(|count| (95..=105).contains(count)), "{by_tenth:?}");
    }
}
