//! Each estimator's error on configurations measured after it was fitted, beside the noise.

use anyhow::{Context, Result};
use tempo_admission::{Accuracy, Guess, Method, Sample, quantile};

use crate::bed::Bed;

const CONFIGURATIONS: usize = 100;

pub fn run(bed: &Bed) -> Result<()> {
    let seed = fastrand::u64(..);
    let (fresh, again) = (bed.measure(CONFIGURATIONS, seed)?, bed.measure(CONFIGURATIONS, seed)?);
    println!("Fitted on {} configurations, judged on {} new ones", bed.samples.len(), fresh.len());
    println!("{:<20}{:>8}{:>8}", "Error in R_max", "median", "90th");
    for method in Method::ALL {
        let estimator = method.fit(&bed.samples).context("there are no samples")?;
        let accuracy = Accuracy::of(&*estimator, &fresh);
        print_row(&method.to_string(), accuracy.r_max.iter().map(Guess::error).collect());
    }
    let repeats = fresh.iter().filter_map(|first| {
        let second = again.iter().find(|second| shapes(second).eq(shapes(first)))?;
        Some(Guess { predicted: second.r_max()?, measured: first.r_max()? }.error())
    });
    print_row("measured again", repeats.collect());
    Ok(())
}

fn shapes(sample: &Sample) -> impl Iterator<Item = impl PartialEq> {
    sample.topics.iter().map(|topic| (topic.load.shape, topic.is_saturated))
}

fn print_row(name: &str, errors: Vec<f64>) {
    let percent = |fraction| quantile(errors.clone(), fraction).unwrap_or(f64::NAN) * 100.0;
    println!("{name:<20}{:>7.1}%{:>7.1}%", percent(0.5), percent(0.9));
}
