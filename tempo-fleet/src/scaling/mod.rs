//! Policies that say when to start and stop instances.

mod policy;
pub mod profuse;

pub use policy::{Action, Decision, Policy, View};
