//! What makes a set of topics valid, whether they come from a file or are added at run time.

use std::fmt::Display;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use tempo_admission::Transport;

use super::overlap::{self, MAX_TOKENS, PatternId};
use super::rules::{Place, Verdict, exact_size};
use super::{ConfigError, Limits, MIN_UNRESERVED_SHARE, TopicConfig};
use crate::subject;

const MAX_TOPICS: usize = 65_000;
const SHARES: RangeInclusive<f64> = 0.0001..=100.0 - MIN_UNRESERVED_SHARE;
// Generous guesses. Admission says what this machine can do.
const RATES: RangeInclusive<f64> = 0.001..=1e12;
const BANDWIDTHS: RangeInclusive<f64> = 1.0..=1e14;
const MAX_FANOUT: usize = 1_000_000_000;

/// Reports the first mistake in `topics`, or with no `limits`, the first that none would allow.
/// Whether they fit the machine is another question.
pub(crate) fn check_topics(topics: &[&TopicConfig], limits: Option<&Limits>) -> Verdict {
    check(topics, limits, &|_| None)
}

/// For each of `others`, what rules it out beside `topics`. Each set must be valid by itself.
pub(crate) fn clashes(
    topics: &[&TopicConfig],
    others: &[&TopicConfig],
    limits: &Limits,
) -> Vec<Option<ConfigError>> {
    let (room, surplus) = others.split_at(others.len().min(MAX_TOPICS - topics.len()));
    let mut found = Vec::with_capacity(others.len());
    // Clashes are rare, so halving finds them in few checks.
    let mut parts = vec![room];
    while let Some(part) = parts.pop() {
        match check_topics(&[topics, part].concat(), Some(limits)) {
            Err(_) if part.len() > 1 => {
                let (first, second) = part.split_at(part.len() / 2);
                parts.extend([second, first]);
            }
            verdict => found.extend(part.iter().map(|_| verdict.clone().err())),
        }
    }
    let message = format!("the limit of {MAX_TOPICS} topics");
    found
        .extend(surplus.iter().map(|_| Some(ConfigError { line: None, message: message.clone() })));
    found
}

pub(super) fn check(
    topics: &[&TopicConfig],
    limits: Option<&Limits>,
    line_of: &dyn Fn(Place) -> Option<usize>,
) -> Verdict {
    let rules = Rules { topics, limits, line_of };
    rules.topic_count()?;
    rules.names()?;
    rules.reservations()?;
    rules.patterns()?;
    rules.overlaps()
}

struct Rules<'a> {
    topics: &'a [&'a TopicConfig],
    limits: Option<&'a Limits>,
    line_of: &'a dyn Fn(Place) -> Option<usize>,
}

