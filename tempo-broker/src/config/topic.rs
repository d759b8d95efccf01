//! A topic as it is asked for: in a configuration file, in a request, or in Rust.

use serde::{Deserialize, Serialize};
use tempo_admission::{Load, Shape, Transport};

use super::values;

/// A set of subjects with a reservation: a share of the workers' time, a rate, or both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a topic, with a name, subjects, and a share or a rate")]
pub struct TopicConfig {
    /// The topic's name in logs and statistics.
    pub name: String,
    /// The patterns that select its messages. One may overlap a pattern of another topic only if
    /// either is strictly more specific, and that one wins.
    #[serde(deserialize_with = "values::patterns")]
    pub subjects: Vec<String>,
    /// The percentage of the workers' time that it reserves. Beside a rate, it is a minimum.
    #[serde(default, deserialize_with = "values::share", skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
    /// The messages a second that it must be able to carry. Admission works out the share.
    #[serde(default, deserialize_with = "values::rate", skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
    /// The bytes in each message, headers included. A rate needs it.
    #[serde(default, deserialize_with = "values::bytes", skip_serializing_if = "Option::is_none")]
    pub size: Option<usize>,
    /// The subscribers that get each message. Default: 1.
    #[serde(default, deserialize_with = "values::peers", skip_serializing_if = "Option::is_none")]
    pub fanout: Option<usize>,
    /// The connections that publish the rate between them. Default: 1.
    #[serde(default, deserialize_with = "values::peers", skip_serializing_if = "Option::is_none")]
    pub publishers: Option<usize>,
    /// The bytes with which each subscriber answers, if the messages are requests.
    #[serde(default, deserialize_with = "values::bytes", skip_serializing_if = "Option::is_none")]
    pub reply_size: Option<usize>,
    /// Whether every message has the same subject and size, which makes small ones much cheaper.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uniform: bool,
    /// Whether any of its clients use TLS. Default: if the broker has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<bool>,
    /// Whether any of its clients use WebSocket. Default: if the broker has a port for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub websocket: Option<bool>,
    /// The most messages a second that it carries, replies included. Its publishers are slowed.
    #[serde(default, deserialize_with = "values::rate", skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<f64>,
    /// The same for their bytes as published, control lines included.
    #[serde(
        default,
        deserialize_with = "values::bandwidth",
        skip_serializing_if = "Option::is_none"
    )]
    pub bandwidth_limit: Option<u64>,
    /// Whether a reply to one of its requests travels in this topic too.
    #[serde(default = "replies_by_default")]
    pub replies: bool,
    /// What to do about a subscriber that cannot keep up.
    #[serde(default, deserialize_with = "values::when_slow")]
    pub when_slow: WhenSlow,
}

impl TopicConfig {
    /// A topic that reserves `share` percent for `subjects` and for the replies to them.
    pub fn new(
        name: impl Into<String>,
        subjects: impl IntoIterator<Item = impl Into<String>>,
        share: f64,
    ) -> Self {
        Self {
            name: name.into(),
            subjects: subjects.into_iter().map(Into::into).collect(),
            share: Some(share),
            rate: None,
            size: None,
            fanout: None,
            publishers: None,
            reply_size: None,
            uniform: false,
            tls: None,
            websocket: None,
            rate_limit: None,
            bandwidth_limit: None,
            replies: replies_by_default(),
            when_slow: WhenSlow::default(),
        }
    }

    /// A topic that reserves what it takes to carry `rate` messages a second, of `size` bytes,
    /// from one publisher to one subscriber.
    pub fn with_rate(
        name: impl Into<String>,
        subjects: impl IntoIterator<Item = impl Into<String>>,
        rate: f64,
        size: usize,
    ) -> Self {
        Self { share: None, rate: Some(rate), size: Some(size), ..Self::new(name, subjects, 0.0) }
    }

    /// The traffic that it declares, if it has a rate, as it would come by `transport`.
    pub(crate) fn load(&self, transport: Transport) -> Option<Load> {
        let shape = Shape {
            size: self.size?,
            fanout: self.fanout.unwrap_or(1),
            publishers: self.publishers.unwrap_or(1),
            reply_size: self.reply_size,
            uniform: self.uniform,
            transport,
        };
        Some(Load { shape, rate: self.rate? })
    }

    /// Whether they are equal, taking a default to be the same as its value.
    pub(crate) fn means_the_same_as(&self, other: &Self) -> bool {
        let spelled_out = |topic: &Self| Self {
            fanout: topic.fanout.or(Some(1)),
            publishers: topic.publishers.or(Some(1)),
            ..topic.clone()
        };
        spelled_out(self) == spelled_out(other)
    }
}

fn replies_by_default() -> bool {
    true
}

/// What happens once a subscriber's backlog has reached [`max_pending`](crate::Limits::max_pending).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WhenSlow {
    /// Slow its publishers while that delays nobody else; otherwise disconnect it.
    #[default]
    Auto,
    /// Slow its publishers for as long as it keeps reading.
    Wait,
    /// Disconnect it.
    Disconnect,
    /// Drop its oldest messages, so that publishers never wait for it. A full queue drops its
    /// oldest too, so that a connection's other topics do not wait for this one.
    DropOldest,
}
