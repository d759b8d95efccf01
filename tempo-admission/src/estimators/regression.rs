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
use crate::{Load, Observation, Sample};

// These did best on held-out measurements. More trees gained nothing.
const TREES: usize = 16;
const TREE_LEAF: usize = 8;
const FOREST_LEAF: usize = 2;

pub(super) struct Regression<Model> {
    tariff: Tariff,
    model: Model,
}

pub(super) fn tree(tariff: Tariff, samples: &[&Sample]) -> impl Estimator + use<> {
    let (rows, corrections) = lessons(&tariff, samples);
    let parameters = DecisionTreeRegressorParameters::default().with_min_samples_leaf(TREE_LEAF);
    let model = DecisionTreeRegressor::fit(&rows, &corrections, parameters);
    Regression { tariff, model: model.expect("a row for each target") }
}

pub(super) fn forest(tariff: Tariff, samples: &[&Sample]) -> impl Estimator + use<> {
    let (rows, corrections) = lessons(&tariff, samples);
    let parameters = ExtraTreesRegressorParameters::default()
        .with_n_trees(TREES)
        .with_m(FEATURES)
        .with_min_samples_leaf(FOREST_LEAF);
    let model = ExtraTreesRegressor::fit(&rows, &corrections, parameters);
    Regression { tariff, model: model.expect("a row for each target") }
}

impl<Model: Predictor<Matrix, Vec<f64>> + Send + Sync> Estimator for Regression<Model> {
    fn costs(&self, loads: &[Load]) -> Vec<f64> {
        if loads.is_empty() {
            return Vec::new();
        }
        let rows = matrix(features(loads.to_vec()));
        let corrections = self.model.predict(&rows).expect("the rows are as in training");
        let cost = |(load, fix): (&Load, f64)| self.tariff.cost(load.shape) * fix.exp();
        loads.iter().zip(corrections).map(cost).collect()
    }
}

fn lessons(tariff: &Tariff, samples: &[&Sample]) -> (Matrix, Vec<f64>) {
    let topics = samples.iter().flat_map(|sample| sample.beside(features(sample.loads())));
    let lesson = |(topic, row): (&Observation, _)| {
        (row, (topic.cost() / tariff.cost(topic.load.shape)).ln())
    };
    let (rows, corrections): (Vec<_>, _) = topics.map(lesson).unzip();
    (matrix(rows.into_iter()), corrections)
}

const FEATURES: usize = TRAITS + 3;

/// Each topic's own traits, and the size of its company, with which it shares the caches. Rates
/// are left out, so that a topic's price can be turned round into its highest rate.
fn features(loads: Vec<Load>) -> impl Iterator<Item = [f64; FEATURES]> {
    let connections: usize = loads.iter().map(|l| l.shape.fanout + l.shape.publishers).sum();
    let [topics, connections] = [loads.len(), connections].map(|count| (count as f64).ln_1p());
    loads.into_iter().map(move |load| {
        let [size, fanout, publishers, reply, uniform] = traits(load.shape);
        [size, fanout, publishers, reply, uniform, size + fanout, topics, connections]
    })
}
