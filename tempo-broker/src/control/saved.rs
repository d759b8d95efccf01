//! The file in which a broker keeps the topics that were added at run time.
//!
//! Each listening address has its own file, and a broker writes it only while it holds its lock.
//! The system lets go of the lock however the process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tempo_admission::{State, StateError, load_state, save_state};

use crate::config::{self, TopicConfig};

const PREFIX: &str = "topics-";

/// Why saved topics could not be read or written. It displays as one line, cause included.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SavedTopicsError {
    /// The file is damaged or foreign, or the system would not read or write it.
    #[error(transparent)]
    File(#[from] StateError),
    /// The file is another broker's.
    #[error(
        "{}: another broker keeps its topics there; give each its own port or state folder",
        .0.display()
    )]
    InUse(PathBuf),
    /// The system would not make or lock the file that guards it.
    #[error("cannot lock {}: {cause}", path.display())]
    Lock {
        /// The file that guards it.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedTopic {
    pub topic: Arc<TopicConfig>,
    /// The share that it had. It keeps that if there is no calibration to work one out from.
    pub share: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    topics: Vec<SavedTopic>,
}

impl State for Contents {
    const KIND: &str = "topics";
    const VERSION: u32 = 1;

    fn check(&self) -> Result<(), String> {
        if let Some(odd) = self.topics.iter().find(|saved| !(0.0..=100.0).contains(&saved.share)) {
            return Err(format!("topic {:?} had a share of {}%", odd.topic.name, odd.share));
        }
        let topics: Vec<_> = self.topics.iter().map(|saved| &*saved.topic).collect();
        config::check_topics(&topics, None).map_err(|error| error.to_string())
    }
}

pub(super) struct TopicsFile {
    path: PathBuf,
    lock: Option<File>,
}

impl TopicsFile {
    /// Opens the file of the broker that was told to listen on `address`, and reads its topics.
    pub fn open(
        folder: &Path,
        address: SocketAddr,
    ) -> Result<(Self, Vec<SavedTopic>), SavedTopicsError> {
        let path = folder.join(format!("{PREFIX}{}-{}.json", address.ip(), address.port()));
        let mut file = Self { path, lock: None };
        // A fixed port already tells brokers apart, so one that saves nothing leaves no trace.
        if address.port() == 0 || !matches!(file.path.try_exists(), Ok(false)) {
            match file.take_lock() {
                Ok(lock) => file.lock = Some(lock),
                Err(error @ SavedTopicsError::InUse(_)) => return Err(error),
                // A folder that cannot be written may still be read, or not be needed at all.
                Err(error) => tracing::warn!("Topics cannot be saved: {error}"),
            }
        }
        if !file.path.exists() {
            file.mention_neighbour(folder);
            return Ok((file, Vec::new()));
        }
        let contents = load_state::<Contents>(&file.path)?;
        Ok((file, contents.map_or_else(Vec::new, |contents| contents.topics)))
    }

    /// Replaces the file's topics. They are on the disk when this returns.
    pub fn save(&mut self, topics: Vec<SavedTopic>) -> Result<(), SavedTopicsError> {
        if self.lock.is_none() {
            let lock = self.take_lock()?;
            // What is there was not read under the lock, so it may be somebody else's.
            if self.path.exists() {
                return Err(SavedTopicsError::InUse(self.path.clone()));
            }
            self.lock = Some(lock);
        }
        Ok(save_state(&self.path, &Contents { topics })?)
    }

    /// Somebody who has changed a broker's port may be wondering where its topics are.
    fn mention_neighbour(&self, folder: &Path) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        if let Some(other) = names.find(|name| name.starts_with(PREFIX) && name.ends_with(".json"))
        {
            let own = self.path.display();
            tracing::info!("No topics are saved in {own}; {other:?} is for another address");
        }
    }

    /// The lock is on a file of its own, because each save puts a new file in the other's place.
    fn take_lock(&self) -> Result<File, SavedTopicsError> {
        let path = self.path.with_extension("lock");
        let failed = |cause| SavedTopicsError::Lock { path: path.clone(), cause };
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
        let lock = File::options().create(true).append(true).open(&path).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(lock),
            Err(TryLockError::WouldBlock) => Err(SavedTopicsError::InUse(self.path.clone())),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }
}
