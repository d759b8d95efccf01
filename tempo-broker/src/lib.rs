//! The Tempo broker, to embed in a program or a test. It speaks the NATS client protocol.
//!
//! ```
//! use tempo_broker::{Broker, Config, TopicConfig};
//!
//! let broker = Broker::start(Config {
//!     port: 0, // any free one
//!     topics: vec![TopicConfig::new("orders", ["orders.>"], 20.0)],
//!     ..Config::default()
//! })?;
//! println!("connect any NATS client to {}", broker.url());
//! broker.shutdown();
//! # Ok::<(), tempo_broker::StartError>(())
//! ```
//!
//! It logs through [`tracing`].

mod acceptor;
mod access;
mod broker;
mod budget;
mod config;
mod connection;
mod control;
mod dispatch;
mod handover;
mod hub;
mod inbound;
mod job;
mod lame_duck;
mod lull;
mod outbound;
pub mod protocol;
mod reactor;
mod reclaim;
mod routing;
mod shutdown;
mod stats;
pub mod subject;
mod system;
mod timers;
mod topics;
mod transport;
mod watch;
mod worker;

pub use broker::{Broker, StartError};
pub use config::{
    Config, ConfigError, Limits, Permission, Responses, Secret, TlsConfig, TopicConfig, Unreserved,
    UserConfig, WebSocketConfig, WhenSlow, parse_host, parse_port,
};
pub use control::{
    CalibrationSource, Events, Origin, Page, Plan, ReloadError, Removal, RestartAnswer,
    RestartRequest, RestartRequests, SavedTopicsError, TopicStatus, Verdict, this_machine,
};
pub use handover::Handover;
pub use stats::{Cause, Stats, TopicStats};
pub use tempo_admission::{Calibration, Event, Reason, Refusal, Shape};
pub use tempo_core::Usage;
pub use transport::pem;
