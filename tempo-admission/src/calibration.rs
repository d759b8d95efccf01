//! A machine's measurements, as they are kept between runs.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::state::{self, State, StateError, StateFlaw};
use crate::{Observation, Sample};

// These bounds are generous guesses. They catch damage, and keep the arithmetic finite.
const MAX_WORKERS: f64 = 65_536.0;
const MAX_COUNT: f64 = 1e10;
const MAX_PER_SECOND: f64 = 1e15;
/// A turn is counted when it ends, so an interval may be charged for more time than it had.
const OVERCOUNT: f64 = 2.0;

/// What must match for measurements to hold on another computer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// The processor's name, as the system gives it.
    pub cpu_model: String,
    /// The broker's worker threads.
    pub workers: usize,
}

/// What `tempo calibrate` measured. Estimators are fitted anew from it, and are not stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// Where it was measured.
    pub machine: Machine,
    /// The configurations that ran, each over one transport.
    pub samples: Vec<Sample>,
}

impl Calibration {
    /// Its name in a state folder.
    pub const FILE_NAME: &str = "calibration.json";

    /// Reads the file at `path`, if there is one. It must have been measured on such a `machine`.
    pub fn load(path: &Path, machine: &Machine) -> Result<Option<Self>, StateError> {
        match state::load_state::<Self>(path)? {
            Some(Self { machine: measured, .. }) if measured != *machine => {
                Err(StateFlaw::OtherMachine { measured, here: machine.clone() }.at(path))
            }
            calibration => Ok(calibration),
        }
    }

    /// Writes the file at `path` atomically, unless one is there that [`load`](Self::load) refuses.
    pub fn save(&self, path: &Path) -> Result<(), StateError> {
        Self::load(path, &self.machine)?;
        state::overwrite(path, self)
    }
}

impl State for Calibration {
    const KIND: &str = "calibration";
    const VERSION: u32 = 2;

    fn check(&self) -> Result<(), String> {
        let workers = self.machine.workers as f64;
        in_range("workers", workers, 1.0, MAX_WORKERS)?;
        self.samples.iter().zip(1..).try_for_each(|(sample, number)| {
            check_sample(sample, workers * OVERCOUNT)
                .map_err(|flaw| format!("in sample {number}, {flaw}"))
        })
    }
}

fn check_sample(sample: &Sample, most_time: f64) -> Result<(), String> {
    if sample.topics.is_empty() {
        return Err("there are no topics".to_owned());
    }
    in_range("workers", sample.workers, 0.001, most_time)?;
    sample.topics.iter().try_for_each(|topic| check_observation(topic, most_time))
}

fn check_observation(topic: &Observation, most_time: f64) -> Result<(), String> {
    let (shape, work) = (topic.load.shape, topic.work);
    [
        ("size", shape.size as f64, MAX_COUNT),
        ("fanout", shape.fanout as f64, MAX_COUNT),
        ("publishers", shape.publishers as f64, MAX_COUNT),
        ("reply_size", shape.reply_size.unwrap_or(0) as f64, MAX_COUNT),
        ("rate", topic.load.rate, MAX_PER_SECOND),
        ("share", topic.share, 100.0),
        ("time", topic.time, most_time),
        ("messages", work.messages, MAX_PER_SECOND),
        ("bytes", work.bytes, MAX_PER_SECOND),
        ("batches", work.batches, MAX_PER_SECOND),
        ("copies", work.copies, MAX_PER_SECOND),
        ("copied_bytes", work.copied_bytes, MAX_PER_SECOND),
        ("turns", work.turns, MAX_PER_SECOND),
        ("writes", work.writes, MAX_PER_SECOND),
    ]
    .into_iter()
    .try_for_each(|(key, value, most)| in_range(key, value, 0.0, most))
}

fn in_range(key: &str, value: f64, least: f64, most: f64) -> Result<(), String> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    Err(format!("{key} is {value:?}, and must be from {least} to {most}"))
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.workers == 1 { "" } else { "s" };
        write!(f, "{:?} with {} worker{plural}", self.cpu_model, self.workers)
    }
}
