//! Whether a running broker may take on another configuration.

use foldhash::HashSet;

use super::roster::Roster;
use super::saved::SavedTopicsError;
use crate::config::{Config, ConfigError, Limits};
use crate::hub::{self, Hub};

/// Why a configuration was not reloaded. The broker goes on as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReloadError {
    /// It is not valid.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// It changes these settings, which hold until the broker stops.
    #[error("these changes need a restart: {}", .0.join(", "))]
    NeedsRestart(Vec<&'static str>),
    /// Its memory budget is too small for the subscriptions that clients hold.
    #[error("subscriptions hold {held} bytes, and that memory would allow them {allowed}")]
    TooLittleMemory {
        /// The bytes that they hold.
        held: usize,
        /// The bytes that they could.
        allowed: usize,
    },
    /// One of its topics, or one that was added at run time, would not be guaranteed.
    #[error("topic {topic:?} would not fit: {reason}")]
    DoesNotFit {
        /// Its name.
        topic: String,
        /// The limit that binds, and what would fit.
        reason: String,
    },
    /// The topics that were added at run time could not be saved with their new shares.
    #[error(transparent)]
    SavedTopics(#[from] SavedTopicsError),
}

/// The settings that a broker started with, as far as a reload must leave them.
pub(crate) struct Fixed {
    config: Config,
    has_users: bool,
}

impl Fixed {
    pub fn of(config: &Config) -> Self {
        let has_users = !config.users.is_empty();
        Self {
            config: Config { topics: Vec::new(), users: Vec::new(), ..config.clone() },
            has_users,
        }
    }

    pub fn allows(&self, new: &Config) -> Result<(), ReloadError> {
        let old = &self.config;
        let tls = old.tls.as_ref().zip(new.tls.as_ref());
        let websocket = old.websocket.as_ref().zip(new.websocket.as_ref());
        let changes = [
            ("host", old.host != new.host),
            ("port", old.port != new.port),
            ("http_host", old.http_host != new.http_host),
            ("http_port", old.http_port != new.http_port),
            ("allow_anonymous", old.allow_anonymous != new.allow_anonymous),
            ("workers", old.workers != new.workers),
            ("state_dir", old.state_dir != new.state_dir),
            ("calibration", old.calibration != new.calibration),
            ("whether there is a [[user]]", self.has_users == new.users.is_empty()),
            ("whether there is [tls]", old.tls.is_some() != new.tls.is_some()),
            // The clients that showed no certificate would stay.
            ("tls.verify", tls.is_some_and(|(old, new)| old.verify != new.verify)),
            ("whether there is [websocket]", old.websocket.is_some() != new.websocket.is_some()),
            ("websocket.host", websocket.is_some_and(|(old, new)| old.host != new.host)),
            ("websocket.port", websocket.is_some_and(|(old, new)| old.port != new.port)),
            ("websocket.tls", websocket.is_some_and(|(old, new)| old.tls != new.tls)),
        ];
        let keys = Vec::from_iter(changes.iter().filter(|it| it.1).map(|it| it.0));
        if keys.is_empty() { Ok(()) } else { Err(ReloadError::NeedsRestart(keys)) }
    }
}

/// Subscriptions do not drain away. Beyond their part of a lower budget, they would leave messages
/// short of memory for good.
pub(super) fn check_memory(hub: &Hub, limits: &Limits) -> Result<(), ReloadError> {
    let (held, allowed) = (hub.subscription_memory.used(), hub::subscription_memory(limits));
    let is_too_little = held > allowed && allowed < hub.subscription_memory.limit();
    if is_too_little { Err(ReloadError::TooLittleMemory { held, allowed }) } else { Ok(()) }
}

/// The roster that follows `roster` under a validated `config`. It breaks no promise that stands,
/// and makes none that it cannot keep.
pub(super) fn succeed(roster: &Roster, config: &Config) -> Result<Roster, ReloadError> {
    let next = roster.reconfigured(config);
    let lacking = roster.entries().filter(|entry| !entry.got.is_guaranteed());
    let lacking: HashSet<_> = lacking.map(|entry| &entry.topic.name).collect();
    let broken = next.entries().find_map(|entry| {
        let (name, shortfall) = (&entry.topic.name, entry.got.shortfall.as_ref()?);
        let is_as_before = || roster.find(name).is_some_and(|old| old.topic == entry.topic);
        let error =
            || ReloadError::DoesNotFit { topic: name.clone(), reason: shortfall.to_string() };
        (!(lacking.contains(name) && is_as_before())).then(error)
    });
    broken.map_or(Ok(next), Err)
}
