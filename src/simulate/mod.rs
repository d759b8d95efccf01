//! `tempo simulate`.

mod chart;
mod offer;
mod table;
mod trace;

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;
use tempo_fleet::scaling::profuse::{Histogram, Profuse, Rules, Settings};
use tempo_fleet::scaling::{Metric, Policy, Predictive, Static, Threshold, Utilisation};
use tempo_fleet::simulator::{self, Report, Scenario, Workload};

use crate::cli::output::Output;
use offer::Offer;

/// A month of rows a second apart, with timestamps, fits.
const MAX_TRACE_BYTES: u64 = 128 << 20;
/// Some hundreds of rules. Each is weighed at every decision.
const MAX_RULES_BYTES: u64 = 64 << 10;

/// Try scaling policies on a simulated fleet
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Simulate {
    /// The policy, or several with commas between them
    #[arg(long, value_name = "NAME", default_value = "predictive")]
    #[arg(value_delimiter = ',', ignore_case = true)]
    policy: Vec<PolicyName>,

    /// peaks, bursts, growing, falling, or a CSV file of time and rate
    #[arg(long, value_name = "NAME|FILE", default_value = "peaks")]
    workload: PathBuf,

    /// Decides the arrivals, bursts and boot times
    #[arg(long, value_name = "N", default_value = "1")]
    seed: u64,

    /// Print one line of JSON for each policy
    #[arg(long)]
    json: bool,

    /// Draw load, capacity and misses in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,

    /// Rules for profuse, in place of the built-in ones
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,

    /// Print profuse's built-in rules, to start a file from
    #[arg(long, exclusive = true)]
    print_rules: bool,

    /// Switch off profuse's burst hooks
    #[arg(long)]
    no_hooks: bool,

    #[command(flatten)]
    offer: Offer,
}

const EXAMPLES: &str = "\
Every figure comes from a model. No broker is started.

Examples:
  tempo simulate --policy predictive,profuse --workload bursts --chart bursts.svg
  tempo simulate --workload monday.csv --capacity 500000 --boot-delay 45s --price 0.17";

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum PolicyName {
    /// Forecast to the end of the boot delay
    Predictive,
    /// Fuzzy rules
    Profuse,
    /// Hold a target utilisation
    #[value(alias = "utilization")]
    Utilisation,
    /// Upper and lower limits on CPU
    Threshold,
    /// Enough for the peak, all the time
    Static,
}

impl fmt::Display for PolicyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Serialize)]
struct Outcome<'a> {
    policy: PolicyName,
    workload: &'a str,
    seed: u64,
    #[serde(flatten)]
    report: Report,
}

impl Simulate {
    /// Runs each policy on the same arrivals, and prints what came of it.
    pub fn run(self) -> Result<()> {
        let mut output = Output::stdout();
        if self.print_rules {
            Rules::BUILT_IN.lines().try_for_each(|line| output.line(format_args!("{line}")))?;
            return output.flush();
        }
        let name = self.workload.to_string_lossy();
        let outcomes = self.simulate(&name)?;
        let caption = format!("Simulated: {name}, seed {}", self.seed);
        if let Some(path) = &self.chart {
            // XML has no way to write most control characters.
            let svg = chart::draw(&outcomes, &caption.replace(char::is_control, " "))?;
            fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))?;
        }
        if self.json {
            outcomes.iter().try_for_each(|outcome| output.json(outcome))?;
        } else {
            let mut lines = [caption].into_iter().chain(table::lines(&outcomes));
            lines.try_for_each(|line| output.line(format_args!("{line}")))?;
        }
        output.flush()
    }

    fn simulate<'a>(&self, name: &'a str) -> Result<Vec<Outcome<'a>>> {
        let rules = self.rules()?;
        let (workload, history) = self.workload(name)?;
        let scenario = Scenario { seed: self.seed, ..Scenario::new(workload, self.offer.terms()?) };
        let settings = Settings { hooks: !self.no_hooks, ..Settings::default() };
        let outcome = |&policy: &PolicyName| {
            let mut decider: Box<dyn Policy> = match policy {
                PolicyName::Predictive => Box::new(Predictive::default()),
                PolicyName::Profuse => {
                    Box::new(Profuse::new(rules.clone(), history.clone(), settings))
                }
                PolicyName::Utilisation => Box::new(Utilisation::default()),
                PolicyName::Threshold => Box::new(Threshold::new(Metric::Cpu)),
                PolicyName::Static => {
                    Box::new(Static::for_peak(scenario.workload.peak_rate(), &scenario.terms))
                }
            };
            let report = simulator::simulate(&scenario, &mut *decider)?;
            Ok(Outcome { policy, workload: name, seed: self.seed, report })
        };
        self.policy.iter().map(outcome).collect()
    }

    fn rules(&self) -> Result<Rules> {
        ensure!(
            self.policy.contains(&PolicyName::Profuse) || (self.rules.is_none() && !self.no_hooks),
            "--rules and --no-hooks need --policy profuse"
        );
        let Some(path) = &self.rules else { return Ok(Rules::default()) };
        read_text(path, MAX_RULES_BYTES)?.parse().with_context(|| path.display().to_string())
    }

    /// The workload, and what is known of the days before it.
    fn workload(&self, name: &str) -> Result<(Workload, Histogram)> {
        if let Some(workload) = Workload::built_in(name, self.offer.broker_rate()) {
            let yesterday = Histogram::of_day(|at| workload.rate_at(at));
            return Ok((workload, yesterday));
        }
        let names = Workload::BUILT_IN.join(", ");
        ensure!(
            self.workload.exists(),
            "{name} is neither a file nor a built-in workload ({names})"
        );
        let text = read_text(&self.workload, MAX_TRACE_BYTES)?;
        let workload = trace::parse(&text).with_context(|| name.to_owned())?;
        ensure!(
            self.offer.capacity.is_some(),
            "a CSV file needs --capacity: the messages a second that one broker serves"
        );
        Ok((workload, Histogram::default()))
    }
}

/// A file in UTF-8, or in UTF-16 with its mark, with every line ending in `\n`.
fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= max_bytes, "{} is over {} KiB", path.display(), max_bytes >> 10);
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}
