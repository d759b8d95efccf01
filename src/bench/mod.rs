//! `tempo bench`: runs scenarios against a server, or against two in turn, and reports.

mod catalog;
mod chart;
mod contender;
mod machine;
mod scenario;
mod score;
mod scraper;
mod settings;
mod table;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use tempo_load::{Phase, Server, Workload};

use crate::cli::output::Output;
use contender::Contender;
use machine::Machine;
use scenario::{Scenario, Setup, Trial};
use score::{Entry, Score};

/// Measure a Tempo of its own, or any NATS server, under load
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Bench {
    /// Scenarios, groups of them, or `all` [default: a short tour]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<String>,

    /// List the scenarios and run nothing
    #[arg(long)]
    list: bool,

    /// Measure the server at this URL instead of starting one
    #[arg(short, long, value_name = "URL", conflicts_with_all = ["against", "cores"])]
    server: Option<String>,

    /// Trust the authorities in this PEM file, if that server uses TLS
    #[arg(long, value_name = "FILE", requires = "server")]
    tlsca: Option<PathBuf>,

    /// Shake hands before that server's greeting
    #[arg(long, requires = "tlsca")]
    tlsfirst: bool,

    /// That server's process, to measure its CPU and memory
    #[arg(long, requires = "server")]
    pid: Option<u32>,

    /// Compare with this nats-server program, or with another build of tempo
    #[arg(long, value_name = "PROGRAM")]
    against: Option<PathBuf>,

    /// Settings to try nats-server with; its best result counts
    #[arg(
        long,
        value_name = "N,..",
        value_delimiter = ',',
        default_value = "1,4",
        requires = "against"
    )]
    gomaxprocs: Vec<NonZeroUsize>,

    /// Cores for the server; the generator takes the others
    #[arg(long, value_name = "N", default_value = "1")]
    cores: NonZeroUsize,

    /// How long to measure in each run
    #[arg(short, long, value_name = "TIME", default_value = "2s", value_parser = crate::cli::arguments::timeout)]
    duration: Duration,

    /// Runs to take the median of [default: 1, or 3 with --against]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,

    /// Write every figure as JSON; `-` prints it in place of the table
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Draw the results as an SVG chart
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,

    /// Draw only these of the scenarios that ran
    #[arg(
        long,
        value_name = "SCENARIO,..",
        value_delimiter = ',',
        default_value = "all",
        requires = "chart"
    )]
    chart_of: Vec<String>,

    /// Run this shell command during each run, with $SERVER_PID set, then interrupt it
    #[arg(long, value_name = "COMMAND")]
    profile: Option<String>,
}

const EXAMPLES: &str = "\
Examples:
  tempo bench
  tempo bench throughput fan-out/10 -s nats://127.0.0.1:4222
  tempo bench protected --against nats-server --chart protected.svg
  tempo bench throughput/16 --profile 'perf record -g -p $SERVER_PID'";

impl Bench {
    /// Runs the scenarios, and fails if the server lost or reordered a message.
    pub fn run(self) -> Result<()> {
        if self.list {
            let line = |scenario: &Scenario| format!("{:<24}{}", scenario.name, scenario.about);
            return print(catalog::all().iter().map(line));
        }
        let tour = catalog::TOUR.map(String::from);
        let filters = if self.scenarios.is_empty() { &tour[..] } else { &self.scenarios };
        let mut scenarios = select(&catalog::all(), filters).context("see `tempo bench --list`")?;
        if self.server.is_some() {
            scenarios.retain(|scenario| !scenario.setup.settings.need_own_server());
            if let Some(filter) = unmatched(&scenarios, filters) {
                bail!("{filter} sets up a server of its own, so it cannot run with --server");
            }
        }
        let charted = select(&scenarios, &self.chart_of)
            .context("--chart-of must name scenarios that run")?;
        let contenders = self.contenders()?;
        let machine = Machine::divide(self.server.is_none().then_some(self.cores))?;
        let json_file = self.json.as_deref().filter(|&path| path != "-");
        // Better to find out now than after minutes of measuring.
        for path in json_file.into_iter().chain(self.chart.as_deref()) {
            fs::File::options()
                .create(true)
                .append(true)
                .open(path)
                .with_context(|| unwritable(path))?;
        }

        let scores = self.run_all(&scenarios, &contenders, &machine)?;

        let report = json!({"machine": machine, "seconds": self.duration.as_secs_f64(), "scenarios": scores});
        match json_file {
            Some(path) => {
                fs::write(path, format!("{report:#}\n")).with_context(|| unwritable(path))?
            }
            None if self.json.is_some() => print([report.to_string()])?,
            None => {}
        }
        if let Some(path) = &self.chart {
            let drawn = scores
                .iter()
                .filter(|score| charted.iter().any(|scenario| scenario.name == score.scenario));
            let svg = chart::draw(&drawn.collect::<Vec<_>>(), &self.caption(&machine))?;
            fs::write(path, svg).with_context(|| unwritable(path))?;
        }
        let unsound: Vec<&str> =
            scores.iter().filter(|score| !score.sound).map(|score| &*score.scenario).collect();
        ensure!(unsound.is_empty(), "messages were lost or out of order in {}", unsound.join(", "));
        Ok(())
    }

