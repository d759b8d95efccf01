//! Whether a running broker may take on another configuration.

use foldhash::HashSet;

use super::roster::Roster;
use super::saved::SavedTopicsError;
use crate::config::{Config, ConfigError, UserConfig};

/// Why a configuration was not reloaded. The broker goes on as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReloadError {
    /// It is not valid.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// It changes a setting that holds until the broker stops.
    #[error(
        "it changes settings other than topics and users, or whether to log in, and those need a restart"
    )]
    NeedsRestart,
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

/// All of `config` that a reload must leave as it is.
pub(crate) fn fixed_part(config: &Config) -> Config {
    // Whether logins are needed at all is settled at the start.
    let users = config.users.iter().take(1).map(|_| UserConfig::default()).collect();
    Config { topics: Vec::new(), users, ..config.clone() }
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
