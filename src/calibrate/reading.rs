//! Turns a trial's counters into a sample, and tells whose limit they show.

use std::time::Duration;

use tempo_admission::{Load, Observation, Offer, Sample, Trial, Work};
use tempo_broker::{Stats, TopicStats};
use tempo_load::Outcome;

/// A flood that used less than this of the time that it could have had was waiting for the
/// generator.
const BACKLOGGED: f64 = 0.85;

/// What the broker and the generator did each second of a trial.
pub struct Reading {
    ballast: Activity,
    topics: Vec<Activity>,
    /// The cores that each kept busy, where the system tells.
    broker_cpu: Option<f64>,
    generator_cpu: Option<f64>,
    is_intact: bool,
}

#[derive(Clone, Copy)]
struct Activity {
    share: f64,
    time: f64,
    work: Work,
}

impl Reading {
    pub fn new(before: &Stats, after: &Stats, elapsed: Duration, outcome: &Outcome) -> Self {
        let pairs = before.topics.iter().zip(&after.topics);
        let mut topics = pairs.map(|(before, after)| Activity::between(before, after, elapsed));
        Self {
            ballast: topics.next().expect("unreserved traffic comes first"),
            topics: topics.collect(),
            broker_cpu: outcome.server_cpu,
            generator_cpu: outcome.generator_cpu,
            is_intact: outcome.disconnections == 0,
        }
    }

    /// What was learnt from `trial`, unless the generator kept none of its topics backlogged.
    pub fn sample(&self, trial: &Trial, shared_cores: Option<usize>) -> Option<Sample> {
        let topics_time: f64 = self.topics.iter().map(|topic| topic.time).sum();
        let charged = topics_time + self.ballast.time;
        let broker_cpu = self.broker_cpu.unwrap_or(charged);
        // Charges leave out polling, and include time in which the kernel ran the generator.
        let cpu_per_charge = broker_cpu / charged;
        let observe = |(offer, topic): (&Offer, &Activity)| Observation {
            load: Load { shape: offer.shape, rate: topic.work.copies / offer.shape.work().copies },
            share: topic.share,
            work: topic.work,
            time: topic.time * cpu_per_charge,
            is_saturated: offer.rate.is_none() && self.was_backlogged(offer, topic),
        };
        let workers = match shared_cores {
            None => broker_cpu,
            // Without the ballast, the cores would be divided as the topics' work divides them.
            Some(cores) => {
                let (own, generator) = (topics_time * cpu_per_charge, self.generator_cpu);
                let generator = generator.unwrap_or(own);
                (broker_cpu + generator).min(cores as f64) * own / (own + generator)
            }
        };
        let topics = trial.topics.iter().zip(&self.topics).map(observe).collect();
        Some(Sample { topics, workers }).filter(|sample| self.is_intact && sample.r_max().is_some())
    }

    /// Whether some flood of `trial` was limited by the generator, and not by the broker.
    pub fn generator_fell_short(&self, trial: &Trial) -> bool {
        let mut topics = trial.topics.iter().zip(&self.topics);
        topics.any(|(offer, topic)| offer.rate.is_none() && !self.was_backlogged(offer, topic))
    }

    /// The ballast always has work, so its time shows what a share was worth.
    fn was_backlogged(&self, offer: &Offer, topic: &Activity) -> bool {
        let by_share = topic.share * self.ballast.time / self.ballast.share;
        topic.time >= BACKLOGGED * by_share.min(offer.shape.publishers as f64)
    }
}

impl Activity {
    fn between(before: &TopicStats, after: &TopicStats, elapsed: Duration) -> Self {
        let rate = |count: fn(&TopicStats) -> u64| {
            (count(after) - count(before)) as f64 / elapsed.as_secs_f64()
        };
        Self {
            share: after.share,
            time: (after.usage.time_used - before.usage.time_used).div_duration_f64(elapsed),
            work: Work {
                messages: rate(|topic| topic.routed + topic.unmatched),
                bytes: rate(|topic| topic.received_bytes),
                batches: rate(|topic| topic.batches),
                // Half the work of a copy is making it, and half is writing it, perhaps much later.
                copies: rate(|topic| topic.copies + topic.delivered) / 2.0,
                copied_bytes: rate(|topic| topic.copied_bytes),
                turns: rate(|topic| topic.usage.turns),
                writes: rate(|topic| topic.writes),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use tempo_admission::Shape;

    use super::*;

    /// Two floods with 20% each, which were charged these times, beside ballast with the rest.
    fn read(times: [f64; 2], ballast: f64, broker_cpu: f64) -> (Trial, Reading) {
        let offer = Offer { shape: Shape::new(100, 2), weight: 0.5, rate: None };
        let work = Work { copies: 2_000.0, ..Work::default() };
        let reading = Reading {
            ballast: Activity { share: 60.0, time: ballast, work },
            topics: times.map(|time| Activity { share: 20.0, time, work }).into(),
            broker_cpu: Some(broker_cpu),
            generator_cpu: Some(0.6),
            is_intact: true,
        };
        (Trial { topics: vec![offer; 2] }, reading)
    }

    #[test]
    fn a_flood_that_leaves_its_share_unused_was_limited_by_the_generator() {
        let (trial, reading) = read([0.225, 0.1], 0.675, 1.0);
        assert!(reading.generator_fell_short(&trial));
        let topics = reading.sample(&trial, None).unwrap().topics;
        assert_eq!([topics[0].is_saturated, topics[1].is_saturated], [true, false]);
        assert_eq!(topics[0].load.rate, 1_000.0);

        let (trial, reading) = read([0.1, 0.1], 0.8, 1.0);
        assert_eq!(reading.sample(&trial, None), None);
    }

    #[test]
    fn a_publisher_that_fills_one_worker_was_not() {
        let (trial, reading) = read([1.0, 1.0], 14.0, 16.0);
        assert!(!reading.generator_fell_short(&trial));
    }

    #[test]
    fn on_shared_cores_the_generators_time_is_neither_a_cost_nor_capacity() {
        let (trial, reading) = read([0.4, 0.4], 1.2, 1.4);
        let sample = reading.sample(&trial, Some(2)).unwrap();
        assert!((sample.topics[0].time - 0.28).abs() < 1e-9);
        assert!((sample.workers - 2.0 * 0.56 / (0.56 + 0.6)).abs() < 1e-9);
    }
}
