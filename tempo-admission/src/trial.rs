//! The random configurations on which a machine is measured.

use fastrand::Rng;

use crate::{Shape, Transport};

const SIZES: (f64, f64) = (16.0, 65_536.0);
const FANOUTS: (f64, f64) = (1.0, 100.0);
/// Each of a flood's publishers fills its socket's buffers first, which takes time and memory.
const FLOOD_PUBLISHERS: (f64, f64) = (1.0, 16.0);
const PACED_PUBLISHERS: (f64, f64) = (1.0, 256.0);
/// Of all a trial's paced topics: the generator pays for every write, too.
const PACED_COPIES: (f64, f64) = (500.0, 30_000.0);
const PACED_BYTES: f64 = 100e6;

/// One configuration to measure.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    /// At least one of them floods.
    pub topics: Vec<Offer>,
}

/// What one topic of a [`Trial`] is offered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offer {
    /// What its messages are like.
    pub shape: Shape,
    /// Its part of the time that the trial's topics have between them.
    pub weight: f64,
    /// Messages a second, each in a write of its own. Without it, all that the broker will take.
    pub rate: Option<f64>,
}

impl Trial {
    /// The most topics in one.
    pub const MOST_TOPICS: usize = 20;

    /// The trial that `seed` stands for. Values are scattered, since trees split a grid badly.
    pub fn random(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let count = random.usize(1..=Self::MOST_TOPICS);
        let paced = (1..count).filter(|_| random.f64() < 0.25).count();
        let mut topics: Vec<_> = (paced..count).map(|_| flood(random)).collect();
        topics.extend((0..paced).map(|_| trickle(random, paced)));
        let total: f64 = topics.iter().map(|topic| topic.weight).sum();
        topics.iter_mut().for_each(|topic| topic.weight /= total);
        Self { topics }
    }

    /// The same trial, with every client connected by `transport`.
    pub fn over(mut self, transport: Transport) -> Self {
        self.topics.iter_mut().for_each(|topic| topic.shape.transport = transport);
        self
    }

    /// How its clients connect.
    pub fn transport(&self) -> Transport {
        self.topics.first().map_or(Transport::PLAIN, |topic| topic.shape.transport)
    }
}

fn flood(random: &mut Rng) -> Offer {
    let shape = shape(random, FLOOD_PUBLISHERS);
    Offer { shape, weight: between(random, (1.0, 5.0)), rate: None }
}

/// One of `paced` topics that have a rate.
fn trickle(random: &mut Rng, paced: usize) -> Offer {
    let shape = shape(random, PACED_PUBLISHERS);
    let work = shape.work();
    let rate = (between(random, PACED_COPIES) / work.copies).min(PACED_BYTES / work.copied_bytes);
    Offer { shape, weight: between(random, (1.0, 5.0)), rate: Some(rate / paced as f64) }
}

/// Most topics have one publisher, few subscribers and no replies, so those get more samples.
fn shape(random: &mut Rng, publishers: (f64, f64)) -> Shape {
    let mut count = |range, chance_of_one: f64| match random.f64() < chance_of_one {
        true => 1,
        false => between(random, range).round() as usize,
    };
    let (size, reply_size) = (count(SIZES, 0.0), count(SIZES, 0.0));
    let (fanout, publishers) = (count(FANOUTS, 0.15), count(publishers, 0.3));
    let reply_size = (random.f64() < 0.2).then_some(reply_size);
    // Each request has its own reply subject.
    let uniform = reply_size.is_none() && random.f64() < 0.3;
    Shape { publishers, reply_size, uniform, ..Shape::new(size, fanout) }
}

/// Every order of magnitude is as likely as any other.
fn between(random: &mut Rng, (low, high): (f64, f64)) -> f64 {
    low * (high / low).powf(random.f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trials_cover_the_range_and_stay_inside_it() {
        let trials: Vec<_> = (0..300).map(Trial::random).collect();
        for trial in &trials {
            assert!(trial.topics.iter().any(|topic| topic.rate.is_none()));
            assert!((trial.topics.iter().map(|t| t.weight).sum::<f64>() - 1.0).abs() < 1e-9);
        }
        let span =
            |values: Vec<usize>| (*values.iter().min().unwrap(), *values.iter().max().unwrap());
        let of = |f: fn(Shape) -> usize| {
            span(trials.iter().flat_map(|trial| &trial.topics).map(|t| f(t.shape)).collect())
        };
        assert_eq!(span(trials.iter().map(|trial| trial.topics.len()).collect()), (1, 20));
        assert!(matches!(of(|shape| shape.size), (16, 60_000..=65_536)));
        assert!(matches!(of(|shape| shape.fanout), (1, 95..=100)));
        assert!(matches!(of(|shape| shape.publishers), (1, 200..=256)));
    }
}
