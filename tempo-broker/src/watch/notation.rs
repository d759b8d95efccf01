//! Moments and lengths of time, as nats-server writes them.

use std::time::{Duration, SystemTime};

use tempo_core::time::{self, Nanos};

/// One moment, on the workers' clock and on the wall's.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub now: Nanos,
    wall: SystemTime,
}

impl Clock {
    pub fn read() -> Self {
        Self { now: time::now(), wall: SystemTime::now() }
    }

    pub fn date(&self, moment: Nanos) -> String {
        let ago = Duration::from_nanos(self.now.saturating_sub(moment));
        humantime::format_rfc3339_micros(self.wall - ago).to_string()
    }

    pub fn today(&self) -> String {
        self.date(self.now)
    }
}

/// As in `2h0m5s`.
pub(super) fn span(from: Nanos, to: Nanos) -> String {
    let s = Duration::from_nanos(to.saturating_sub(from)).as_secs();
    let (m, h, d) = (s / 60, s / 3600, s / 86_400);
    let parts = [(d / 365, 'y'), (d % 365, 'd'), (h % 24, 'h'), (m % 60, 'm')];
    let parts = parts.into_iter().skip_while(|&(count, _)| count == 0).chain([(s % 60, 's')]);
    parts.map(|(count, unit)| format!("{count}{unit}")).collect()
}

pub(super) fn seconds(time: Nanos) -> f64 {
    Duration::from_nanos(time).as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_begins_with_its_largest_unit() {
        for (seconds, text) in [(0, "0s"), (7205, "2h0m5s"), (366 * 86_400 + 61, "1y1d0h1m1s")] {
            assert_eq!(span(0, seconds * 1_000_000_000), text);
        }
    }
}
