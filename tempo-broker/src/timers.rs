//! Things that are due at a time.

use std::collections::BTreeMap;

use tempo_core::time::Nanos;

/// When an entry is due, and a number that tells it from others due then.
type Key = (Nanos, u64);

/// One owner's entry in [`Timers`].
#[derive(Default)]
pub(crate) struct Alarm(Option<Key>);

pub(crate) struct Timers<T> {
    entries: BTreeMap<Key, T>,
    serial: u64,
}

impl Alarm {
    /// Whether it will ring by `at`, given that every alarm before `rung_until` has rung.
    pub fn rings_by(&self, at: Nanos, rung_until: Nanos) -> bool {
        self.0.is_some_and(|(due, _)| (rung_until..=at).contains(&due))
    }
}

impl<T> Timers<T> {
    pub fn new() -> Self {
        Self { entries: BTreeMap::new(), serial: 0 }
    }

    pub fn set(&mut self, alarm: &mut Alarm, at: Nanos, value: T) {
        self.cancel(alarm);
        self.serial += 1;
        self.entries.insert(*alarm.0.insert((at, self.serial)), value);
    }

    pub fn cancel(&mut self, alarm: &mut Alarm) {
        if let Some(key) = alarm.0.take() {
            self.entries.remove(&key);
        }
    }

    pub fn next_due(&self) -> Option<Nanos> {
        self.entries.first_key_value().map(|(&(due, _), _)| due)
    }

    pub fn pop_due(&mut self, now: Nanos) -> Option<T> {
        self.entries.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }
}

#[cfg(test)]
mod tests;
