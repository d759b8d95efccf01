//! Policies that say when to start and stop instances.

mod baselines;
mod forecast;
mod policy;
mod predictive;
pub mod profuse;
mod resize;

pub(crate) use baselines::USUAL_UTILISATION;
pub use baselines::{Metric, Static, Threshold, Utilisation};
pub use policy::{Action, Decision, Policy, View};
pub use predictive::Predictive;
pub(crate) use resize::kinds_to_add;
