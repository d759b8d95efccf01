//! The baseline: every message is taken to cost the same.

use super::Estimator;
use crate::{Load, Sample};

pub(super) struct Mean {
    r_max: f64,
}

impl Mean {
    pub fn fit(samples: &[&Sample]) -> Self {
        let total: f64 = samples.iter().filter_map(|sample| sample.r_max()).sum();
        Self { r_max: total / samples.len() as f64 }
    }
}

impl Estimator for Mean {
    fn costs(&self, loads: &[Load]) -> Vec<f64> {
        vec![self.r_max.recip(); loads.len()]
    }
}
