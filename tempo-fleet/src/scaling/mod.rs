//! Policies that say when to start and stop instances.

mod policy;

pub use policy::{Action, Decision, Policy, View};
