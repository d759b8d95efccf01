//! Says whether a rate will fit on a machine, from measurements of that machine.

mod calibration;
mod sample;
mod state;
mod traffic;

pub use calibration::{Calibration, Machine};
pub use sample::{Observation, Sample};
pub use state::{State, StateError, StateFlaw, load_state, save_state};
pub use traffic::{Load, Shape, Work};
