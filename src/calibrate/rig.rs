//! Runs one trial on a real broker, over loopback sockets.
//!
//! A broker is about as fast as the generator, so a plain flood would often measure the generator.
//! Here the trial's topics get only part of the workers' time, and ballast takes the rest. Then a
//! small generator can keep each of them backlogged, and the broker's own counters say what its
//! messages cost.

use std::fmt;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempo_admission::{Offer, Trial};
use tempo_broker::{Broker, Config, Limits, TopicConfig};
use tempo_load::{Pace, Phase, Stream, Workload, system};

use super::ports::Ports;
use super::reading::Reading;
use super::traffic;

/// Each topic needs some milliseconds of a worker to warm up in, and to be timed over.
const WARM_UP: (Duration, Duration) = (Duration::from_millis(80), Duration::from_millis(8));
const MEASURED: (Duration, Duration) = (Duration::from_millis(160), Duration::from_millis(16));

/// A broker's workers and the generator, each with its cores.
pub struct Rig {
    workers: NonZeroUsize,
    broker_cores: Vec<usize>,
    generator_cores: Vec<usize>,
    ports: Ports,
}

impl Rig {
    /// The generator gets the cores that the workers leave, or shares theirs if there are none.
    pub fn new(workers: NonZeroUsize) -> Result<Self> {
        // A broker that has run for a while has its memory, but each trial's is new. If the allocator
        // gave pages back between trials, faults would add 6% to the costs, and more to their error.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, -1);
        let cores = system::cores().context("cannot tell which cores may be used")?;
        let (own, rest) = cores.split_at(workers.get().min(cores.len()));
        let generator_cores = if rest.is_empty() { own } else { rest }.to_vec();
        Ok(Self { workers, broker_cores: own.to_vec(), generator_cores, ports: Ports::new()? })
    }

    /// The cores that the workers and the generator have between them, if they have no others.
    pub fn shared_cores(&self) -> Option<usize> {
        (self.broker_cores == self.generator_cores).then_some(self.broker_cores.len())
    }

    /// Runs `trial` with `percent` of the workers' time for its topics.
    pub fn run(&self, trial: &Trial, percent: f64) -> Result<Reading> {
        system::pin(&self.broker_cores)?;
        let broker = Broker::start(self.config(trial, percent))?;
        system::pin(&self.generator_cores)?;

        let mut server = self.ports.server(&broker)?;
        server.pid = Some(std::process::id());
        let mut marks = Vec::new();
        let outcome = tempo_load::run(&self.workload(trial), &server, |phase| {
            if matches!(phase, Phase::Measuring | Phase::Draining) {
                marks.push((Instant::now(), broker.stats()));
            }
        })?;
        let [(began, before), (ended, after)] = marks.try_into().expect("a run has both phases");
        Ok(Reading::new(&before, &after, ended - began, &outcome))
    }

    fn config(&self, trial: &Trial, percent: f64) -> Config {
        let topic = |(index, offer): (usize, &Offer)| {
            let subjects = traffic::patterns(index);
            TopicConfig::new(format!("topic-{index}"), subjects, offer.weight * percent)
        };
        Config {
            workers: Some(self.workers),
            topics: trial.topics.iter().enumerate().map(topic).collect(),
            // Nobody waits for what is left of the floods.
            limits: Limits { shutdown_deadline: Duration::from_millis(1), ..Limits::default() },
            ..self.ports.config(trial.transport())
        }
    }

    fn workload(&self, trial: &Trial) -> Workload {
        let time = |(base, each): (Duration, Duration)| base + each * trial.topics.len() as u32;
        let streams = trial.topics.iter().enumerate().map(|(index, offer)| stream(index, offer));
        Workload { warm_up: time(WARM_UP), duration: time(MEASURED), ..Workload::new(streams) }
            .with_ballast(self.workers.get())
    }
}

impl fmt::Display for Rig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.shared_cores() {
            None => "the generator has the other cores",
            Some(_) => {
                "the generator shares their cores, so rates will leave room for clients here"
            }
        })
    }
}

fn stream(index: usize, offer: &Offer) -> Stream {
    // Being lossy spares the wait for its backlog.
    let flood = Stream { lossy: true, ..traffic::flood(index, offer.shape) };
    match offer.rate {
        Some(rate) => Stream { pace: Pace::Rate(rate), batch: Some(1), ..flood },
        None => flood,
    }
}
