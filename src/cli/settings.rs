//! A broker's configuration, from a file and the options that override it.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;
use tempo_broker::{Calibration, CalibrationSource, Config, Secret};

use super::state::{self, StateDir};

/// The options that decide which calibration holds.
#[derive(Args)]
pub struct Overrides {
    /// The number of worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    #[command(flatten)]
    state_dir: StateDir,
}

/// Reads a configuration file. A path in it is relative to the file's own folder.
pub fn read(path: &Path) -> Result<Config> {
    let name = path.display();
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    let mut config = Config::from_toml(&text).with_context(|| name.to_string())?;
    config.state_dir = config.state_dir.map(|folder| path.parent().unwrap_or(path).join(folder));
    for user in &mut config.users {
        if let Some(Secret::File(file)) = user.password.as_mut().or(user.token.as_mut()) {
            *file = path.with_file_name("").join(&*file);
        }
    }
    if let Some(tls) = &mut config.tls {
        for file in [&mut tls.cert_file, &mut tls.key_file].into_iter().chain(&mut tls.ca_file) {
            *file = path.parent().unwrap_or(path).join(&file);
        }
    }
    Ok(config)
}

impl Overrides {
    /// Completes a configuration whose port is settled.
    pub fn apply(&self, mut config: Config) -> Config {
        config.workers = self.workers.or(config.workers);
        config.state_dir = self.state_dir.chosen.clone().or(config.state_dir);
        match (&config.state_dir, state::default_folder()) {
            // Brokers on any free port come and go, and nothing says which is heir to which.
            (None, Some(folder)) if config.port == 0 => {
                config.calibration = CalibrationSource::File(folder.join(Calibration::FILE_NAME));
            }
            (None, folder) => config.state_dir = folder,
            (Some(_), _) => {}
        }
        config
    }
}
