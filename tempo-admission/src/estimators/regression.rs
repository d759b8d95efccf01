//! Regression trees that correct each topic's cost by itself.
//!
//! The broker times every topic, so a configuration of twenty teaches twenty lessons, where the
//! learners of whole configurations get one.

use smartcore::api::Predictor;
use smartcore::ensemble::extra_trees_regressor::{
    ExtraTreesRegressor, ExtraTreesRegressorParameters,
};
use smartcore::tree::decision_tree_regressor::{
    DecisionTreeRegressor, DecisionTreeRegressorParameters,
};

use super::tariff::{TRAITS, Tariff, traits};
use super::{Estimator, Matrix, matrix};
use crate::{Load, Sample, Trial};

// These did best on held-out measurements. More trees gained nothing.
const TREES: usize = 16;
const TREE_LEAF: usize = 32;
const FOREST_LEAF: usize = 4;

pub(super) struct Regression<Model> {
    tariff: Tariff,
    crowding: f64,
    model: Model,
}

/// What there is to learn from each saturated topic.
struct Lessons {
    rows: Matrix,
    /// The logarithm of its cost over the tariff, less what crowding explains.
    corrections: Vec<f64>,
    /// The longer it was timed, the more it counts.
    weights: Vec<f64>,
    /// Costs grow as this power of the number of topics. Trees would flatten such a trend at its
    /// ends, where a lone topic is.
    crowding: f64,
}

pub(super) fn tree(tariff: Tariff, samples: &[&Sample]) -> impl Estimator + use<> {
    let Lessons { rows, corrections, weights, crowding } = Lessons::new(&tariff, samples);
    let parameters = DecisionTreeRegressorParameters::default().with_min_samples_leaf(TREE_LEAF);
    let model = DecisionTreeRegressor::fit_with_weights(&rows, &corrections, &weights, parameters);
    Regression { tariff, crowding, model: model.expect("a row for each target") }
}

pub(super) fn forest(tariff: Tariff, samples: &[&Sample]) -> impl Estimator + use<> {
    let Lessons { rows, corrections, weights, crowding } = Lessons::new(&tariff, samples);
    let parameters = ExtraTreesRegressorParameters::default()
        .with_n_trees(TREES)
        .with_m(FEATURES)
        .with_min_samples_leaf(FOREST_LEAF);
    let model = ExtraTreesRegressor::fit_with_weights(&rows, &corrections, &weights, parameters);
    Regression { tariff, crowding, model: model.expect("a row for each target") }
}

impl<Model: Predictor<Matrix, Vec<f64>> + Send + Sync> Estimator for Regression<Model> {
    fn costs(&self, loads: &[Load]) -> Vec<f64> {
        if loads.is_empty() {
            return Vec::new();
        }
        let rows = matrix(features(loads.to_vec()));
        let corrections = self.model.predict(&rows).expect("the rows are as in training");
        let crowd = self.crowding * company(loads.len());
        let cost = |(load, fix): (&Load, f64)| self.tariff.cost(load.shape) * (crowd + fix).exp();
        loads.iter().zip(corrections).map(cost).collect()
    }
}

impl Lessons {
    fn new(tariff: &Tariff, samples: &[&Sample]) -> Self {
        let (mut rows, mut weights, mut points) = (Vec::new(), Vec::new(), Vec::new());
        for sample in samples {
            for (topic, row) in sample.beside(features(sample.loads())) {
                let correction = (topic.cost() / tariff.cost(topic.load.shape)).ln();
                rows.push(row);
                weights.push(topic.time);
                points.push((company(sample.topics.len()), correction));
            }
        }
        let crowding = slope(&points).max(0.0);
        let corrections = points.iter().map(|(x, correction)| correction - crowding * x).collect();
        Self { rows: matrix(rows.into_iter()), corrections, weights, crowding }
    }
}

/// Beyond the most topics that are measured together, the caches are as cold as they get.
fn company(topics: usize) -> f64 {
    (topics.min(Trial::MOST_TOPICS) as f64).ln_1p()
}

/// By least squares, and none if the points do not spread.
fn slope(points: &[(f64, f64)]) -> f64 {
    let mean = points.iter().map(|(x, _)| x).sum::<f64>() / points.len() as f64;
    let spread: f64 = points.iter().map(|(x, _)| (x - mean).powi(2)).sum();
    points.iter().map(|(x, y)| (x - mean) * y).sum::<f64>() / spread.max(1.0)
}

const FEATURES: usize = TRAITS + 3;

/// Each topic's own traits, and the size of its company, with which it shares the caches. Rates
/// are left out, so that a topic's price can be turned round into its highest rate.
fn features(loads: Vec<Load>) -> impl Iterator<Item = [f64; FEATURES]> {
    let connections: usize = loads.iter().map(|l| l.shape.fanout + l.shape.publishers).sum();
    let (topics, connections) = (company(loads.len()), (connections as f64).ln_1p());
    loads.into_iter().map(move |load| {
        let [size, fanout, publishers, reply, uniform] = traits(load.shape);
        [size, fanout, publishers, reply, uniform, size + fanout, topics, connections]
    })
}
