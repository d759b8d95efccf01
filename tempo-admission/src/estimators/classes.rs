//! The paper's decision tree: whole configurations in, a class of R_max out.

use smartcore::tree::decision_tree_classifier::{
    DecisionTreeClassifier, DecisionTreeClassifierParameters, SplitCriterion,
};

use super::tariff::{TRAITS, Tariff};
use super::{Estimator, Matrix, matrix};
use crate::{Load, Sample};

/// The heaviest topics, which are all that the tree sees of a configuration.
const TOPICS: usize = crate::Trial::MOST_TOPICS;
const ATTRIBUTES: usize = TOPICS * (1 + TRAITS);
/// smartcore does not prune, so leaves are kept large. This did best when held out.
const LEAF: usize = 32;

pub(super) struct Classes {
    tariff: Tariff,
    /// Of a class, in the logarithm of the correction.
    width: f64,
    verdict: Verdict,
}

enum Verdict {
    /// smartcore refuses to learn a single class.
    Always(i32),
    Tree(Box<DecisionTreeClassifier<f64, i32, Matrix, Vec<i32>>>),
}

impl Classes {
    pub fn fit(tariff: Tariff, samples: &[&Sample], width: f64) -> Self {
        let width = width.ln_1p();
        let classes: Vec<i32> =
            samples.iter().map(|s| (tariff.correction(s) / width).round() as i32).collect();
        let rows = matrix(samples.iter().map(|s| attributes(&tariff, &s.loads())));
        let parameters = DecisionTreeClassifierParameters::default()
            .with_criterion(SplitCriterion::Entropy)
            .with_min_samples_leaf(LEAF);
        let verdict = if classes.iter().all(|&class| class == classes[0]) {
            Verdict::Always(classes[0])
        } else {
            let tree = DecisionTreeClassifier::fit(&rows, &classes, parameters);
            Verdict::Tree(Box::new(tree.expect("a row for each label, and several classes")))
        };
        Self { tariff, width, verdict }
    }
}

impl Estimator for Classes {
    fn costs(&self, loads: &[Load]) -> Vec<f64> {
        let row = matrix([attributes(&self.tariff, loads)].into_iter());
        let class = match &self.verdict {
            Verdict::Always(class) => *class,
            Verdict::Tree(tree) => tree.predict(&row).expect("the row is as in training")[0],
        };
        self.tariff.corrected(loads, f64::from(class) * self.width)
    }
}

fn attributes(tariff: &Tariff, loads: &[Load]) -> [f64; ATTRIBUTES] {
    let members = tariff.members(loads).into_iter();
    let mut values = members.flat_map(|member| [member.weight].into_iter().chain(member.traits));
    std::array::from_fn(|_| values.next().unwrap_or(0.0))
}
