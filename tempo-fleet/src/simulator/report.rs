//! What came of a simulated run.

use serde::Serialize;

/// The totals of a run, and its course.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    /// The messages that arrived.
    pub messages: f64,
    /// The fraction of them that were late or dropped.
    pub miss_fraction: f64,
    /// The fraction of them that were not dropped.
    pub availability: f64,
    /// The time for which cores were held, booting included.
    pub core_hours: f64,
    /// The rent, with each hour that an instance began paid in full.
    pub cost: f64,
    /// The instances that the policy started.
    pub starts: u64,
    /// The instances that the policy stopped.
    pub stops: u64,
    /// The run in equal spans, for a chart.
    #[serde(skip)]
    pub series: Vec<Sample>,
}

/// One span of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sample {
    /// When it ended, in seconds from the start.
    pub seconds: f64,
    /// The messages a second that arrived.
    pub rate: f64,
    /// The messages a second that the fleet could serve at its end.
    pub capacity: f64,
    /// The fraction of the messages finished in it that were late or dropped.
    pub miss_fraction: f64,
}
