//! What makes a configuration valid, wherever it came from.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;
use foldhash::HashMap;

use super::overlap::{self, MAX_TOKENS, PatternId};
use super::{Config, ConfigError, MIN_UNRESERVED_SHARE};
use crate::subject;

const MAX_WORKERS: usize = 1024;
const MAX_TOPICS: usize = 65_000;
const SHARES: RangeInclusive<f64> = 0.0001..=100.0 - MIN_UNRESERVED_SHARE;

/// Shares that add up to the limit on paper may pass it in floating point. This is more than
/// the error in a sum of [`MAX_TOPICS`] shares, and far less than the smallest share.
const ROUNDING_ALLOWANCE: f64 = 1e-8;

/// The memory budget must hold this many of the largest messages.
const MIN_PAYLOADS_IN_MEMORY: usize = 4;

// Most of these bounds are generous guesses, there to catch a wrong unit or a slip of the hand.
const MEMORY: RangeInclusive<ByteSize> = ByteSize::mib(16)..=ByteSize::tib(64);
const PAYLOAD: RangeInclusive<ByteSize> = ByteSize::b(1)..=ByteSize::mib(64);
const CONTROL_LINE: RangeInclusive<ByteSize> = ByteSize::b(64)..=ByteSize::mib(1);
const PENDING: RangeInclusive<ByteSize> = ByteSize::b(1)..=ByteSize::tib(64);
const CONNECTIONS: RangeInclusive<usize> = 1..=1 << 20;
const SUBSCRIPTIONS: RangeInclusive<usize> = 1..=1_000_000_000;
const PINGS: RangeInclusive<u32> = 1..=1000;
const WAITS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(24);

/// Where a setting is in a file.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// A key outside any table.
    Top(&'static str),
    /// A key of `[limits]`.
    Limit(&'static str),
    /// A key of the `[[topic]]` with this index.
    Topic(usize, &'static str),
    /// An item of a topic's `subjects`.
    Pattern(PatternId),
}

/// Reports the first mistake in `config`. `line_of` is called only to describe one.
pub(super) fn check(config: &Config, line_of: &dyn Fn(Place) -> Option<usize>) -> Verdict {
    let rules = Rules { config, line_of };
    rules.process()?;
    rules.limits_in_range()?;
    rules.limits_agree()?;
    rules.topic_count()?;
    rules.names()?;
    rules.shares()?;
    rules.patterns()?;
    rules.overlaps()
}

type Verdict = Result<(), ConfigError>;

struct Rules<'a> {
    config: &'a Config,
    line_of: &'a dyn Fn(Place) -> Option<usize>,
}

impl Rules<'_> {
    fn process(&self) -> Verdict {
        let host = self.config.host;
        if !host.is_loopback() {
            let message = format!(
                "host {host} is not a loopback address; Tempo has no logins, \
                 so it listens only on addresses such as 127.0.0.1 and ::1"
            );
            return self.reject(Place::Top("host"), message);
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
        ] {
            self.limit(key, wait, WAITS, humantime::format_duration)?;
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

    fn topic_count(&self) -> Verdict {
        let count = self.config.topics.len();
        if count > MAX_TOPICS {
            let message = format!("there are {count} topics; at most {MAX_TOPICS} are allowed");
            return self.reject(Place::Topic(MAX_TOPICS, "name"), message);
        }
        Ok(())
    }

    fn names(&self) -> Verdict {
        let mut seen = HashMap::default();
        for (index, topic) in self.config.topics.iter().enumerate() {
            let name = topic.name.as_str();
            let flaw = if name.trim().is_empty() {
                "is empty; a topic needs a name such as \"orders\"".to_owned()
            } else if name.contains(char::is_control) {
                "contains a control character; use printable text".to_owned()
            } else if name == "unreserved" {
                "stands for the traffic outside all topics; choose another".to_owned()
            } else if let Some(first) = seen.insert(name, index) {
                let there = self.mention(Place::Topic(first, "name"));
                format!("is already used{there}; each topic needs its own")
            } else {
                continue;
            };
            return self
                .reject(Place::Topic(index, "name"), format!("the topic name {name:?} {flaw}"));
        }
        Ok(())
    }

    fn shares(&self) -> Verdict {
        let (least, most) = SHARES.into_inner();
        let mut total = 0.0;
        for (index, topic) in self.config.topics.iter().enumerate() {
            let share = topic.share;
            total += share;
            let flaw = if !SHARES.contains(&share) {
                format!("share is {share}; it must be a percentage from {least} to {most}")
            } else if total > most + ROUNDING_ALLOWANCE {
                // Narrowing hides the sum's rounding error from the reader.
                let total = total as f32;
                format!(
                    "its share brings the total to {total}%; shares may add up to {most}%, \
                     because unreserved traffic keeps {MIN_UNRESERVED_SHARE}%"
                )
            } else {
                continue;
            };
            return self.reject_in_topic(index, Place::Topic(index, "share"), flaw);
        }
        Ok(())
    }

    fn patterns(&self) -> Verdict {
        for (topic, config) in self.config.topics.iter().enumerate() {
            if config.subjects.is_empty() {
                let flaw = "subjects is empty; it needs at least one pattern, such as \"orders.>\"";
                return self.reject_in_topic(topic, Place::Topic(topic, "subjects"), flaw);
            }
            for (index, pattern) in config.subjects.iter().enumerate() {
                let length = subject::tokens(pattern.as_bytes()).count();
                let flaw = if let Some(flaw) = subject::pattern_flaw(pattern.as_bytes()) {
                    format!(
                        "{pattern:?} is not a valid pattern: {flaw}; a pattern is tokens \
                         joined by dots, where `*` matches one token and a final `>` the rest"
                    )
                } else if length > MAX_TOKENS {
                    format!("a pattern has {length} tokens; at most {MAX_TOKENS} are allowed")
                } else {
                    continue;
                };
                return self.reject_in_topic(
                    topic,
                    Place::Pattern(PatternId { topic, index }),
                    flaw,
                );
            }
        }
        Ok(())
    }

    fn overlaps(&self) -> Verdict {
        let topics = &self.config.topics;
        let Some((earlier, later)) = overlap::find_ambiguity(topics) else {
            return Ok(());
        };
        let [theirs, ours] = [earlier, later].map(|id| &topics[id.topic].subjects[id.index]);
        let other = &topics[earlier.topic].name;
        let there = self.mention(Place::Pattern(earlier));
        let flaw = format!(
            "{ours:?} overlaps {theirs:?} of topic {other:?}{there}; topics may overlap \
             only where one pattern is strictly more specific than the other"
        );
        self.reject_in_topic(later.topic, Place::Pattern(later), flaw)
    }

    fn reject(&self, place: Place, message: String) -> Verdict {
        let line = (self.line_of)(place);
        Err(ConfigError { line, message })
    }

    fn reject_in_topic(&self, topic: usize, place: Place, flaw: impl Display) -> Verdict {
        let name = &self.config.topics[topic].name;
        self.reject(place, format!("topic {name:?}: {flaw}"))
    }

    /// Points to a second place from within a message.
    fn mention(&self, place: Place) -> String {
        (self.line_of)(place).map_or_else(String::new, |line| format!(" on line {line}"))
    }
}

/// A size without rounding, which could make a value look equal to the limit that it breaks.
fn exact_size(bytes: u64) -> String {
    [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")]
        .into_iter()
        .find(|&(shift, _)| bytes != 0 && bytes.trailing_zeros() >= shift)
        .map_or_else(|| format!("{bytes}B"), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}
