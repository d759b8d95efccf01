//! Keeps requests, which may come by the thousand each second, from filling the log.

use std::mem;
use std::time::{Duration, Instant};

/// More than a person reads, and little enough for any disk. Guesses.
const LINES: usize = 20;
const INTERVAL: Duration = Duration::from_secs(10);

/// The lines of the log that requests may cause.
pub(super) struct Ration {
    since: Instant,
    wanted: usize,
}

impl Ration {
    pub fn new(now: Instant) -> Self {
        Self { since: now, wanted: 0 }
    }

    /// Whether one more line may be logged.
    pub fn take(&mut self) -> bool {
        self.wanted += 1;
        self.wanted <= LINES
    }

    pub fn tick(&mut self, now: Instant) {
        if now >= self.since + INTERVAL {
            self.since = now;
            self.renew();
        }
    }

    /// Owns up to the lines that were left out, and begins again.
    pub fn renew(&mut self) {
        if let more @ 1.. = mem::take(&mut self.wanted).saturating_sub(LINES) {
            tracing::warn!("{more} more requests to add or remove a topic were not logged");
        }
    }
}
