//! The servers that are measured, and the child processes that run them.

use std::io::{BufRead, BufReader};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tempo_load::{Outcome, Phase, Server, Workload, system};

use super::machine::Machine;
use super::scenario::Setup;
use super::scraper::{Pages, Scraper};
use super::settings::{LOGIN, Settings, Users};
use crate::pki::Certificate;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const PROFILER_TIMEOUT: Duration = Duration::from_secs(30);

/// A server to measure.
pub enum Contender {
    /// One that is already running, and is configured by whoever started it.
    Running(Server),
    Tempo(PathBuf),
    Nats {
        program: PathBuf,
        gomaxprocs: NonZeroUsize,
    },
}

impl Contender {
    pub fn this_tempo() -> Result<Self> {
        Ok(Self::Tempo(env::current_exe().context("cannot find the tempo program")?))
    }

    /// Another build of Tempo, or nats-server with each of the settings.
    pub fn rivals(program: &Path, gomaxprocs: &[NonZeroUsize]) -> Result<Vec<Self>> {
        let version =
            Process::spawn(Command::new(program).arg("--version").stdout(Stdio::piped()))?;
        let version = version.first_line().unwrap_or_default();
        let nats = |&gomaxprocs: &NonZeroUsize| Self::Nats { program: program.into(), gomaxprocs };
        match version.split([' ', ':']).next() {
            Some("tempo") => Ok(vec![Self::Tempo(program.into())]),
            Some("nats-server") => Ok(gomaxprocs.iter().map(nats).collect()),
            _ => bail!("{} is neither nats-server nor tempo", program.display()),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Running(_) => "server",
            Self::Tempo(_) => "Tempo",
            Self::Nats { .. } => "nats-server",
        }
    }

    /// What sets it apart from others of its name.
    pub fn setting(&self) -> Option<String> {
        let Self::Nats { gomaxprocs, .. } = self else { return None };
        Some(format!("GOMAXPROCS={gomaxprocs}"))
    }

    /// Runs `workload` against a fresh server, with the shell command `profiler` beside it.
    pub fn measure(
        &self,
        setup: &Setup,
        workload: &Workload,
        machine: &Machine,
        profiler: Option<&str>,
        progress: impl Fn(Phase),
    ) -> Result<Outcome> {
        let Started { server, pages, _processes } = self.start(setup, machine)?;
        let (mut profiling, mut scraper) = (None, None);
        let outcome = tempo_load::run(workload, &server, |phase| {
            progress(phase);
            match (phase, &profiling) {
                (Phase::WarmingUp, _) => {
                    profiling = profiler.map(|command| profile(command, &server))
                }
                (Phase::Measuring, _) => scraper = pages.clone().map(Scraper::start),
                (Phase::Draining, Some(Ok(process))) => process.interrupt(),
                _ => {}
            }
        });
        if let Some(process) = profiling {
            process?.finish();
        }
        let (scraped, outcome) = (scraper.map(Scraper::finish), outcome?);
        scraped.transpose()?;
        Ok(outcome)
    }

    fn start(&self, setup: &Setup, machine: &Machine) -> Result<Started> {
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        let (config, certificate) =
            (folder.path().join("config"), Certificate::write(folder.path())?);
        let Setup { workload, settings } = setup;
        let mut command;
        match self {
            Self::Running(server) => {
                return Ok(Started { server: server.clone(), pages: None, _processes: Vec::new() });
            }
            Self::Tempo(program) => {
                fs::write(&config, settings.for_tempo(workload, &certificate)?)?;
                command = Command::new(program);
                command.arg("serve");
                // Away from the user's state. An older build would refuse `--state-dir`.
                command.env("XDG_STATE_HOME", folder.path());
            }
            Self::Nats { program, gomaxprocs } => {
                fs::write(&config, settings.for_nats(workload, &certificate)?)?;
                command = Command::new(program);
                command.env("GOMAXPROCS", gomaxprocs.to_string());
            }
        }
        command.args(["-a", "127.0.0.1", "-p", "-1", "-c"]).arg(&config);
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        // A child inherits the cores of the thread that starts it.
        system::pin(&machine.server_cores)?;
        let process = Process::spawn(&mut command);
        system::pin(&machine.generator_cores)?;
        let mut process = process?;
        let watchdog = process.watchdog()?;
        let log = process.await_readiness()?;
        let mut server =
            url(settings, &log)?.parse::<Server>()?.trusting(&certificate.cert_file)?;
        server.pid = Some(process.0.id());
        let pages = logged(&log, "Starting http monitor on ")
            .map(|address| Pages { address: address.to_owned(), paths: self.monitoring_paths() });
        // The watchdog is dropped first, so it never holds the id of a process that is gone.
        Ok(Started { server, pages, _processes: vec![watchdog, process] })
    }

