//! From a subscriber's lanes to its socket. Only `writer` does I/O.

mod chunk;
mod fences;
mod lanes;
mod line;
mod outbox;
mod window;
mod wire;
mod writer;

pub(crate) use chunk::Chunk;
pub(crate) use fences::Ticket;
pub(crate) use lanes::LaneRules;
pub(crate) use line::{Line, Place};
pub(crate) use outbox::{Backlog, Mark, Outbox, Spot};
pub(crate) use writer::{Writer, WriterOnDuty, call_writer, flush};

#[cfg(test)]
mod tests;
