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

impl Sample {
    /// The messages a second that one worker carried, of the mix that saturated the broker.
    pub fn r_max(&self) -> Option<f64> {
        let time: f64 = self.saturated().map(|topic| topic.time).sum();
        (time > 0.0).then(|| self.saturated().map(|topic| topic.load.rate).sum::<f64>() / time)
    }

    /// The topics that show what a message costs at best. The others had time to spare, and spent
    /// it on being prompt.
    pub(crate) fn saturated(&self) -> impl Iterator<Item = &Observation> {
        self.topics.iter().filter(|t| t.is_saturated && t.time > 0.0 && t.load.rate > 0.0)
    }

    pub(crate) fn saturated_loads(&self) -> Vec<Load> {
        self.saturated().map(|topic| topic.load).collect()
    }
}

impl Observation {
    /// The worker seconds that a message took.
    pub(crate) fn cost(&self) -> f64 {
        self.time / self.load.rate
    }
}
