//! This machine, and where its calibration comes from.

use std::fs;
use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use sysinfo::{CpuRefreshKind, RefreshKind, System};
use tempo_admission::{Calibration, Machine, Sample, State};

use crate::config::Config;

/// This machine with so many `workers`, as a calibration describes it.
pub fn this_machine(workers: NonZeroUsize) -> Machine {
    let cpus = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(cpus).ok();
    let brand = system.as_ref().and_then(|system| Some(system.cpus().first()?.brand().trim()));
    let brand = brand.filter(|brand| !brand.is_empty()).unwrap_or(std::env::consts::ARCH);
    Machine { cpu_model: brand.to_owned(), workers: workers.get() }
}

/// Where a broker gets the measurements by which it admits rates.
///
/// They must have been made on [this machine](this_machine). A file is read again when it changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum CalibrationSource {
    /// The file that `tempo calibrate` writes into [`Config::state_dir`], if there is one.
    #[default]
    StateDir,
    /// Such a file, somewhere else.
    File(PathBuf),
    /// These.
    Given(Arc<Calibration>),
}

/// Why there is no calibration, to complete the sentence "a rate needs a calibration, and …".
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Uncalibrated {
    #[error("there is no state folder to find one in")]
    NoFolder,
    #[error("there is none at {}", .0.display())]
    NoFile(PathBuf),
    #[error("the one that there is cannot be used: {0}")]
    Unusable(String),
}

/// What tells one version of a file from the next.
#[derive(Clone, PartialEq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    modified: Option<SystemTime>,
}

/// Reads a broker's calibration whenever there is a new one.
#[derive(Clone)]
pub(super) struct CalibrationReader {
    source: CalibrationSource,
    workers: NonZeroUsize,
    /// What the last look found, if there has been one.
    seen: Option<Option<Stamp>>,
}

impl CalibrationReader {
    pub fn new(config: &Config) -> Self {
        let source = match (&config.calibration, &config.state_dir) {
            (CalibrationSource::StateDir, Some(folder)) => {
                CalibrationSource::File(folder.join(Calibration::FILE_NAME))
            }
            (source, _) => source.clone(),
        };
        Self { source, workers: config.worker_count(), seen: None }
    }

    /// True the first time, and whenever the file has changed since. It reads nothing.
    pub fn has_news(&mut self) -> bool {
        let stamp = Some(match &self.source {
            CalibrationSource::File(path) => Stamp::of(path),
            _ => None,
        });
        let is_new = stamp != self.seen;
        self.seen = stamp;
        is_new
    }

    pub fn read(&self) -> Result<Arc<[Sample]>, Uncalibrated> {
        let here = || this_machine(self.workers);
        match &self.source {
            CalibrationSource::StateDir => Err(Uncalibrated::NoFolder),
            CalibrationSource::File(path) if !path.exists() => {
                Err(Uncalibrated::NoFile(path.clone()))
            }
            CalibrationSource::File(path) => match Calibration::load(path, &here()) {
                Ok(Some(calibration)) => Ok(calibration.samples.into()),
                Ok(None) => Err(Uncalibrated::NoFile(path.clone())),
                Err(error) => Err(Uncalibrated::Unusable(error.to_string())),
            },
            CalibrationSource::Given(given) => {
                let (measured, here) = (&given.machine, here());
                if *measured != here {
                    let flaw = format!("it was measured on {measured}, but this is {here}");
                    return Err(Uncalibrated::Unusable(flaw));
                }
                given.check().map_err(Uncalibrated::Unusable)?;
                Ok(given.samples[..].into())
            }
        }
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self { inode: file.ino(), bytes: file.len(), modified: file.modified().ok() })
    }
}
