//! Says whether a rate will fit on a machine, from measurements of that machine.
//!
//! A [`Calibration`] holds [`Sample`]s of a real broker, and a [`Capacity`] learns costs from them.
//! A [`Controller`] turns those into shares and verdicts, and a [`Monitor`] compares them with
//! what the broker then does. Nothing here knows of sockets, or reads a clock.
//!
//! ```no_run
//! # use std::{num::NonZeroUsize, path::Path, sync::Arc};
//! # use tempo_admission::*;
//! let workers = NonZeroUsize::new(4).unwrap();
//! let machine = Machine { cpu_model: "Example CPU".into(), workers: workers.get() };
//! let calibration = Calibration::load(Path::new("calibration.json"), &machine)?;
//! let capacity = Capacity::fit(&calibration.ok_or("not calibrated")?.samples)?;
//!
//! let limits = Limits { workers, queue_memory: 1 << 27, bandwidth: None, unreserved_share: 2.0 };
//! let mut controller = Controller::new(Arc::new(capacity), limits, Vec::new());
//! let prices = Load { shape: Shape::new(256, 4), rate: 200_000.0 };
//! match controller.add(Demand::by_rate("prices", prices)) {
//!     Ok(admission) => println!("Admitted, with {}% of the time", admission.share),
//!     Err(refusal) => println!("Refused: {refusal}"),
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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
mod progress;
mod sample;
mod state;
mod surcharge;
#[cfg(any(test, feature = "synthetic"))]
pub mod synthetic;
mod traffic;
mod transport;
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
pub use progress::Progress;
pub use sample::{Observation, Sample};
pub use state::{State, StateError, StateFlaw, load_state, save_state};
pub use traffic::{Load, Shape, Work};
pub use transport::Transport;
pub use trial::{Offer, Trial};
