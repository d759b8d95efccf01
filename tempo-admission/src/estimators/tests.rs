use super::*;
use crate::{Accuracy, Capacity, FitError, Shape, synthetic};

/// A machine on which a configuration of more than ten topics is half as slow again, which no
/// linear cost can express.
fn crowded_machine() -> Vec<Sample> {
    let mut samples = synthetic::samples(1, 200);
    for sample in samples.iter_mut().filter(|sample| sample.topics.len() > 10) {
        sample.topics.iter_mut().for_each(|topic| topic.time *= 1.5);
    }
    samples
}

#[test]
fn every_learner_corrects_the_linear_cost_and_that_beats_the_mean() {
    let samples = crowded_machine();
    let error = |method| Accuracy::held_out(method, &samples).error(0.5).unwrap();
    let (mean, linear) = (error(Method::Mean), error(Method::Linear));
    assert!(linear < mean / 3.0, "{linear} against {mean}");
    for method in &Method::ALL[2..] {
        assert!(error(*method) < linear * 0.7, "{method}: {} against {linear}", error(*method));
    }
}

#[test]
fn any_method_learns_from_one_sample_and_prices_any_configuration() {
    let samples = synthetic::samples(1, 1);
    let load = |size, fanout| Load { shape: Shape::new(size, fanout), rate: 0.0 };
    for method in Method::ALL {
        assert!(method.fit(&[]).is_none());
        let estimator = method.fit(&samples).unwrap();
        assert!(estimator.costs(&[]).is_empty());
        let costs = estimator.costs(&[load(0, 1), load(1 << 20, 200)].repeat(15));
        assert_eq!(costs.len(), 30);
        assert!(costs.iter().all(|cost| cost.is_finite() && *cost > 0.0), "{method}: {costs:?}");
    }
}

#[test]
fn a_held_out_sample_is_never_learnt_from() {
    let mut samples = synthetic::samples(1, 40);
    samples[7].topics.iter_mut().for_each(|topic| topic.time *= 10.0);
    for lessons in [5, 40] {
        let accuracy = Accuracy::after(lessons, Method::Closest(1), &samples);
        let odd = accuracy.r_max.iter().find(|guess| Some(guess.measured) == samples[7].r_max());
        assert!(odd.unwrap().error() > 3.0);
        assert_eq!(accuracy.r_max.len(), 40);
    }
}

#[test]
fn the_margin_follows_the_noise() {
    let margin = |noise: f64| {
        let (mut samples, mut random) = (synthetic::samples(1, 100), fastrand::Rng::with_seed(0));
        for topic in samples.iter_mut().flat_map(|sample| &mut sample.topics) {
            topic.time *= 1.0 + noise * random.f64();
        }
        Capacity::fit(&samples).unwrap().margin(crate::Transport::PLAIN)
    };
    assert!(margin(0.0) < 1.2 && margin(2.0) > 1.4, "{} and {}", margin(0.0), margin(2.0));
}

#[test]
fn topics_that_the_generator_limited_teach_no_cost() {
    let mut samples = synthetic::samples(1, 10);
    samples[3..].iter_mut().flat_map(|it| &mut it.topics).for_each(|it| it.is_saturated = false);
    assert_eq!(Capacity::fit(&samples).unwrap_err(), FitError { usable: 3 });
}
