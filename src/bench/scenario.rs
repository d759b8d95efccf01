//! What a scenario is: traffic, the configuration that the server gets for it, and what to look at.

use serde::Serialize;
use tempo_load::{Outcome, Stream, Workload};

use super::settings::Settings;

/// A named experiment.
#[derive(Clone)]
pub struct Scenario {
    /// `group/case`. Either the group or the whole name selects it.
    pub name: String,
    pub about: String,
    pub setup: Setup,
    /// What the relative metrics compare with.
    pub baseline: Option<Setup>,
    pub checks: Vec<(Metric, Target)>,
}

/// One run's traffic and configuration.
#[derive(Clone)]
pub struct Setup {
    pub workload: Workload,
    pub settings: Settings,
}

/// A figure taken from a run.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// Deliveries a second, probes aside.
    Rate,
    /// The first stream's median latency, in seconds.
    P50,
    /// The first stream's 99th percentile of latency, in seconds.
    P99,
    /// Seconds of the server's CPU for each delivery.
    Cost,
    /// Bytes of the server's memory for each connection.
    Memory,
    /// The most bytes that the server had resident.
    PeakMemory,
    /// The part of the first storm's clients that were served.
    Served,
    /// The rate, as a fraction of the baseline's.
    RateKept,
    /// The cost, as a fraction of the baseline's.
    RelativeCost,
}

/// What Tempo aims for.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// This many times better than nats-server.
    Times(f64),
    /// This figure or a better one.
    Figure(f64),
    /// The figure is only shown.
    None,
}

/// The outcomes of running a scenario once against one server.
#[derive(Serialize)]
pub struct Trial {
    pub outcome: Outcome,
    pub baseline: Option<Outcome>,
}

impl Scenario {
    pub fn matches(&self, filter: &str) -> bool {
        filter == "all" || filter == self.name || Some(filter) == self.name.split('/').next()
    }
}

impl Setup {
    pub fn new(streams: impl IntoIterator<Item = Stream>) -> Self {
        Self { workload: Workload::new(streams), settings: Settings::default() }
    }
}

impl Metric {
    /// The figure, unless the messages that it describes were lost or it cannot be measured here.
    pub fn read(self, workload: &Workload, trial: &Trial) -> Option<f64> {
        let rate = |outcome: &Outcome, probes: bool| -> Option<f64> {
            let streams = workload.streams.iter().zip(&outcome.streams);
            streams
                .filter(|(stream, _)| probes || !stream.probe)
                .map(|(_, got)| got.throughput)
                .sum()
        };
        let cost = |outcome: &Outcome| Some(outcome.server_cpu? / rate(outcome, true)?);
        let (outcome, baseline) = (&trial.outcome, trial.baseline.as_ref());
        let first = &outcome.streams[0];
        let latency = first.latency.filter(|_| first.throughput.is_some() && first.unsent == 0);
        let figure = match self {
            Self::Rate => rate(outcome, false)?,
            Self::P50 => latency?.p50_us / 1e6,
            Self::P99 => latency?.p99_us / 1e6,
            Self::Cost => cost(outcome)?,
            Self::Memory => outcome.server_memory_growth? as f64 / outcome.connections as f64,
            Self::PeakMemory => outcome.server_memory_peak? as f64,
            Self::Served => outcome.storm_rates[0] / workload.storms[0].rate(),
            Self::RateKept => rate(outcome, false)? / rate(baseline?, false)?,
            Self::RelativeCost => cost(outcome)? / cost(baseline?)?,
        };
        figure.is_finite().then_some(figure)
    }

    pub fn higher_is_better(self) -> bool {
        matches!(self, Self::Rate | Self::Served | Self::RateKept)
    }

    /// How many times better one figure is than another.
    pub fn advantage(self, figure: f64, other: f64) -> f64 {
        if self.higher_is_better() { figure / other } else { other / figure }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Rate => "delivered",
            Self::P50 => "p50 latency",
            Self::P99 => "p99 latency",
            Self::Cost => "CPU/message",
            Self::Memory => "memory/client",
            Self::PeakMemory => "peak memory",
            Self::Served => "new clients",
            Self::RateKept => "rate kept",
            Self::RelativeCost => "relative cost",
        }
    }

    /// A figure with three digits and its unit.
    pub fn show(self, figure: f64) -> String {
        let units: &[(f64, &str)] = match self {
            Self::Rate => &[(1.0, " /s"), (1e3, " k/s"), (1e6, " M/s")],
            Self::P50 | Self::P99 | Self::Cost => {
                &[(1e-9, " ns"), (1e-6, " µs"), (1e-3, " ms"), (1.0, " s")]
            }
            Self::Memory | Self::PeakMemory => {
                &[(1.0, " B"), (1024.0, " KiB"), (1_048_576.0, " MiB")]
            }
            Self::Served | Self::RateKept | Self::RelativeCost => &[(0.01, "%")],
        };
        let (scale, unit) = units.iter().rfind(|(scale, _)| figure >= *scale).unwrap_or(&units[0]);
        format!("{}{unit}", three_digits(figure / scale))
    }
}

pub fn three_digits(number: f64) -> String {
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    format!("{number:.decimals$}")
}
