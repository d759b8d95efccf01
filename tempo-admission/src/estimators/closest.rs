//! The n closest configurations. A configuration is an unordered set of topics, so the Hungarian
//! algorithm pairs the topics of two so as to give the least distance.

use pathfinding::kuhn_munkres::kuhn_munkres_min;
use pathfinding::matrix::Matrix;

use super::Estimator;
use super::tariff::{Member, Tariff};
use crate::{Load, Sample};

/// Time that has no counterpart is as far away as a topic with fifty times the size. A guess.
const UNMATCHED: f64 = 4.0;
/// The algorithm wants integers.
const RESOLUTION: f64 = 1e6;

pub(super) struct Closest {
    tariff: Tariff,
    count: usize,
    /// Each measured configuration, and its correction.
    known: Vec<(Vec<Member>, f64)>,
}

impl Closest {
    pub fn fit(tariff: Tariff, samples: &[&Sample], count: usize) -> Self {
        let known = |s: &&Sample| (tariff.members(&s.loads()), tariff.correction(s));
        Self { tariff, count: count.max(1), known: samples.iter().map(known).collect() }
    }
}

impl Estimator for Closest {
    fn costs(&self, loads: &[Load]) -> Vec<f64> {
        let members = self.tariff.members(loads);
        let mut others: Vec<_> =
            self.known.iter().map(|(other, fix)| (distance(&members, other), fix)).collect();
        others.sort_by_key(|&(distance, _)| distance);
        let (mut sum, mut weights) = (0.0, 0.0);
        for &(distance, correction) in others.iter().take(self.count) {
            let similarity = 1.0 / (1 + distance) as f64;
            sum += similarity * correction;
            weights += similarity;
        }
        self.tariff.corrected(loads, sum / weights)
    }
}

fn distance(ours: &[Member], theirs: &[Member]) -> i64 {
    // The smaller configuration is filled up with topics that take no time.
    let size = ours.len().max(theirs.len());
    let at = |members: &[Member], index: usize| members.get(index).copied().unwrap_or_default();
    let gaps = Matrix::from_fn(size, size, |(row, column)| gap(at(ours, row), at(theirs, column)));
    kuhn_munkres_min(&gaps).0
}

fn gap(a: Member, b: Member) -> i64 {
    let unlike: f64 = a.traits.iter().zip(b.traits).map(|(a, b)| (a - b).abs()).sum();
    let gap = a.weight.min(b.weight) * unlike + (a.weight - b.weight).abs() * UNMATCHED / 2.0;
    (gap * RESOLUTION) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_of_topics_does_not_matter() {
        let member = |weight, size| Member { weight, traits: [size, 1.0, 1.0, 0.0, 0.0] };
        let (small, large) = (member(0.5, 3.0), member(0.5, 9.0));
        assert_eq!(distance(&[small, large], &[large, small]), 0);
        assert_eq!(distance(&[small, large], &[large, member(0.5, 4.0)]), 500_000);
        assert_eq!(distance(&[small, large], &[member(1.0, 3.0)]), 2_000_000);
    }
}
