//! A weighted-fair time-credit scheduler for any kind of event, on lock-free queues.
//!
//! A [`Topic`] has a [`Share`] of the workers' time, and keeps it whatever the other topics do.
//! It is charged for the time that its work really takes, so events need not cost the same.
//!
//! ```
//! use tempo_core::{Scheduler, Settings, Share};
//!
//! let scheduler = Scheduler::new(Settings::default());
//! let orders = scheduler.add_topic(Share::percent(20.0)?)?;
//! let sender = scheduler.flow(&orders, 1024);
//! sender.send("buy")?;
//! sender.send("sell")?;
//! scheduler.stop();
//!
//! let mut handled = Vec::new();
//! scheduler.work(|event| handled.push(event)); // on as many threads as you like
//! assert_eq!(handled, ["buy", "sell"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! For work that is not a queue of events, such as reading a socket, make a [`Task`] of any job
//! and drive a [`Worker`] yourself. That interface takes the time as an argument, so it also runs
//! on a virtual clock.

mod claim;
mod credit;
mod events;
mod fifo;
mod flow;
mod gate;
mod meter;
mod quantized;
pub mod rcu;
mod scheduler;
mod share;
mod sleepers;
mod sync;
pub mod time;
mod topic;
mod worker;

pub use events::{Events, SendError, Sender};
pub use flow::Flow;
pub use meter::Usage;
pub use quantized::QuantizedQueue;
pub use scheduler::{Scheduler, Settings};
pub use share::{Share, ShareError};
pub use topic::{Task, Topic};
pub use worker::{Next, Turn, Worker};
