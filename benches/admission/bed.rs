//! A calibrated machine, and brokers on it.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempo_admission::{Calibration, Capacity, Load, Sample, Transport};
use tempo_broker::{Broker, Config, Limits, StartError, TopicConfig};
use tempo_load::{Outcome, Phase, Stream, Workload, system};

use crate::ports::Ports;
use crate::traffic;

const WORKERS: NonZeroUsize = NonZeroUsize::MIN;

pub struct Bed {
    folder: PathBuf,
    cores: Vec<usize>,
    ports: Ports,
    /// Those of plain TCP.
    pub samples: Vec<Sample>,
    pub capacity: Capacity,
}

impl Bed {
    pub fn new(calibrates: bool) -> Result<Self> {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("admission");
        let cores = system::cores()?;
        ensure!(cores.len() > WORKERS.get(), "the generator needs a core of its own");
        if calibrates || !folder.join(Calibration::FILE_NAME).exists() {
            ensure!(calibrate(&folder).status()?.success(), "the calibration failed");
        }
        let all = load(&folder)?;
        let samples = Sample::over(Transport::PLAIN, &all);
        Ok(Self { capacity: Capacity::fit(&all)?, samples, folder, cores, ports: Ports::new()? })
    }

    /// Measures `count` plain configurations anew. A seed stands for the same ones each time.
    pub fn measure(&self, count: usize, seed: u64) -> Result<Vec<Sample>> {
        let folder = tempfile::tempdir()?;
        system::pin(&self.cores)?;
        let mut command = calibrate(folder.path());
        command.args([
            format!("--samples={count}"),
            format!("--seed={seed}"),
            "--duration=1h".into(),
        ]);
        let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
        ensure!(status.success(), "measuring failed");
        Ok(Sample::over(Transport::PLAIN, &load(folder.path())?))
    }

    /// Starts a broker, or none if `topics` are not admitted.
    pub fn broker(&self, topics: Vec<TopicConfig>) -> Result<Option<Broker>> {
        self.broker_over(Transport::PLAIN, topics)
    }

    /// The same, for clients that come by `transport`.
    pub fn broker_over(
        &self,
        transport: Transport,
        topics: Vec<TopicConfig>,
    ) -> Result<Option<Broker>> {
        self.start(&self.folder, Config { topics, ..self.ports.config(transport) })
    }

    /// A plain one, with the calibration that is in `folder`.
    pub fn broker_from(&self, folder: &Path, topics: Vec<TopicConfig>) -> Result<Option<Broker>> {
        self.start(folder, Config { topics, ..self.ports.config(Transport::PLAIN) })
    }

    fn start(&self, folder: &Path, config: Config) -> Result<Option<Broker>> {
        let (own, rest) = self.cores.split_at(WORKERS.get());
        system::pin(own)?;
        let broker = Broker::start(Config {
            workers: Some(WORKERS),
            state_dir: Some(folder.to_owned()),
            limits: Limits { shutdown_deadline: Duration::from_millis(1), ..Limits::default() },
            ..config
        });
        system::pin(rest)?;
        match broker {
            Err(StartError::DoesNotFit { .. }) => Ok(None),
            broker => Ok(Some(broker?)),
        }
    }

    /// Runs `workload`. Also returns the part of the measured time that each topic was charged.
    pub fn drive(&self, broker: &Broker, workload: &Workload) -> Result<(Outcome, Vec<f64>)> {
        let mut marks = Vec::new();
        let outcome = tempo_load::run(workload, &self.ports.server(broker)?, |phase| {
            if matches!(phase, Phase::Measuring | Phase::Draining) {
                marks.push(broker.stats().topics);
            }
        })?;
        let used =
            marks[0].iter().zip(&marks[1]).map(|(a, b)| b.usage.time_used - a.usage.time_used);
        let used = used.map(|time| time.div_duration_f64(workload.duration));
        Ok((outcome, used.skip(1).collect()))
    }
}

/// The topic of the stream numbered `index`, with the rate of `load`.
pub fn topic(index: usize, load: Load) -> TopicConfig {
    let (name, shape) = (index.to_string(), load.shape);
    TopicConfig {
        fanout: Some(shape.fanout),
        publishers: Some(shape.publishers),
        reply_size: shape.reply_size,
        uniform: shape.uniform,
        ..TopicConfig::with_rate(name, traffic::patterns(index), load.rate, shape.size)
    }
}

/// The same topic, with `share` instead.
pub fn share(index: usize, share: f64) -> TopicConfig {
    TopicConfig::new(index.to_string(), traffic::patterns(index), share)
}

/// Traffic that no topic covers, as fast as the broker takes it.
pub fn unreserved_flood() -> Stream {
    Stream { subjects: 1_000, lossy: true, ..Stream::flood("unreserved", 128) }
}

fn calibrate(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tempo"));
    command
        .args(["calibrate", "--fresh", &format!("--workers={WORKERS}"), "--state-dir"])
        .arg(folder);
    command
}

fn load(folder: &Path) -> Result<Vec<Sample>> {
    let (path, machine) =
        (folder.join(Calibration::FILE_NAME), tempo_broker::this_machine(WORKERS));
    Ok(Calibration::load(&path, &machine)?.context("nothing was saved")?.samples)
}

/// Writes a calibration of `samples` into `folder`.
pub fn save(folder: &Path, samples: Vec<Sample>) -> Result<()> {
    let calibration = Calibration { machine: tempo_broker::this_machine(WORKERS), samples };
    Ok(calibration.save(&folder.join(Calibration::FILE_NAME))?)
}
