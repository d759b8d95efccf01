//! Measurements of a broker under load.

use serde::{Deserialize, Serialize};

use crate::{Load, Transport, Work};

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

    /// Those of `samples` whose topics all came by `transport`.
    pub fn over(transport: Transport, samples: &[Self]) -> Vec<Self> {
        let is_over = |it: &&Self| it.topics.iter().all(|t| t.load.shape.transport == transport);
        samples.iter().filter(is_over).cloned().collect()
    }

    pub(crate) fn saturated(&self) -> impl Iterator<Item = &Observation> {
        self.topics.iter().filter(|topic| topic.shows_cost())
    }

    pub(crate) fn loads(&self) -> Vec<Load> {
        self.topics.iter().map(|topic| topic.load).collect()
    }

    /// Takes one of `values` for each topic, and keeps those of the saturated ones.
    pub(crate) fn beside<T>(
        &self,
        values: impl IntoIterator<Item = T>,
    ) -> impl Iterator<Item = (&Observation, T)> {
        self.topics.iter().zip(values).filter(|(topic, _)| topic.shows_cost())
    }
}

impl Observation {
    /// Only a saturated topic shows what a message costs at best. The others had time to spare,
    /// and spent it on being prompt.
    fn shows_cost(&self) -> bool {
        self.is_saturated && self.time > 0.0 && self.load.rate > 0.0
    }

    /// The worker seconds that a message took.
    pub(crate) fn cost(&self) -> f64 {
        self.time / self.load.rate
    }
}
