//! What a configuration comes to on this machine, before there is a broker.

use std::net::SocketAddr;

use serde::Serialize;
use tempo_admission::Monitor;

use super::answers::TopicStatus;
use super::calibration::Uncalibrated;
use super::fitter::{Fitter, News};
use super::ports::Ports;
use super::roster::{Entry, Roster};
use super::saved::{SavedTopic, TopicsFile};
use crate::StartError;
use crate::config::{Config, ConfigError, TopicConfig};
use crate::topics::Reservation;

/// What a configuration's topics would get on this machine.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// Whether every topic is guaranteed, so that a broker would start.
    pub fits: bool,
    /// The topics, in the configuration's order.
    pub topics: Vec<TopicStatus>,
    /// The percentage of the workers' time that they leave to unreserved traffic.
    pub unreserved_share: f64,
}

impl Plan {
    /// Decides as [`Broker::start`](crate::Broker::start) does. It reads the calibration if a topic
    /// has a rate, and writes nothing. Topics that a broker has saved come second to those of its
    /// configuration, and play no part.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        config.validate()?;
        let Opening { roster, .. } = Opening::price(config, config.topics.iter());
        Ok(Self {
            fits: roster.controller().allocation().fits(),
            topics: roster.entries().map(Entry::status).collect(),
            unreserved_share: roster.unreserved_share(),
        })
    }

    /// The error with which a broker would refuse to start, if it would.
    pub fn misfit(&self) -> Option<StartError> {
        self.topics.iter().find_map(misfit)
    }
}

/// The topics with which a broker starts, and what goes on to look after them.
pub(crate) struct Opening {
    pub(super) roster: Roster,
    pub(super) fitter: Fitter,
    pub(super) monitor: Monitor,
    pub(super) file: Option<TopicsFile>,
}

impl Opening {
    /// Settles the topics of a validated configuration, which must fit, and the saved ones, which
    /// need not. Those `handed_over` by an earlier broker replace the saved ones.
    pub fn new(config: &Config, handed_over: Option<Vec<SavedTopic>>) -> Result<Self, StartError> {
        let address = SocketAddr::new(config.host, config.port);
        let state = config.state_dir.as_ref().map(|folder| TopicsFile::open(folder, address));
        let (file, saved) = state.transpose()?.unzip();
        let saved = handed_over.or(saved).unwrap_or_default();

        let all = config.topics.iter().chain(saved.iter().map(|saved| &*saved.topic));
        let mut opening = Self { file, ..Self::price(config, all) };
        if let Some(error) = opening.roster.entries().find_map(|entry| misfit(&entry.status())) {
            return Err(error);
        }
        for name in opening.roster.restore(saved) {
            tracing::warn!("The configuration's topic {name:?} replaces a saved one of that name");
        }
        Ok(opening)
    }

    pub fn reservations(&self) -> Vec<Reservation> {
        self.roster.reservations()
    }

    /// Fitting takes up to a second, so it is left to the background unless `topics` have a rate.
    fn price<'a>(config: &Config, mut topics: impl Iterator<Item = &'a TopicConfig>) -> Self {
        let (mut fitter, mut monitor) = (Fitter::new(config), Monitor::default());
        let needs_capacity = topics.any(|topic| topic.rate.is_some());
        let capacity = match needs_capacity.then(|| fitter.hurry()).flatten() {
            Some(News::Calibrated(capacity, samples)) => {
                monitor.calibrate(capacity.clone(), samples, &Ports::of(config).transports());
                Ok(capacity)
            }
            Some(News::Uncalibrated(why)) => Err(why),
            Some(News::Refitted(_)) | None => Err(Uncalibrated::NoFolder),
        };
        Self { roster: Roster::new(config, capacity), fitter, monitor, file: None }
    }
}

fn misfit(topic: &TopicStatus) -> Option<StartError> {
    let reason = topic.reason.clone()?;
    Some(StartError::DoesNotFit { topic: topic.name.clone(), reason })
}
