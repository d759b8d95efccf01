//! The simple policies: a fixed fleet, a fixed utilisation, and limits on one metric.

use std::time::Duration;

use super::{
    Action, Decision, Policy, View,
    resize::{most_dispensable_first, resize},
};
use crate::{Terms, Window};

/// The utilisation of Orleans's baseline (PROFUSE, 2013).
pub(crate) const USUAL_UTILISATION: f64 = 0.7;

/// Keeps the same cores whatever happens.
#[derive(Clone, Copy, Debug)]
pub struct Static {
    cores: f64,
}

impl Static {
    /// A fleet that is 70% busy at this many messages a second.
    pub fn for_peak(rate: f64, terms: &Terms) -> Self {
        Self { cores: rate / terms.core_rate / USUAL_UTILISATION }
    }
}

impl Policy for Static {
    fn decide(&mut self, view: &View) -> Option<Decision> {
        Decision::new(resize(view, self.cores), &[("cores_needed", self.cores)])
    }
}

/// Resizes the fleet each period, so that the last period's load would have kept a fixed fraction
/// of it busy. An alarm makes it grow sooner.
#[derive(Clone, Debug)]
pub struct Utilisation {
    target: f64,
    period: Window,
    moment: Window,
    alarmed: bool,
}

impl Utilisation {
    /// How long it measures the load for when there is an alarm. A guess.
    const MOMENT: Duration = Duration::from_secs(10);

    /// A policy that aims for `target`, between zero and one.
    pub fn new(target: f64, period: Duration) -> Self {
        let (period, moment) = (Window::new(period), Window::new(Self::MOMENT));
        Self { target, period, moment, alarmed: false }
    }
}

impl Default for Utilisation {
    /// Orleans's baseline, with the period of his controller.
    fn default() -> Self {
        Self::new(USUAL_UTILISATION, Duration::from_secs(120))
    }
}

impl Policy for Utilisation {
    fn decide(&mut self, view: &View) -> Option<Decision> {
        self.alarmed |= view.alarm;
        let urgent = self.moment.add(&view.reading).filter(|moment| {
            std::mem::take(&mut self.alarmed)
                && view.load(moment) / self.target > f64::from(view.cores())
        });
        let periodic = self.period.add(&view.reading);
        let load = view.load(&urgent.or(periodic)?);
        let needed = load / self.target;
        Decision::new(resize(view, needed), &[("load", load), ("cores_needed", needed)])
    }
}

/// What a [`Threshold`] watches, as a mean over the serving instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The fraction of the time that is busy.
    Cpu,
    /// The fraction of the memory in use.
    Memory,
    /// The number of connections.
    Connections,
}

/// Starts one of the smallest instances when a metric is above a limit, and stops one instance
/// when it is below another. After Vasconcelos and Freitas, whose limits and period these are.
#[derive(Clone, Debug)]
pub struct Threshold {
    metric: Metric,
    lower: f64,
    upper: f64,
    period: Window,
}

impl Threshold {
    /// A policy with the usual limits for its metric.
    pub fn new(metric: Metric) -> Self {
        let (lower, upper) = match metric {
            Metric::Cpu => (0.3, 0.8),
            Metric::Memory => (0.4, 0.6),
            Metric::Connections => (30.0, 80.0),
        };
        Self { metric, lower, upper, period: Window::new(Duration::from_secs(5)) }
    }

    /// The same policy with other limits.
    pub fn between(self, lower: f64, upper: f64) -> Self {
        Self { lower, upper, ..self }
    }
}

impl Policy for Threshold {
    fn decide(&mut self, view: &View) -> Option<Decision> {
        let reading = self.period.add(&view.reading)?;
        // Until the last start serves, the metric cannot show whether it was enough.
        if view.instances.iter().any(|instance| !instance.serving) {
            return None;
        }
        let (name, value) = match self.metric {
            Metric::Cpu => ("cpu", reading.cpu),
            Metric::Memory => ("memory", reading.memory),
            Metric::Connections => ("connections", reading.connections),
        };
        let (count, terms) = (view.instances.len(), view.terms);
        let too_few = value > self.upper || count < terms.min_instances;
        let action = if too_few && count < terms.max_instances {
            Action::Start(0)
        } else if value < self.lower && count > terms.min_instances {
            Action::Stop(most_dispensable_first(view)[0].id)
        } else {
            return None;
        };
        Decision::new(vec![action], &[(name, value), ("lower", self.lower), ("upper", self.upper)])
    }
}
