//! Admission control in a running broker.

mod calibration;

pub use calibration::this_machine;
