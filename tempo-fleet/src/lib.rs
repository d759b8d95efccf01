//! Decides how many brokers to run.
//!
//! A [`scaling::Policy`] is a state machine: it is shown the fleet and its latest [`Reading`], and
//! answers with starts and stops. It reads no clock and does no I/O, so the [`simulator`] can run a
//! day of it in a moment.

mod fleet;
mod reading;
pub mod scaling;
pub mod simulator;

pub use fleet::{BILLING_PERIOD, Instance, InstanceId, InstanceType, Terms};
pub use reading::{Reading, Window};
