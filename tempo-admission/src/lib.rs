//! Says whether a rate will fit on a machine, from measurements of that machine.

mod accuracy;
mod calibration;
mod capacity;
mod controller;
mod estimators;
mod event;
mod figures;
mod linear;
mod model;
mod monitor;
mod sample;
mod state;
#[cfg(any(test, feature = "synthetic"))]
pub mod synthetic;
mod traffic;
mod trial;

pub use accuracy::{Accuracy, Guess, quantile};
pub use calibration::{Calibration, Machine};
pub use capacity::{Capacity, Estimate, FitError};
pub use controller::{
    Admission, Allocation, Allotment, Controller, Demand, Limits, Reason, Refusal, Verdict,
};
pub use estimators::{Estimator, Method};
pub use event::Event;
pub use model::{Contender, achieved_rates};
pub use monitor::{Monitor, Reading, Refit};
pub use sample::{Observation, Sample};
pub use state::{State, StateError, StateFlaw, load_state, save_state};
pub use traffic::{Load, Shape, Work};
pub use trial::{Offer, Trial};
