//! Where the commands keep a machine's calibration and a broker's topics.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use etcetera::base_strategy::{BaseStrategy, Xdg};

/// The `--state-dir` option.
#[derive(Args)]
pub struct StateDir {
    /// The folder for the calibration and saved topics [default: ~/.local/state/tempo]
    #[arg(long = "state-dir", value_name = "DIR")]
    pub chosen: Option<PathBuf>,
}

impl StateDir {
    /// The chosen folder, or else the default one. It may not exist yet.
    pub fn path(&self) -> Result<PathBuf> {
        let path = self.chosen.clone().or_else(default_folder);
        path.context("there is no home folder to keep state in; give --state-dir")
    }
}

/// `tempo` in `$XDG_STATE_HOME`, which is `~/.local/state` unless it is set.
pub fn default_folder() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.state_dir()?.join("tempo"))
}
