//! The embeddable Tempo broker.

mod config;
pub mod protocol;
pub mod subject;
#[allow(dead_code)]
mod topic_map;

pub use config::{
    Config, ConfigError, Limits, TopicConfig, Unreserved, WhenSlow, parse_host, parse_port,
};
