//! Says whether a rate will fit on a machine, from measurements of that machine.

mod sample;
mod traffic;

pub use sample::{Observation, Sample};
pub use traffic::{Load, Shape, Work};
