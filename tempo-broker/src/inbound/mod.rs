//! From a client's socket to the router, directly or through its flows.

mod clearance;
mod closer;
mod door;
mod drain;
mod flows;
mod input;
mod keep_alive;
mod opener;
mod outlet;
mod reader;
mod session;
mod subscriptions;
mod succession;

pub(crate) use clearance::Clearance;
pub(crate) use drain::Drain;
pub(crate) use input::{HalfRead, Readiness, read_buffer};
pub(crate) use opener::Opener;
pub(crate) use reader::Reader;
