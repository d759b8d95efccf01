//! Runs a policy against a model of a fleet.
//!
//! The events are boots that end and readings that fall due. Between them messages flow through one
//! shared queue as a fluid, so a run takes no longer at a million messages a second than at ten.
//! The model takes it that load spreads over the serving instances at once, at no cost.

mod arrivals;
mod cloud;
mod queue;
mod report;
mod run;
mod scenario;
mod workload;

pub use report::{Report, Sample};
pub use run::simulate;
pub use scenario::{Scenario, ScenarioError};
pub use workload::{Bursts, Point, Workload, WorkloadError};
