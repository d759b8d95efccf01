//! The controller's answers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::figures::{Bytes, Figure};

/// Whether a topic may be added.
pub type Verdict = Result<Admission, Refusal>;

/// A topic fits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Admission {
    /// Its percentage of the workers' time.
    pub share: f64,
    /// The highest whole rate at which it would fit, if it has a rate.
    pub max_rate: Option<u64>,
}

/// A topic does not fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub struct Refusal {
    /// The limit that binds.
    #[serde(flatten)]
    pub reason: Reason,
    /// The highest whole rate at which it would fit, if it has a rate: 0 if there is none.
    pub max_rate: Option<u64>,
}

/// The limit that keeps a topic out. Shares are percentages of all the workers' time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "limit", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Too little of the workers' time is left.
    #[error(
        "worker time: it needs a share of {}%, and {}% is left",
        Figure(*needed),
        Figure(*left)
    )]
    WorkerTime {
        /// The share that it would take.
        needed: f64,
        /// The share that other topics leave.
        left: f64,
    },
    /// One publisher's messages are handled by one worker at a time.
    #[error(
        "publishers: it needs {} workers, and can use only one for each publisher, \
         of which it has {publishers}",
        Figure(*workers)
    )]
    Publishers {
        /// The workers that it would keep busy.
        workers: f64,
        /// The publishers that it declares.
        publishers: usize,
    },
    /// The share that is left comes with too small a queue.
    #[error("queue memory: it needs {}, and {} is left", Bytes(*needed), Bytes(*left))]
    QueueMemory {
        /// The bytes that its queue should hold.
        needed: f64,
        /// The bytes that other topics leave.
        left: f64,
    },
    /// It would send too much.
    #[error("bandwidth: it sends {}/s, and {}/s is left", Bytes(*needed), Bytes(*left))]
    Bandwidth {
        /// The bytes that it would send each second.
        needed: f64,
        /// The bytes a second that other topics leave.
        left: f64,
    },
    /// Nothing like it has been measured.
    #[error(
        "calibrated range: {key} is {declared}, far beyond the largest that \
         `tempo calibrate` measured, which is {measured}"
    )]
    CalibratedRange {
        /// `size`, `fanout`, `publishers` or `reply_size`.
        key: String,
        /// The topic's figure.
        declared: usize,
        /// The largest that was measured.
        measured: usize,
    },
    /// Beside it, an earlier topic's messages would cost more than that topic can be given.
    #[error("topic {topic:?} would no longer keep its rate")]
    EarlierTopic {
        /// That topic's name.
        topic: String,
    },
    /// There is nothing to price a rate by.
    #[error("a rate needs a calibration, and {why}; run `tempo calibrate`, or ask for a share")]
    NotCalibrated {
        /// What became of it.
        why: String,
    },
    /// The request makes no sense.
    #[error("{flaw}")]
    Invalid {
        /// What is wrong with it.
        flaw: String,
    },
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(f)?;
        match self.max_rate {
            None | Some(0) => Ok(()),
            Some(rate) => write!(f, "; the highest rate that fits is {rate} a second"),
        }
    }
}
