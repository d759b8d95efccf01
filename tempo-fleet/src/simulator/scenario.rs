//! What is to be simulated.

use std::time::Duration;

use super::Workload;
use crate::Terms;

/// Everything that decides a run, but for the policy.
#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    /// The load.
    pub workload: Workload,
    /// What may be rented, and the deadline.
    pub terms: Terms,
    /// Whether the policy gets an alarm when waiting takes a quarter of the deadline.
    pub alarms: bool,
    /// Decides the arrivals, the bursts and the boot delays. Every policy meets the same load.
    pub seed: u64,
}

/// A scenario that cannot be run, by the rule that it breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(&'static str);

impl Scenario {
    /// A scenario with alarms, and seed zero.
    pub fn new(workload: Workload, terms: Terms) -> Self {
        Self { workload, terms, alarms: true, seed: 0 }
    }

    /// Says whether it can be run.
    pub fn check(&self) -> Result<(), ScenarioError> {
        let require = |holds: bool, rule| holds.then_some(()).ok_or(ScenarioError(rule));
        let Terms { ref types, min_instances, max_instances, core_rate, boot, deadline } =
            self.terms;
        require(!types.is_empty(), "at least one instance type is needed")?;
        require(types.is_sorted_by_key(|kind| kind.cores), "instance types go smallest first")?;
        for kind in types {
            require((1..=4096).contains(&kind.cores), "an instance has 1 to 4,096 cores")?;
            require((0.0..=1e12).contains(&kind.hourly_price), "a price is between 0 and 10^12")?;
        }
        require(min_instances >= 1, "a fleet has at least one instance")?;
        require(min_instances <= max_instances, "the minimum of instances exceeds the maximum")?;
        require(max_instances <= 10_000, "a fleet has at most 10,000 instances")?;
        require(
            (1e-6..=1e12).contains(&core_rate),
            "a core serves 10^-6 to 10^12 messages a second",
        )?;
        require(boot <= Duration::from_secs(86_400), "a boot takes at most a day")?;
        require(
            deadline.as_secs_f64() * core_rate >= 1.0,
            "the deadline is shorter than a core takes to serve one message",
        )?;
        self.workload.bursts.map_or(Ok(()), |bursts| {
            require((0.0..=1.0).contains(&bursts.share), "bursts take 0 to 100% of the time")?;
            require(bursts.length >= Duration::from_secs(1), "a burst lasts at least a second")?;
            require((0.0..=1000.0).contains(&bursts.rise), "a burst adds 0 to 1,000 times the rate")
        })
    }
}
