//! What TLS or WebSocket adds to the plain costs.
//!
//! A layer works on bytes and records, and knows nothing of subjects or of other topics. So four
//! prices describe it, and a dozen samples find them, where a learner would need hundreds.

use crate::linear::{Bill, Prices};
use crate::{Estimator, Observation, Sample, Shape, Work};

/// Four saturated topics for each price. With fewer, a fit would be mostly noise.
const LEAST_TOPICS: usize = 16;

/// Prices for a byte read, a byte written, a turn and a write.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Surcharge {
    /// For a message in a flood, which bears only a part of each of its turns and writes.
    batched: Prices<4>,
    /// For work as it was counted.
    counted: Prices<4>,
}

impl Surcharge {
    /// Explains what `samples` of one transport took beyond the `plain` costs and `plain_time`.
    pub fn fit(
        samples: &[Sample],
        plain: &dyn Estimator,
        plain_time: impl Fn(&Work) -> f64,
    ) -> Option<Self> {
        let flooded = |(topic, plain_cost): (&Observation, f64)| {
            (Bill { amounts: amounts(&topic.load.shape.work()), time: topic.cost() }, plain_cost)
        };
        let floods = samples.iter().flat_map(|it| it.beside(plain.costs(&it.loads())));
        let floods: Vec<_> = floods.map(flooded).collect();

        let counted = |topic: &Observation| {
            (Bill { amounts: amounts(&topic.work), time: topic.time }, plain_time(&topic.work))
        };
        let topics = samples.iter().flat_map(|it| &it.topics).filter(|topic| topic.time > 0.0);
        (floods.len() >= LEAST_TOPICS).then(|| Self {
            batched: Prices::fit_remainders(floods.into_iter()),
            counted: Prices::fit_remainders(topics.map(counted)),
        })
    }

    /// The worker seconds that it adds to a message when there is a backlog to batch.
    pub fn cost(&self, shape: Shape) -> f64 {
        self.batched.time(amounts(&shape.work()))
    }

    pub fn time_for(&self, work: &Work) -> f64 {
        self.counted.time(amounts(work))
    }
}

fn amounts(work: &Work) -> [f64; 4] {
    [work.published_bytes(), work.copied_bytes, work.turns, work.writes]
}
