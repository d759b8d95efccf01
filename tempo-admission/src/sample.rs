//! Measurements of a broker under load.

use serde::{Deserialize, Serialize};

use crate::{Load, Work};

/// One configuration, as it ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// One for each topic.
    pub topics: Vec<Observation>,
    /// The seconds that the workers can give to such topics each second: at most their number.
    pub workers: f64,
}

/// One topic of a [`Sample`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// Its traffic, at the rate that it achieved.
    pub load: Load,
    /// Its percentage of the workers' time.
    pub share: f64,
    /// What was done for it each second.
    pub work: Work,
    /// The worker seconds that this took.
    pub time: f64,
    /// Whether the broker was its limit, so that the rate is all that this much time can carry.
    pub is_saturated: bool,
}
