//! Ways to tell, from measured configurations, what a machine can reach in another.
//!
//! Size and fan-out change a message's cost a hundred thousand times over, which a few hundred
//! samples cannot teach a tree. So all but the naive mean learn a correction to a [`Tariff`].

mod classes;
mod closest;
mod mean;
mod regression;
mod tariff;
#[cfg(test)]
mod tests;

use std::fmt;

use smartcore::linalg::basic::matrix::DenseMatrix;

use self::tariff::Tariff;
use crate::{Load, Sample};

/// What a [`Method`] has learnt.
pub trait Estimator: Send + Sync {
    /// The worker seconds for one message of each of `loads`, when they all have a backlog.
    fn costs(&self, loads: &[Load]) -> Vec<f64>;
}

/// A way to learn from samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// The mean R_max of all of them.
    Mean,
    /// A price for each message, byte and delivery, with no correction.
    Linear,
    /// The weighted mean of this many of the most similar configurations.
    Closest(usize),
    /// A decision tree that splits on entropy, over classes of R_max that are this wide, as a
    /// fraction of it.
    Classes(f64),
    /// One regression tree over single topics.
    Tree,
    /// The mean of many randomised regression trees.
    Forest,
}

impl Method {
    /// The tree model with the least error on held-out measurements; see `docs/admission.md`.
    pub const DEFAULT: Self = Self::Forest;

    /// Each method, at the setting that did best.
    pub const ALL: [Self; 6] =
        [Self::Mean, Self::Linear, Self::Closest(5), Self::Classes(0.05), Self::Tree, Self::Forest];

    /// Learns from those of `samples` that have an [R_max](Sample::r_max), if there are any.
    pub fn fit<'a>(
        self,
        samples: impl IntoIterator<Item = &'a Sample>,
    ) -> Option<Box<dyn Estimator>> {
        let samples: Vec<_> = samples.into_iter().filter(|s| s.r_max().is_some()).collect();
        if samples.is_empty() {
            return None;
        }
        let tariff = Tariff::fit(&samples);
        Some(match self {
            Self::Mean => Box::new(mean::Mean::fit(&samples)),
            Self::Linear => Box::new(tariff),
            Self::Closest(count) => Box::new(closest::Closest::fit(tariff, &samples, count)),
            Self::Classes(width) => Box::new(classes::Classes::fit(tariff, &samples, width)),
            Self::Tree => Box::new(regression::tree(tariff, &samples)),
            Self::Forest => Box::new(regression::forest(tariff, &samples)),
        })
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mean => f.pad("naive mean"),
            Self::Linear => f.pad("linear cost"),
            Self::Closest(count) => f.pad(&format!("{count} closest")),
            Self::Classes(_) => f.pad("decision tree"),
            Self::Tree => f.pad("regression tree"),
            Self::Forest => f.pad("forest"),
        }
    }
}

type Matrix = DenseMatrix<f64>;

fn matrix<const N: usize>(rows: impl Iterator<Item = [f64; N]>) -> Matrix {
    let values: Vec<f64> = rows.flatten().collect();
    Matrix::new(values.len() / N, N, values, false).expect("every row has N values")
}
