//! Compares the estimators on measurements that they were not fitted to.

use std::iter;

use tempo_admission::{Accuracy, Method, Sample};

const CLASS_WIDTHS: [f64; 8] = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0];

/// A median error for each value of some setting.
pub type Curve = Vec<(f64, f64)>;

pub struct Study {
    pub methods: Vec<(Method, Accuracy)>,
    /// For each of those, by the number of samples that it learnt from.
    pub by_samples: Vec<Curve>,
    /// For each of those. Only the decision tree has classes, so the others are level.
    pub by_class_width: Vec<Curve>,
}

impl Study {
    pub fn of(samples: &[Sample]) -> Self {
        let methods = Method::ALL.map(|method| (method, Accuracy::held_out(method, samples)));
        let by_samples = |&(method, _): &(Method, Accuracy)| {
            let halves = iter::successors(Some(Accuracy::lessons(samples)), |n| Some(n / 2));
            let point = |n| Some((n as f64, Accuracy::after(n, method, samples).error(0.5)?));
            halves.take_while(|&n| n >= 3).filter_map(point).collect()
        };
        let by_class_width = |(method, accuracy): &(Method, Accuracy)| {
            let error = |width| match method {
                Method::Classes(_) => {
                    Accuracy::held_out(Method::Classes(width), samples).error(0.5)
                }
                _ => accuracy.error(0.5),
            };
            CLASS_WIDTHS.into_iter().filter_map(|w| Some((w * 100.0, error(w)?))).collect()
        };
        Self {
            by_samples: methods.iter().map(by_samples).collect(),
            by_class_width: methods.iter().map(by_class_width).collect(),
            methods: methods.into(),
        }
    }
}