    fn monitoring_paths(&self) -> &'static [&'static str] {
        match self {
            Self::Nats { .. } => &["/varz", "/connz", "/subsz"],
            _ => &["/varz", "/connz", "/subsz", "/metrics"],
        }
    }
}

/// A server that is ready for a run.
struct Started {
    server: Server,
    pages: Option<Pages>,
    _processes: Vec<Process>,
}

/// Where the generator connects, by the server's log.
fn url(settings: &Settings, log: &[String]) -> Result<String> {
    let url = match settings.transport.is_websocket() {
        true => logged(log, "Listening for websocket clients on "),
        false => logged(log, "Listening for client connections on "),
    };
    let url = url.context("the server did not say where it listens")?;
    let (scheme, address) = url.split_once("://").unwrap_or(("nats", url));
    let login = if settings.users == Users::None { String::new() } else { LOGIN.join(":") + "@" };
    Ok(format!("{scheme}://{login}{address}"))
}

/// What follows `words` in a line of the log.
fn logged<'a>(log: &'a [String], words: &str) -> Option<&'a str> {
    log.iter().find_map(|line| Some(line.split_once(words)?.1.trim()))
}

fn profile(command: &str, server: &Server) -> Result<Process> {
    let pid = server.pid.map(|pid| ("SERVER_PID", pid.to_string()));
    let script = format!("exec {command}");
    Process::spawn(Command::new("sh").args(["-c", &script]).envs(pid).stdout(std::io::stderr()))
}

/// A child that is killed when dropped.
struct Process(Child);

impl Process {
    fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).spawn();
        Ok(Self(child.with_context(|| format!("cannot run {}", command.get_program().display()))?))
    }

    /// A process that ends this one if `tempo bench` is killed, which closes its standard input.
    fn watchdog(&self) -> Result<Self> {
        Self::spawn(Command::new("sh").args(["-c", &format!("read _; kill {}", self.0.id())]))
    }

    fn first_line(mut self) -> Option<String> {
        lines(self.0.stdout.take()?).recv_timeout(START_TIMEOUT).ok()
    }

    /// Returns the log up to then.
    fn await_readiness(&mut self) -> Result<Vec<String>> {
        let lines = lines(self.0.stderr.take().context("the server's log is not piped")?);
        let (deadline, mut log) = (Instant::now() + START_TIMEOUT, Vec::new());
        while let Ok(line) = lines.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            if line.contains("Server is ready") {
                return Ok(log);
            }
            log.push(line);
        }
        bail!("the server did not start: {}", log.last().map_or("it said nothing", String::as_str))
    }

    fn interrupt(&self) {
        // It fails only if the process has already ended.
        _ = kill_process(Pid::from_child(&self.0), Signal::INT);
    }

    /// Gives an interrupted process time to write its results.
    fn finish(mut self) {
        let deadline = Instant::now() + PROFILER_TIMEOUT;
        while matches!(self.0.try_wait(), Ok(None)) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The lines of a pipe, which is read to its end even once nobody listens, so its writer never blocks.
fn lines(pipe: impl std::io::Read + Send + 'static) -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        BufReader::new(pipe).lines().map_while(Result::ok).for_each(|line| _ = sender.send(line))
    });
    receiver
}