    /// The server under test, then its rivals.
    fn contenders(&self) -> Result<Vec<Contender>> {
        if let Some(url) = &self.server {
            let mut server: Server = url.parse().context("--server is not a NATS URL")?;
            (server.pid, server.handshake_first) = (self.pid, self.tlsfirst);
            if let Some(file) = &self.tlsca {
                server = server.trusting(file)?;
            }
            return Ok(vec![Contender::Running(server)]);
        }
        let mut contenders = vec![Contender::this_tempo()?];
        if let Some(program) = &self.against {
            contenders.extend(Contender::rivals(program, &self.gomaxprocs)?);
        }
        Ok(contenders)
    }

    fn rounds(&self) -> u16 {
        self.rounds.unwrap_or(if self.against.is_some() { 3 } else { 1 })
    }

    fn caption(&self, machine: &Machine) -> String {
        match (self.rounds(), humantime::format_duration(self.duration)) {
            (1, duration) => format!("{machine}. One run of {duration}."),
            (rounds, duration) => format!("{machine}. Medians of {rounds} runs of {duration}."),
        }
    }

    /// Runs each scenario, and prints its part of the table as it ends.
    fn run_all(
        &self,
        scenarios: &[Scenario],
        contenders: &[Contender],
        machine: &Machine,
    ) -> Result<Vec<Score>> {
        let trials = scenarios.len() * contenders.len() * usize::from(self.rounds());
        let bar = ProgressBar::new(trials as u64)
            .with_style(ProgressStyle::with_template("{bar:20} {pos}/{len} {wide_msg}")?)
            .with_finish(ProgressFinish::AndClear);
        let show = |lines: Vec<String>| match &self.json {
            Some(path) if path == "-" => Ok(()),
            _ => bar.suspend(|| print(lines)),
        };
        let mut scores = Vec::new();
        for scenario in scenarios {
            let score = self.score(scenario, contenders, machine, &bar)?;
            if scores.is_empty() {
                let heading =
                    table::heading(contenders[0].name(), contenders.get(1).map(Contender::name));
                show(vec![self.caption(machine), String::new(), heading])?;
            }
            show(table::lines(&score))?;
            scores.push(score);
        }
        show(table::footer(&scores))?;
        Ok(scores)
    }

    /// The contenders take turns, so that a machine whose speed drifts treats them alike.
    fn score(
        &self,
        scenario: &Scenario,
        contenders: &[Contender],
        machine: &Machine,
        bar: &ProgressBar,
    ) -> Result<Score> {
        let entry = |contender: &Contender| Entry {
            server: contender.name(),
            setting: contender.setting(),
            trials: Vec::new(),
        };
        let mut entries: Vec<Entry> = contenders.iter().map(entry).collect();
        for _ in 0..self.rounds() {
            for (index, contender) in contenders.iter().enumerate() {
                let what = format!("{} on {}", scenario.name, contender.name());
                let measure = |setup: &Setup| {
                    let workload = Workload { duration: self.duration, ..setup.workload.clone() };
                    let profiler = self.profile.as_deref().filter(|_| index == 0);
                    let progress = |phase: Phase| bar.set_message(format!("{what}: {phase}"));
                    contender
                        .measure(setup, &workload, machine, profiler, progress)
                        .context(what.clone())
                };
                let baseline = scenario.baseline.as_ref().map(measure).transpose()?;
                entries[index].trials.push(Trial { outcome: measure(&scenario.setup)?, baseline });
                bar.inc(1);
            }
        }
        Ok(Score::new(scenario, entries))
    }
}

/// The scenarios that any of the filters match. Each filter must match one.
fn select(scenarios: &[Scenario], filters: &[String]) -> Result<Vec<Scenario>> {
    if let Some(filter) = unmatched(scenarios, filters) {
        bail!("no scenario is called {filter:?}");
    }
    Ok(scenarios
        .iter()
        .filter(|scenario| filters.iter().any(|filter| scenario.matches(filter)))
        .cloned()
        .collect())
}

fn unmatched<'a>(scenarios: &[Scenario], filters: &'a [String]) -> Option<&'a String> {
    filters.iter().find(|filter| !scenarios.iter().any(|scenario| scenario.matches(filter)))
}

fn print(lines: impl IntoIterator<Item = String>) -> Result<()> {
    let mut output = Output::stdout();
    lines.into_iter().try_for_each(|line| output.line(format_args!("{line}")))?;
    output.flush()
}

fn unwritable(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
