//! From a publisher's messages to its subscribers' lanes, and the pace at which they may go.

mod courier;
mod footprint;
mod pacer;
mod parcel;
mod route;
mod router;
mod rules;

pub(crate) use courier::Courier;
pub(crate) use footprint::Footprint;
pub(crate) use router::{Desk, Router};
pub(crate) use rules::{Demand, ease_mark};