impl Rules<'_> {
    fn topic_count(&self) -> Verdict {
        let count = self.topics.len();
        if count > MAX_TOPICS {
            let message = format!("there are {count} topics; at most {MAX_TOPICS} are allowed");
            return self.reject(Place::Topic(MAX_TOPICS, "name"), message);
        }
        Ok(())
    }

    fn names(&self) -> Verdict {
        let mut seen = HashMap::default();
        for (index, topic) in self.topics.iter().enumerate() {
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

    fn reservations(&self) -> Verdict {
        for (index, topic) in self.topics.iter().enumerate() {
            let flaw = incomplete(topic)
                .or_else(|| out_of_range(topic, self.limits))
                .or_else(|| capped_too_low(topic));
            if let Some((key, flaw)) = flaw {
                return self.reject_in_topic(index, Place::Topic(index, key), flaw);
            }
        }
        Ok(())
    }

    fn patterns(&self) -> Verdict {
        for (topic, config) in self.topics.iter().enumerate() {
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
                } else if pattern.starts_with("$TEMPO.") {
                    format!("{pattern:?} cannot be reserved: `$TEMPO.>` is the broker's own")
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
        let topics = self.topics;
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
        let name = &self.topics[topic].name;
        self.reject(place, format!("topic {name:?}: {flaw}"))
    }

    /// Points to a second place from within a message.
    fn mention(&self, place: Place) -> String {
        (self.line_of)(place).map_or_else(String::new, |line| format!(" on line {line}"))
    }
}

/// The key that is at fault, and what is wrong with it.
type Flaw = (&'static str, String);

fn incomplete(topic: &TopicConfig) -> Option<Flaw> {
    let traffic = [
        ("size", topic.size.is_some()),
        ("fanout", topic.fanout.is_some()),
        ("publishers", topic.publishers.is_some()),
        ("reply_size", topic.reply_size.is_some()),
        ("uniform", topic.uniform),
        ("tls", topic.tls.is_some()),
        ("websocket", topic.websocket.is_some()),
    ];
    let stray = traffic.iter().find(|&&(_, is_set)| is_set && topic.rate.is_none());
    Some(if topic.share.is_none() && topic.rate.is_none() {
        ("name", "it reserves nothing; give it a share, or a rate and a size".to_owned())
    } else if let Some(&(key, _)) = stray {
        (key, format!("{key} describes the traffic of a rate; add a rate, or leave {key} out"))
    } else if topic.rate.is_some() && topic.size.is_none() {
        ("rate", "a rate needs a size: the bytes in each message".to_owned())
    } else if topic.reply_size.is_some() && !topic.replies {
        ("reply_size", "reply_size reserves time for replies, but replies is false".to_owned())
    } else if topic.reply_size.is_some() && topic.uniform {
        ("uniform", "requests are not uniform: each reply has a subject of its own".to_owned())
    } else {
        return None;
    })
}

/// A rate that the topic's own cap would not let through cannot be promised.
fn capped_too_low(topic: &TopicConfig) -> Option<Flaw> {
    let load = topic.load(Transport::PLAIN)?;
    let one = load.shape.work();
    let bytes = topic.bandwidth_limit.map(|most| most as f64);
    [
        ("rate_limit", topic.rate_limit, one.messages),
        ("bandwidth_limit", bytes, one.published_bytes()),
    ]
    .into_iter()
    .find_map(|(key, most, each)| {
        let (most, needed) = (most?, load.rate * each);
        (most < needed).then(|| (key, format!("{key} is {most}, but its rate needs {needed}")))
    })
}

fn out_of_range(topic: &TopicConfig, limits: Option<&Limits>) -> Option<Flaw> {
    let (max_payload, max_connections) =
        limits.map_or((usize::MAX, usize::MAX), |it| (it.max_payload, it.max_connections));
    let amount = |key, value: Option<f64>, allowed: RangeInclusive<f64>, what| {
        let value = value.filter(|value| !allowed.contains(value))?;
        let (least, most) = allowed.into_inner();
        Some((key, format!("{key} is {value}; it must be {what} from {least} to {most}")))
    };
    let count = |key, value: Option<usize>, most| {
        let value = value.filter(|value| !(1..=most).contains(value))?;
        Some((key, format!("{key} is {value}; it must be from 1 to {most}")))
    };
    let size = |key, value: Option<usize>| {
        let value = value.filter(|&value| value > max_payload)?;
        let [value, most] = [value, max_payload].map(|bytes| exact_size(bytes as u64));
        Some((key, format!("{key} is {value}; it must be at most max_payload, which is {most}")))
    };
    amount("share", topic.share, SHARES, "a percentage")
        .or_else(|| amount("rate", topic.rate, RATES, "messages a second,"))
        .or_else(|| amount("rate_limit", topic.rate_limit, RATES, "messages a second,"))
        .or_else(|| {
            amount(
                "bandwidth_limit",
                topic.bandwidth_limit.map(|most| most as f64),
                BANDWIDTHS,
                "bytes a second,",
            )
        })
        .or_else(|| size("size", topic.size))
        .or_else(|| count("fanout", topic.fanout, MAX_FANOUT))
        .or_else(|| count("publishers", topic.publishers, max_connections))
        .or_else(|| size("reply_size", topic.reply_size))
}
