//! What a fleet reports about itself.

use std::time::Duration;

/// The whole fleet over an interval that has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// The length of the interval.
    pub interval: Duration,
    /// The messages that arrived.
    pub arrived: f64,
    /// The messages that were served or dropped.
    pub finished: f64,
    /// Those of the finished that were late or dropped.
    pub missed: f64,
    /// The messages still waiting at the end.
    pub backlog: f64,
    /// The fraction of the serving cores' time that was busy.
    pub cpu: f64,
    /// The fraction of the serving instances' memory in use at the end.
    pub memory: f64,
    /// The connections per serving instance at the end.
    pub connections: f64,
}

impl Reading {
    /// Arrivals per second.
    pub fn rate(&self) -> f64 {
        if self.interval.is_zero() { 0.0 } else { self.arrived / self.interval.as_secs_f64() }
    }

    /// The fraction of finished messages that were late or dropped.
    pub fn miss_fraction(&self) -> f64 {
        if self.finished > 0.0 { self.missed / self.finished } else { 0.0 }
    }

    /// One reading that covers this interval and the next.
    pub fn followed_by(&self, next: &Self) -> Self {
        let interval = self.interval + next.interval;
        let weight =
            if interval.is_zero() { 1.0 } else { next.interval.div_duration_f64(interval) };
        Self {
            interval,
            arrived: self.arrived + next.arrived,
            finished: self.finished + next.finished,
            missed: self.missed + next.missed,
            cpu: self.cpu + weight * (next.cpu - self.cpu),
            ..*next
        }
    }
}

/// Gathers readings for something that acts once a period.
#[derive(Clone, Debug)]
pub struct Window {
    period: Duration,
    gathered: Reading,
}

impl Window {
    /// An empty window.
    pub fn new(period: Duration) -> Self {
        Self { period, gathered: Reading::default() }
    }

    /// Adds a reading. Once a period has been gathered, returns it and begins the next.
    pub fn add(&mut self, reading: &Reading) -> Option<Reading> {
        self.gathered = self.gathered.followed_by(reading);
        (self.gathered.interval >= self.period).then(|| std::mem::take(&mut self.gathered))
    }
}
