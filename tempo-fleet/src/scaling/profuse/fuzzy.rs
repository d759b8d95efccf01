//! Mamdani inference: minimum, maximum and complement, clipped outputs, and their centroid.

/// Slices of the output's range. The answer is rounded to whole cores, so this is ample.
const SLICES: u32 = 400;

/// What the rules can ask about. `default.rules` explains each.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs {
    pub util: f64,
    pub miss: f64,
    pub queue: f64,
    pub load_change: f64,
    pub time_left: f64,
}

impl Inputs {
    pub const NAMES: [&str; 5] = ["util", "miss", "queue", "load_change", "time_left"];

    pub fn values(self) -> [f64; Self::NAMES.len()] {
        [self.util, self.miss, self.queue, self.load_change, self.time_left]
    }
}

/// A triangle. A side with no foot stays at the height of the peak.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub left: Option<f64>,
    pub peak: f64,
    pub right: Option<f64>,
}

impl Term {
    fn truth(self, value: f64) -> f64 {
        let foot = if value < self.peak { self.left } else { self.right };
        foot.map_or(1.0, |foot| ((value - foot) / (self.peak - foot)).max(0.0))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// `input` is a place in [`Inputs::NAMES`].
    Is {
        input: usize,
        term: Term,
    },
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl Condition {
    fn truth(&self, inputs: Inputs) -> f64 {
        match self {
            Self::Is { input, term } => term.truth(inputs.values()[*input]),
            Self::Not(condition) => 1.0 - condition.truth(inputs),
            Self::All(parts) => parts.iter().map(|part| part.truth(inputs)).fold(1.0, f64::min),
            Self::Any(parts) => parts.iter().map(|part| part.truth(inputs)).fold(0.0, f64::max),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub condition: Condition,
    pub outcome: Term,
}

/// The change in cores that `rules` call for, which is 0 if none of them fires.
pub fn infer(rules: &[Rule], inputs: Inputs) -> f64 {
    let fired: Vec<(Term, f64)> = rules
        .iter()
        .map(|rule| (rule.outcome, rule.condition.truth(inputs)))
        .filter(|&(_, strength)| strength > 0.0)
        .collect();
    let feet = || fired.iter().flat_map(|(term, _)| [term.left, term.right]).flatten();
    let (Some(from), Some(to)) = (feet().reduce(f64::min), feet().reduce(f64::max)) else {
        return 0.0;
    };
    let (mut area, mut moment) = (0.0, 0.0);
    for slice in 0..SLICES {
        let cores = from + (to - from) * (f64::from(slice) + 0.5) / f64::from(SLICES);
        let clipped = fired.iter().map(|(term, strength)| term.truth(cores).min(*strength));
        let height = clipped.fold(0.0, f64::max);
        area += height;
        moment += height * cores;
    }
    if area > 0.0 { moment / area } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::super::Rules;
    use super::*;

    #[track_caller]
    fn check(inputs: Inputs, expected: f64) {
        let text = "version 1\n\
            input util: low 0, mid 1, high 2\ninput miss: low 0, high 1\n\
            output from -2 to 4: shrink -1, hold 0, expand 3\n\
            if util is low and miss is not high then shrink\n\
            if util is high or miss is high then expand";
        let answer = text.parse::<Rules>().unwrap().infer(inputs);
        assert!((answer - expected).abs() < 1e-3, "{answer}");
    }

    #[test]
    fn the_answer_is_the_centroid_of_what_fires() {
        let at = |util, miss| Inputs { util, miss, ..Inputs::default() };
        check(at(-5.0, 0.0), -1.0);
        check(at(1.0, 0.0), 0.0);
        check(at(9.0, 0.0), 7.0 / 3.0);
        check(at(0.0, 1.0), 7.0 / 3.0);
        // Two trapezia of height 1/2, with areas 3/4 and 3/2 and centroids -1 and 20/9.
        check(at(0.0, 0.5), (-0.75 + 1.5 * 20.0 / 9.0) / 2.25);
    }
}
