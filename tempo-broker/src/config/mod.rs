//! A broker's settings, whether read from TOML or built in Rust.

mod file;
mod overlap;
mod rules;
mod values;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;

pub use values::{parse_host, parse_port};

const MIB: usize = 1 << 20;

/// The percentage of the workers' time that no topic can reserve.
const MIN_UNRESERVED_SHARE: f64 = 2.0;

/// Everything a broker needs to start. The default listens on `127.0.0.1:4222` and has no topics.
///
/// ```
/// use tempo_broker::{Config, TopicConfig};
///
/// let config = Config {
///     topics: vec![TopicConfig::new("orders", ["orders.>"], 20.0)],
///     ..Config::default()
/// };
/// config.validate()?;
/// assert_eq!(config.unreserved_share(), 80.0);
/// # Ok::<(), tempo_broker::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The address to listen on. It must be a loopback address, because clients do not log in.
    #[serde(deserialize_with = "values::host")]
    pub host: IpAddr,
    /// The port to listen on; 0 takes any free one.
    #[serde(deserialize_with = "values::port")]
    pub port: u16,
    /// The number of worker threads; `None` starts one for each core that the process may use.
    #[serde(deserialize_with = "values::workers")]
    pub workers: Option<NonZeroUsize>,
    /// Bounds on memory, sizes and waiting.
    pub limits: Limits,
    /// Settings for the traffic that belongs to no topic.
    pub unreserved: Unreserved,
    /// The reservations.
    #[serde(rename = "topic", deserialize_with = "values::topics")]
    pub topics: Vec<TopicConfig>,
}

impl Config {
    /// Reads and [validates](Self::validate) the text of a configuration file.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        let config = file::parse(text)?;
        rules::check(&config, &|place| file::line_of(text, place))?;
        Ok(config)
    }

    /// Checks that every setting is in range and that none contradicts another.
    pub fn validate(&self) -> Result<(), ConfigError> {
        rules::check(self, &|_| None)
    }

    /// The percentage of the workers' time that the topics leave over: at least 2.
    pub fn unreserved_share(&self) -> f64 {
        let reserved: f64 = self.topics.iter().map(|topic| topic.share).sum();
        (100.0 - reserved).max(MIN_UNRESERVED_SHARE)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            host: Ipv4Addr::LOCALHOST.into(),
            port: 4222,
            workers: None,
            limits: Limits::default(),
            unreserved: Unreserved::default(),
            topics: Vec::new(),
        }
    }
}

/// Bounds on memory, sizes and waiting. Those that nats-server also has default to its values.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [limits] table")]
pub struct Limits {
    /// The bytes that all queues, backlogs and subscriptions may hold together. Default: 1 GiB.
    #[serde(deserialize_with = "values::size")]
    pub memory: usize,
    /// The bytes in one message, headers included. Default: 1 MiB.
    #[serde(deserialize_with = "values::size")]
    pub max_payload: usize,
    /// The bytes in one protocol line, which bounds a subject's length. Default: 4 KiB.
    #[serde(deserialize_with = "values::size")]
    pub max_control_line: usize,
    /// The bytes that may wait to be written to one connection. Default: 64 MiB.
    #[serde(deserialize_with = "values::size")]
    pub max_pending: usize,
    /// The connections that may be open at once. Default: 65,536.
    #[serde(deserialize_with = "values::count")]
    pub max_connections: usize,
    /// The subscriptions that one connection may hold. Default: no limit.
    #[serde(deserialize_with = "values::optional_count")]
    pub max_subscriptions: Option<usize>,
    /// The time between the broker's PINGs to a client. Default: 2 minutes.
    #[serde(deserialize_with = "values::duration")]
    pub ping_interval: Duration,
    /// The PINGs that a client may leave unanswered. Default: 2.
    #[serde(deserialize_with = "values::count")]
    pub ping_max: u32,
    /// How long a subscriber with a full backlog may read nothing. Default: 10 seconds.
    #[serde(deserialize_with = "values::duration")]
    pub write_deadline: Duration,
    /// How long a shutdown may spend delivering accepted messages. Default: 5 seconds.
    #[serde(deserialize_with = "values::duration")]
    pub shutdown_deadline: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 1024 * MIB,
            max_payload: MIB,
            max_control_line: 4096,
            max_pending: 64 * MIB,
            max_connections: 65_536,
            max_subscriptions: None,
            ping_interval: Duration::from_secs(120),
            ping_max: 2,
            write_deadline: Duration::from_secs(10),
            shutdown_deadline: Duration::from_secs(5),
        }
    }
}

/// Settings for the traffic that belongs to no topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [unreserved] table")]
pub struct Unreserved {
    /// What to do about a subscriber that cannot keep up.
    #[serde(deserialize_with = "values::when_slow")]
    pub when_slow: WhenSlow,
}

/// A set of subjects with a reserved share of the workers' time.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[topic]] table")]
pub struct TopicConfig {
    /// The topic's name in logs and statistics.
    pub name: String,
    /// The patterns that select its messages. One may overlap a pattern of another topic only if
    /// either is strictly more specific, and that one wins.
    #[serde(deserialize_with = "values::patterns")]
    pub subjects: Vec<String>,
    /// The percentage of the workers' time that it reserves.
    #[serde(deserialize_with = "values::share")]
    pub share: f64,
    /// Whether a reply to one of its requests travels in this topic too.
    #[serde(default = "replies_by_default")]
    pub replies: bool,
    /// What to do about a subscriber that cannot keep up.
    #[serde(default, deserialize_with = "values::when_slow")]
    pub when_slow: WhenSlow,
}

impl TopicConfig {
    /// A topic that reserves `share` percent for `subjects` and for the replies to them.
    pub fn new(
        name: impl Into<String>,
        subjects: impl IntoIterator<Item = impl Into<String>>,
        share: f64,
    ) -> Self {
        Self {
            name: name.into(),
            subjects: subjects.into_iter().map(Into::into).collect(),
            share,
            replies: replies_by_default(),
            when_slow: WhenSlow::default(),
        }
    }
}

fn replies_by_default() -> bool {
    true
}

/// What happens once a subscriber's backlog has reached [`Limits::max_pending`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenSlow {
    /// Slow its publishers while that delays nobody else; otherwise disconnect it.
    #[default]
    Auto,
    /// Slow its publishers for as long as it keeps reading.
    Wait,
    /// Disconnect it.
    Disconnect,
    /// Drop its oldest messages, so that publishers never wait for it. A full queue drops its
    /// oldest too, so that a connection's other topics do not wait for this one.
    DropOldest,
}

/// A mistake in a configuration. It displays as one line that says what is allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    line: Option<usize>,
    message: String,
}

impl ConfigError {
    /// The line of the mistake, counted from 1, if it came from a file.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}
