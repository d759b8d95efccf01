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
const TARGET: f64 = 0.92;
/// The cores kept on top of that, since a small fleet's load varies more for its size.
const SPARE_CORES: f64 = 0.4;
/// How soon a backlog should be gone, once new cores serve.
const DRAIN: Duration = Duration::from_secs(120);
/// How long cores must have been unneeded before they are given up.
const CALM: Duration = Duration::from_secs(300);
/// The shortest rise in load that counts as a surge.
const SURGE_LENGTH: Duration = Duration::from_secs(60);
/// How long room is kept for a surge to come again.
const SURGE_MEMORY: Duration = Duration::from_hours(4);
/// The surge to allow for in a load that has not been watched yet.
const FIRST_SURGE: f64 = 1.25;
/// The largest surge to keep room for. More is a change of level, such as a start from idle.
const LARGEST_SURGE: f64 = 1.5;
/// How much larger the next surge may be than the largest so far.
const SURGE_MARGIN: f64 = 1.3;
/// The fraction by which the usual load can rise in an hour. A faster rise is taken for a surge.
const USUAL_RISE_PER_HOUR: f64 = 0.7;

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
        if !self.forecaster.is_settled() && !view.alarm {
            return None;
        }
        let mut rate = self.forecaster.highest_within(terms.boot);
        let surge_load = self.surges.observe(view, rate) / terms.core_rate;
        if view.alarm {
            rate = rate.max(self.forecaster.recent());
        }
        let forecast = rate / terms.core_rate;
        let backlog = view.reading.backlog / terms.core_rate;
        let needed = (forecast / TARGET + SPARE_CORES)
            .max(surge_load)
            .max(forecast + backlog / DRAIN.as_secs_f64());

        // Growth follows the present need, and shrinking the highest need of the calm period.
        let highest = self.needs.add(needed, view.now, CALM);
        let cores = f64::from(view.cores()).clamp(needed, highest);
        let figures = [
            ("forecast_load", forecast),
            ("surge_load", surge_load),
            ("backlog_core_seconds", backlog),
            ("cores_needed", cores),
        ];
        Decision::new(resize(view, cores), &figures)
    }
}

/// Learns how far the load can outrun its forecast before a start could answer.
#[derive(Clone, Debug)]
struct Surges {
    window: Window,
    negated_forecasts: Peak,
    factors: Peak,
    largest: Option<f64>,
    /// The rate without the present surge, so that room for one is not kept on top of one.
    usual: f64,
}

impl Default for Surges {
    fn default() -> Self {
        Self {
            window: Window::new(SURGE_LENGTH),
            negated_forecasts: Peak::default(),
            factors: Peak::default(),
            largest: None,
            usual: f64::INFINITY,
        }
    }
}

impl Surges {
    /// Takes the latest forecast rate, and returns the rate that a surge may bring.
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
        let hours = view.reading.interval.div_duration_f64(Duration::from_hours(1));
        let rise = self.usual.max(view.terms.core_rate) * USUAL_RISE_PER_HOUR * hours;
        self.usual = forecast.min(self.usual + rise);
        self.usual * (1.0 + (*largest - 1.0) * SURGE_MARGIN)
    }
}
