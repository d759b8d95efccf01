//! Runs a policy against a model of a fleet.

mod report;
mod workload;

pub use report::{Report, Sample};
pub use workload::{Bursts, Point, Workload, WorkloadError};
