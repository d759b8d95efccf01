//! A broker's settings, whether read from TOML or built in Rust.

mod file;
mod overlap;
mod rules;
mod secret;
mod topic;
mod topic_rules;
mod transport;
mod user;
mod values;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use serde::Deserialize;

pub(crate) use overlap::count_shapes;
pub(crate) use rules::MIN_PAYLOADS_IN_MEMORY;
pub use secret::Secret;
pub use topic::{TopicConfig, WhenSlow};
pub(crate) use topic_rules::{check_topics, clashes};
pub use transport::{TlsConfig, WebSocketConfig};
pub(crate) use user::holder;
pub use user::{Permission, Responses, UserConfig};
pub use values::{parse_host, parse_port};

use crate::control::CalibrationSource;

const MIB: usize = 1 << 20;

/// The percentage of the workers' time that no topic can reserve.
pub(crate) const MIN_UNRESERVED_SHARE: f64 = 2.0;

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
    /// The address to listen on. Any but a loopback address needs `users` or `allow_anonymous`.
    #[serde(deserialize_with = "values::host")]
    pub host: IpAddr,
    /// The port to listen on; 0 takes any free one.
    #[serde(deserialize_with = "values::port")]
    pub port: u16,
    /// The port for monitoring over HTTP; 0 takes any free one. With `None` there is no monitoring.
    #[serde(deserialize_with = "values::optional_port")]
    pub http_port: Option<u16>,
    /// A loopback address for that port, to keep it off the network. With `None` it is on `host`.
    #[serde(deserialize_with = "values::optional_host")]
    pub http_host: Option<IpAddr>,
    /// Whether clients beyond loopback may connect although there are no `users`.
    pub allow_anonymous: bool,
    /// How long a client has to log in. Default: 5 seconds.
    #[serde(deserialize_with = "values::duration")]
    pub login_timeout: Duration,
    /// Who may log in. If there are any, every client must.
    #[serde(rename = "user", deserialize_with = "values::users")]
    pub users: Vec<UserConfig>,
    /// The number of worker threads; `None` starts one for each core that the process may use.
    #[serde(deserialize_with = "values::workers")]
    pub workers: Option<NonZeroUsize>,
    /// The folder that holds the machine's calibration, and where topics that are added at run
    /// time are saved. With `None`, the broker writes no files.
    #[serde(deserialize_with = "values::folder")]
    pub state_dir: Option<PathBuf>,
    /// The measurements by which rates are admitted. A file cannot set this.
    #[serde(skip)]
    pub calibration: CalibrationSource,
    /// The certificate with which it makes clients use TLS, if it does.
    pub tls: Option<TlsConfig>,
    /// The port for WebSocket clients, if there is one.
    pub websocket: Option<WebSocketConfig>,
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

    /// Validates it, and checks what a file alone does not show: that every secret can be fetched,
    /// and that a broker would not be open to the network by mistake. Starting one does the same.
    pub fn check_access(&self) -> Result<(), ConfigError> {
        self.validate()?;
        crate::access::Users::load(self).map(drop)
    }

    /// The number of worker threads that a broker with this configuration starts here.
    pub fn worker_count(&self) -> NonZeroUsize {
        self.workers.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }

    /// The percentage of the workers' time that the topics' shares leave over: at least 2. Their
    /// rates take more of it.
    pub fn unreserved_share(&self) -> f64 {
        let reserved: f64 = self.topics.iter().filter_map(|topic| topic.share).sum();
        (100.0 - reserved).max(MIN_UNRESERVED_SHARE)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            host: Ipv4Addr::LOCALHOST.into(),
            port: 4222,
            http_port: None,
            http_host: None,
            allow_anonymous: false,
            login_timeout: Duration::from_secs(5),
            users: Vec::new(),
            workers: None,
            state_dir: None,
            calibration: CalibrationSource::default(),
            tls: None,
            websocket: None,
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
    /// The bytes a second that the network can carry to subscribers. Rates are admitted only while
    /// they fit in it; no traffic is throttled. Default: no limit.
    #[serde(deserialize_with = "values::bandwidth")]
    pub bandwidth: Option<u64>,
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
    /// How long lame-duck mode takes to send all the clients away. Default: 2 minutes.
    #[serde(deserialize_with = "values::duration")]
    pub lame_duck_duration: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 1024 * MIB,
            max_payload: MIB,
            max_control_line: 4096,
            max_pending: 64 * MIB,
            bandwidth: None,
            max_connections: 65_536,
            max_subscriptions: None,
            ping_interval: Duration::from_secs(120),
            ping_max: 2,
            write_deadline: Duration::from_secs(10),
            shutdown_deadline: Duration::from_secs(5),
            lame_duck_duration: Duration::from_secs(120),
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

/// A mistake in a configuration. It displays as one line that says what is allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    line: Option<usize>,
    message: String,
}

impl ConfigError {
    pub(crate) fn new(message: String) -> Self {
        Self { line: None, message }
    }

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
