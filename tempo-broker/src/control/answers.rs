//! What a broker says about its topics, in Rust and, field for field, in JSON.

use serde::{Deserialize, Serialize};
use tempo_admission::{Allotment, Reason, Refusal, Shape};

use crate::config::{TopicConfig, WhenSlow};

/// An answer or an event repeats no more of a request than this, so it is a small message.
const MAX_QUOTED: usize = 1000;

/// Cuts the middle out of a long `text`: its ends say what is wrong.
pub(super) fn abridge(text: &str) -> String {
    if text.len() <= MAX_QUOTED {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(MAX_QUOTED / 2);
    let tail = text.ceil_char_boundary(text.len() - MAX_QUOTED / 2);
    format!("{}…{}", &text[..head], &text[tail..])
}

/// Whether a topic was added, or would be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Verdict {
    /// Whether it is guaranteed what it asks for.
    pub admitted: bool,
    /// Why or why not, in words for a person.
    pub reason: String,
    /// Its percentage of the workers' time, if it is admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
    /// The highest rate at which it would be admitted now, if it has a rate: 0 if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rate: Option<u64>,
    /// The limit that keeps it out, with its figures.
    #[serde(flatten)]
    pub limit: Option<Reason>,
    /// Whether it outlives a restart, if it was added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved: Option<bool>,
}

impl Verdict {
    pub(super) fn admit(share: f64, max_rate: Option<u64>, what: &str) -> Self {
        // Narrowing hides rounding errors from the reader.
        let reason = format!("{what} with a share of {}%", share as f32);
        Self { admitted: true, reason, share: Some(share), max_rate, limit: None, saved: None }
    }

    /// Turns it down for a cause that has nothing to do with the topic.
    pub(super) fn fail(self, reason: String) -> Self {
        Self { admitted: false, reason, share: None, ..self }
    }

    pub(super) fn refusal(&self) -> Option<Refusal> {
        Some(Refusal { reason: self.limit.clone()?, max_rate: self.max_rate })
    }
}

impl From<Refusal> for Verdict {
    fn from(refusal: Refusal) -> Self {
        let (reason, max_rate, limit) = (refusal.to_string(), refusal.max_rate, refusal.reason);
        Self { admitted: false, reason, share: None, max_rate, limit: Some(limit), saved: None }
    }
}

/// Whether a topic was removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Removal {
    /// Whether it was there, and is gone.
    pub removed: bool,
    /// Why or why not, in words for a person.
    pub reason: String,
}

/// Where a topic came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The configuration.
    Config,
    /// A request, at run time.
    Added,
}

/// What a topic asks for, and what it gets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TopicStatus {
    /// Its name.
    pub name: String,
    /// Its patterns.
    pub subjects: Vec<String>,
    /// Where it came from.
    pub origin: Origin,
    /// The percentage of the workers' time that it has reserved.
    pub share: f64,
    /// A further percentage that it has until somebody reserves it.
    pub lent: f64,
    /// The share that it asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_share: Option<f64>,
    /// The messages a second that it asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
    /// What those messages are like.
    #[serde(flatten)]
    pub shape: Option<Shape>,
    /// The most messages a second that it carries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<f64>,
    /// The most bytes a second that it takes from its publishers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth_limit: Option<u64>,
    /// Whether replies to its requests travel in it.
    pub replies: bool,
    /// What is done about a subscriber that cannot keep up.
    pub when_slow: WhenSlow,
    /// Whether it gets what it asks for under any load.
    pub guaranteed: bool,
    /// Why not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The messages a second that it should achieve while all traffic without a rate floods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted_rate: Option<f64>,
    /// The highest rate that it could ask for, with the other topics as they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rate: Option<u64>,
    /// The fraction by which that exceeds its rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headroom: Option<f64>,
}

impl TopicStatus {
    pub(super) fn new(
        topic: &TopicConfig,
        shape: Option<Shape>,
        origin: Origin,
        got: &Allotment,
    ) -> Self {
        Self {
            name: topic.name.clone(),
            subjects: topic.subjects.clone(),
            origin,
            share: got.share,
            lent: got.lent,
            min_share: topic.share,
            rate_limit: topic.rate_limit,
            bandwidth_limit: topic.bandwidth_limit,
            rate: topic.rate,
            shape,
            replies: topic.replies,
            when_slow: topic.when_slow,
            guaranteed: got.is_guaranteed(),
            reason: got.shortfall.as_ref().map(Refusal::to_string),
            predicted_rate: got.predicted_rate,
            max_rate: got.max_rate,
            headroom: got.headroom,
        }
    }
}

/// An answer on `$TEMPO.topic.list`: as many topics as one message holds, in order of name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page {
    /// The topics.
    pub topics: Vec<TopicStatus>,
    /// How many there are on all pages.
    pub total: usize,
    /// The percentage of the workers' time that they leave to unreserved traffic.
    pub unreserved_share: f64,
    /// Whether more follow, for a request whose `after` is the last name here.
    pub more: bool,
}
