//! Finds clients that have gone without a word.

use tempo_core::time::{Nanos, nanos};

use crate::config::Limits;

pub(super) struct KeepAlive {
    due: Nanos,
    heard_from: bool,
    unanswered: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Pulse {
    Fine,
    Ping,
    Stale,
}

impl KeepAlive {
    pub fn new(limits: &Limits, now: Nanos) -> Self {
        Self { due: now + nanos(limits.ping_interval), heard_from: false, unanswered: 0 }
    }

    pub fn due(&self) -> Nanos {
        self.due
    }

    /// Any input shows that the client is there, also input that the broker has yet to read.
    pub fn heard(&mut self) {
        (self.heard_from, self.unanswered) = (true, 0);
    }

    pub fn check(&mut self, limits: &Limits, now: Nanos) -> Pulse {
        if now < self.due {
            // The interval may have been shortened since.
            self.due = self.due.min(now + nanos(limits.ping_interval));
            return Pulse::Fine;
        }
        self.due = now + nanos(limits.ping_interval);
        if std::mem::take(&mut self.heard_from) {
            Pulse::Fine
        } else if self.unanswered >= limits.ping_max {
            Pulse::Stale
        } else {
            self.unanswered += 1;
            Pulse::Ping
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Pulse::*;
    use super::*;

    #[test]
    fn only_unbroken_silence_is_stale() {
        let limits = Limits::default();
        let mut keep_alive = KeepAlive::new(&limits, 0);
        assert_eq!(keep_alive.check(&limits, keep_alive.due() - 1), Fine);
        let pulses = [false, false, true, false, false, false].map(|speaks| {
            if speaks {
                keep_alive.heard();
            }
            keep_alive.check(&limits, keep_alive.due())
        });
        assert_eq!(pulses, [Ping, Ping, Fine, Ping, Ping, Stale]);
    }
}
