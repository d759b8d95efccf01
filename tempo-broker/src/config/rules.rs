//! What makes a configuration valid, wherever it came from.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;

use super::overlap::PatternId;
use super::{Config, ConfigError, MIN_UNRESERVED_SHARE, topic_rules, transport, user};

const MAX_WORKERS: usize = 1024;

/// Shares that add up to the limit on paper may pass it in floating point. This is more than
/// the error in a sum of 65,000 shares, and far less than the smallest share.
const ROUNDING_ALLOWANCE: f64 = 1e-8;

/// The memory budget must hold this many of the largest messages.
pub(crate) const MIN_PAYLOADS_IN_MEMORY: usize = 4;

// Most of these bounds are generous guesses, there to catch a wrong unit or a slip of the hand.
const MEMORY: RangeInclusive<ByteSize> = ByteSize::mib(16)..=ByteSize::tib(64);
const PAYLOAD: RangeInclusive<ByteSize> = ByteSize::b(1)..=ByteSize::mib(64);
const CONTROL_LINE: RangeInclusive<ByteSize> = ByteSize::b(64)..=ByteSize::mib(1);
const PENDING: RangeInclusive<ByteSize> = ByteSize::b(1)..=ByteSize::tib(64);
const BANDWIDTH: RangeInclusive<ByteSize> = ByteSize::kib(1)..=ByteSize::tib(64);
const CONNECTIONS: RangeInclusive<usize> = 1..=1 << 20;
const SUBSCRIPTIONS: RangeInclusive<usize> = 1..=1_000_000_000;
const PINGS: RangeInclusive<u32> = 1..=1000;
pub(super) const WAITS: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_hours(24);

/// Where a setting is in a file.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// A key outside any table.
    Top(&'static str),
    /// A key of `[limits]`.
    Limit(&'static str),
    /// A key of the table with this name.
    In(&'static str, &'static str),
    /// A key of the `[[topic]]` with this index.
    Topic(usize, &'static str),
    /// A key of the `[[user]]` with this index.
    User(usize, &'static str),
    /// An item of a topic's `subjects`.
    Pattern(PatternId),
}

/// Reports the first mistake in `config`. `line_of` is called only to describe one.
pub(super) fn check(config: &Config, line_of: &dyn Fn(Place) -> Option<usize>) -> Verdict {
    let rules = Rules { config, line_of };
    rules.process()?;
    rules.limits_in_range()?;
    rules.limits_agree()?;
    user::check(&config.users, line_of)?;
    topic_rules::check(&Vec::from_iter(&config.topics), Some(&config.limits), line_of)?;
    transport::check(config, line_of)?;
    rules.total_share()
}

pub(crate) type Verdict = Result<(), ConfigError>;

struct Rules<'a> {
    config: &'a Config,
    line_of: &'a dyn Fn(Place) -> Option<usize>,
}

impl Rules<'_> {
    fn process(&self) -> Verdict {
        if !WAITS.contains(&self.config.login_timeout) {
            let message = "login_timeout must be from 1ms to 24h".to_owned();
            return self.reject(Place::Top("login_timeout"), message);
        }
        if let Some(other) = self.config.http_host.filter(|it| !it.is_loopback()) {
            let message = format!(
                "http_host {other} is not a loopback address; leave it out to monitor on `host`"
            );
            return self.reject(Place::Top("http_host"), message);
        }
        let workers = self.config.workers.map_or(1, NonZeroUsize::get);
        if workers > MAX_WORKERS {
            let message = format!("workers is {workers}; it must be from 1 to {MAX_WORKERS}");
            return self.reject(Place::Top("workers"), message);
        }
        Ok(())
    }

    fn limits_in_range(&self) -> Verdict {
        let limits = &self.config.limits;
        for (key, bytes, allowed) in [
            ("memory", limits.memory, MEMORY),
            ("max_payload", limits.max_payload, PAYLOAD),
            ("max_control_line", limits.max_control_line, CONTROL_LINE),
            ("max_pending", limits.max_pending, PENDING),
        ] {
            self.limit(key, ByteSize(bytes as u64), allowed, |size| exact_size(size.as_u64()))?;
        }
        for (key, wait) in [
            ("ping_interval", limits.ping_interval),
            ("write_deadline", limits.write_deadline),
            ("shutdown_deadline", limits.shutdown_deadline),
            ("lame_duck_duration", limits.lame_duck_duration),
        ] {
            self.limit(key, wait, WAITS, humantime::format_duration)?;
        }
        if let Some(bytes) = limits.bandwidth {
            let show = |size: ByteSize| exact_size(size.as_u64()) + "/s";
            self.limit("bandwidth", ByteSize(bytes), BANDWIDTH, show)?;
        }
        if let Some(most) = limits.max_subscriptions {
            self.limit("max_subscriptions", most, SUBSCRIPTIONS, |n| n)?;
        }
        self.limit("max_connections", limits.max_connections, CONNECTIONS, |n| n)?;
        self.limit("ping_max", limits.ping_max, PINGS, |n| n)
    }

    fn limit<T: Copy + PartialOrd, Shown: Display>(
        &self,
        key: &'static str,
        value: T,
        allowed: RangeInclusive<T>,
        show: impl Fn(T) -> Shown,
    ) -> Verdict {
        if allowed.contains(&value) {
            return Ok(());
        }
        let [value, least, most] = [value, *allowed.start(), *allowed.end()].map(show);
        let message = format!("{key} is {value}; it must be from {least} to {most}");
        self.reject(Place::Limit(key), message)
    }

    fn limits_agree(&self) -> Verdict {
        let limits = &self.config.limits;
        for (key, bytes, payloads) in [
            ("max_pending", limits.max_pending, 1),
            ("memory", limits.memory, MIN_PAYLOADS_IN_MEMORY),
        ] {
            let needed = limits.max_payload * payloads;
            if bytes < needed {
                let [bytes, payload, needed] =
                    [bytes, limits.max_payload, needed].map(|n| exact_size(n as u64));
                // A file may set either of the two and leave the other at its default.
                let line = [key, "max_payload"]
                    .into_iter()
                    .find_map(|key| (self.line_of)(Place::Limit(key)));
                let message = format!(
                    "{key} is {bytes}, but with a max_payload of {payload} \
                     it must be at least {needed}"
                );
                return Err(ConfigError { line, message });
            }
        }
        Ok(())
    }

    fn total_share(&self) -> Verdict {
        let (most, mut total) = (100.0 - MIN_UNRESERVED_SHARE, 0.0);
        for (index, topic) in self.config.topics.iter().enumerate() {
            total += topic.share.unwrap_or(0.0);
            if total > most + ROUNDING_ALLOWANCE {
                // Narrowing hides the sum's rounding error from the reader.
                let (name, total) = (&topic.name, total as f32);
                let message = format!(
                    "topic {name:?}: its share brings the total to {total}%; shares may add up \
                     to {most}%, because unreserved traffic keeps {MIN_UNRESERVED_SHARE}%"
                );
                return self.reject(Place::Topic(index, "share"), message);
            }
        }
        Ok(())
    }

    fn reject(&self, place: Place, message: String) -> Verdict {
        let line = (self.line_of)(place);
        Err(ConfigError { line, message })
    }
}

/// A size without rounding, which could make a value look equal to the limit that it breaks.
pub(super) fn exact_size(bytes: u64) -> String {
    [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")]
        .into_iter()
        .find(|&(shift, _)| bytes != 0 && bytes.trailing_zeros() >= shift)
        .map_or_else(|| format!("{bytes}B"), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}
