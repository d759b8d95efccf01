//! The rate that each topic achieves: the weighted max-min fair allocation of worker time.

/// A topic, as the scheduler's arithmetic sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contender {
    /// Its weight, above zero. Only the proportions between topics matter.
    pub share: f64,
    /// The messages offered each second: infinite for a flood.
    pub rate: f64,
    /// The worker seconds that one of them takes, above zero.
    pub cost: f64,
    /// The most worker seconds that it can use in a second: one worker's for each publisher.
    pub most_time: f64,
}

impl Contender {
    /// Traffic that may take all that it is given. Its rate comes out in worker seconds.
    pub fn flood(share: f64) -> Self {
        Self { share, rate: f64::INFINITY, cost: 1.0, most_time: f64::INFINITY }
    }

    fn usable_rate(&self) -> f64 {
        self.rate.min(self.most_time / self.cost)
    }
}

/// The messages a second that each of `topics` achieves, given `workers` seconds in a second.
///
/// With equal costs and no limit from publishers, this is the formula of the Tempo paper, where
/// `R_max` is `workers / cost`.
pub fn achieved_rates(workers: f64, topics: &[Contender]) -> Vec<f64> {
    let mut easiest_first: Vec<_> = topics.iter().enumerate().collect();
    let hunger = |topic: &Contender| topic.usable_rate() * topic.cost / topic.share;
    easiest_first.sort_by(|(_, a), (_, b)| hunger(a).total_cmp(&hunger(b)));

    // Summed from the end: subtracting from the total would lose a small share to rounding.
    let mut shares_from = vec![0.0; topics.len() + 1];
    for (at, (_, topic)) in easiest_first.iter().enumerate().rev() {
        shares_from[at] = shares_from[at + 1] + topic.share;
    }

    let mut rates = vec![0.0; topics.len()];
    let mut time_left = workers;
    for ((index, topic), shares_left) in easiest_first.into_iter().zip(shares_from) {
        let fair_time = time_left * topic.share / shares_left;
        rates[index] = topic.usable_rate().min(fair_time / topic.cost);
        time_left = (time_left - rates[index] * topic.cost).max(0.0);
    }
    rates
}
