//! Tempo's own policy: have ready what will be needed by the time that a start could help.

use std::time::Duration;

use super::{
    Decision, Policy, View,
    forecast::{Forecaster, Peak, beyond_chance},
    resize::resize,
};
use crate::Window;

// All tuned in the simulator, on the built-in workloads with seeds 0 to 9.

/// The most of the calibrated capacity that the forecast may take.
const TARGET: f64 = 0.87;
/// The cores kept on top of that, since a small fleet's load varies more for its size.
const SPARE_CORES: f64 = 0.0;
/// How soon a backlog should be gone, once new cores serve.
const DRAIN: Duration = Duration::from_secs(120);
/// How long cores must have been unneeded before they are given up.
const CALM: Duration = Duration::from_secs(300);
/// The shortest rise in load that counts as a surge.
const SURGE_LENGTH: Duration = Duration::from_secs(60);
/// How long room is kept for a surge to come again.
const SURGE_MEMORY: Duration = Duration::from_secs(3 * 3600);
/// The surge to allow for in a load that has not been watched yet.
const FIRST_SURGE: f64 = 1.3;
/// The largest surge to keep room for. More is a change of level, such as a start from idle.
const LARGEST_SURGE: f64 = 1.5;

/// Sizes the fleet for the load forecast at the end of the boot delay, and for the backlog.
///
/// No start can answer a surge in time, so it also keeps room for the largest that it has lately
/// seen. A smooth load thus runs on a tight fleet, and a bursty one on a looser fleet.
#[derive(Clone, Debug, Default)]
pub struct Predictive {
    forecaster: Forecaster,
    surges: Surges,
    needs: Peak,
}

impl Policy for Predictive {
    fn decide(&mut self, view: &View) -> Option<Decision> {
        let terms = view.terms;
        self.forecaster.observe(&view.reading);
        let mut rate = self.forecaster.highest_within(terms.boot);
        let surge = self.surges.observe(view, rate);
        if view.alarm {
            rate = rate.max(self.forecaster.recent());
        }
        let forecast = rate / terms.core_rate;
        let backlog = view.reading.backlog / terms.core_rate;
        let needed = (forecast / TARGET + SPARE_CORES)
            .max(forecast * surge)
            .max(forecast + backlog / DRAIN.as_secs_f64());

        // Growth follows the present need, and shrinking the highest need of the calm period.
        let highest = self.needs.add(needed, view.now, CALM);
        let cores = f64::from(view.cores()).clamp(needed, highest);
        let figures = [
            ("forecast_load", forecast),
            ("surge", surge),
            ("backlog_core_seconds", backlog),
            ("cores_needed", cores),
        ];
        Decision::new(resize(view, cores), &figures)
    }
}

/// Learns by what factor the load outruns its forecast before a start could answer.
#[derive(Clone, Debug)]
struct Surges {
    window: Window,
    negated_forecasts: Peak,
    factors: Peak,
    largest: Option<f64>,
}

impl Default for Surges {
    fn default() -> Self {
        let window = Window::new(SURGE_LENGTH);
        Self { window, negated_forecasts: Peak::default(), factors: Peak::default(), largest: None }
    }
}

impl Surges {
    /// Takes the latest forecast rate, and returns the largest factor that is remembered.
    fn observe(&mut self, view: &View, forecast: f64) -> f64 {
        let lead = view.terms.boot + SURGE_LENGTH;
        let lowest_forecast = -self.negated_forecasts.add(-forecast, view.now, lead);
        let mut remember = |factor| self.factors.add(factor, view.now, SURGE_MEMORY);
        let largest = self.largest.get_or_insert_with(|| remember(FIRST_SURGE));
        if let Some(reading) = self.window.add(&view.reading) {
            let rate = beyond_chance(reading.rate(), reading.interval.as_secs_f64());
            let factor = if rate > lowest_forecast { rate / lowest_forecast } else { 1.0 };
            *largest = remember(factor.min(LARGEST_SURGE));
        }
        *largest
    }
}
