//! A load generator for any NATS server.
//!
//! Describe traffic as a [`Workload`], [`run`] it against a [`Server`], and read the [`Outcome`]:
//! rates, latencies, what was lost or out of order, and the CPU that both sides used.
//!
//! ```no_run
//! use tempo_load::{Stream, Workload};
//!
//! let flood = Stream { publishers: 8.into(), ..Stream::flood("logs", 128) };
//! let workload = Workload::new([Stream::probe("orders", 128, 1_000.0), flood]);
//! let outcome = tempo_load::run(&workload, &"nats://127.0.0.1:4222".parse()?, |_| {})?;
//! println!("{:?}", outcome.streams[0].latency);
//! # Ok::<(), tempo_load::Error>(())
//! ```
//!
//! The generator has to outrun a broker with no more cores than the broker has. So frames are
//! encoded once and only stamped before each write, one thread drives any number of sockets
//! through one buffer, and messages are checked in runs.

mod agenda;
mod client;
mod connection;
mod decode;
mod driver;
mod error;
mod frames;
mod inbox;
mod layers;
mod outcome;
mod plan;
mod run;
mod schedule;
mod server;
mod stamp;
mod storm;
pub mod system;
mod websocket;
mod workload;

pub use error::Error;
pub use outcome::{Latency, Outcome, StreamOutcome};
pub use run::{Phase, run};
pub use server::Server;
pub use workload::{Clients, Pace, Reply, Spread, Storm, Stream, Workload, near_misses};
