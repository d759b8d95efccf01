//! What operators, and the services that scale and restart brokers, should hear of.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Refusal;
use crate::figures::Figure;

/// Something about a broker's capacity. In JSON, the field `kind` is [`Event::kind`].
///
/// Shares are percentages of all the workers' time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// A topic was not added.
    Refused {
        /// Its name.
        topic: String,
        /// Why not.
        refusal: Refusal,
    },
    /// A topic is served, but may not get what it asks for.
    NotGuaranteed {
        /// Its name.
        topic: String,
        /// The share that it has.
        share: f64,
        /// What it lacks.
        refusal: Refusal,
    },
    /// Promised rates and busy shares take nearly all the time that can be reserved.
    HeadroomLow {
        /// The share that they leave.
        left: f64,
    },
    /// A topic keeps needing more than its share, so its latency is not protected.
    NonConforming {
        /// Its name.
        topic: String,
        /// The share that it has.
        share: f64,
        /// The share that it used.
        used: f64,
    },
    /// A topic keeps having a backlog for longer than a period.
    Unstable {
        /// Its name.
        topic: String,
    },
    /// A topic's messages are larger than it declared.
    SizeExceeded {
        /// Its name.
        topic: String,
        /// The bytes that it declared: with replies, the mean of both sizes.
        declared: usize,
        /// The mean of its messages and their replies.
        observed: f64,
    },
    /// A topic's messages have more subscribers than it declared.
    FanoutExceeded {
        /// Its name.
        topic: String,
        /// The subscribers that it declared.
        declared: usize,
        /// Their mean number.
        observed: f64,
    },
    /// A topic was priced as uniform, but its messages are not routed in batches.
    NotUniform {
        /// Its name.
        topic: String,
    },
    /// Messages did not reach their subscribers.
    Dropped {
        /// The name of their topic.
        topic: String,
        /// How many, since the last such event.
        messages: u64,
    },
    /// Work takes much more or less time than when the machine was calibrated.
    CostDrifting {
        /// The time that it takes now, divided by the time that it took then.
        ratio: f64,
    },
}

impl Event {
    /// A name for its variant that is also a subject token, such as `headroom_low`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Refused { .. } => "refused",
            Self::NotGuaranteed { .. } => "not_guaranteed",
            Self::HeadroomLow { .. } => "headroom_low",
            Self::NonConforming { .. } => "non_conforming",
            Self::Unstable { .. } => "unstable",
            Self::SizeExceeded { .. } => "size_exceeded",
            Self::FanoutExceeded { .. } => "fanout_exceeded",
            Self::NotUniform { .. } => "not_uniform",
            Self::Dropped { .. } => "dropped",
            Self::CostDrifting { .. } => "cost_drifting",
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { topic, refusal } => write!(f, "Topic {topic:?} was refused: {refusal}"),
            Self::NotGuaranteed { topic, refusal, .. } => {
                write!(f, "Topic {topic:?} is served but not guaranteed: {refusal}")
            }
            Self::HeadroomLow { left } => {
                write!(f, "Headroom is low: topics leave {}% of the workers' time", Figure(*left))
            }
            Self::NonConforming { topic, share, used } => {
                let (share, used) = (Figure(*share), Figure(*used));
                write!(f, "Topic {topic:?} needs more than its share of {share}%, and uses {used}%")
            }
            Self::Unstable { topic } => {
                write!(f, "Topic {topic:?} is unstable: its queue does not empty in every period")
            }
            Self::SizeExceeded { topic, declared, observed } => {
                write!(f, "Topic {topic:?} declares {declared} B a message, and has {observed:.0}")
            }
            Self::FanoutExceeded { topic, declared, observed } => {
                let observed = Figure(*observed);
                write!(f, "Topic {topic:?} declares a fan-out of {declared}, and has {observed}")
            }
            Self::NotUniform { topic } => {
                write!(f, "Topic {topic:?} is declared uniform, but its subjects or sizes vary")
            }
            Self::Dropped { topic, messages } => {
                write!(f, "Topic {topic:?} has dropped {messages} of its messages")
            }
            Self::CostDrifting { ratio } => {
                write!(f, "Work takes {ratio:.2} times as long as when the machine was calibrated")
            }
        }
    }
}
