//! `tempo calibrate`: measures this machine, so that admission can tell what will fit.

pub mod plots;
mod ports;
mod reading;
mod rig;
mod study;
mod survey;
mod traffic;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use tempo_admission::{Calibration, Capacity, Method, Sample, Transport};
use tempo_broker::Config;

use self::rig::Rig;
use self::study::Study;
use self::survey::Survey;
use crate::cli::arguments;
use crate::cli::output::{Output, note};
use crate::cli::state::StateDir;

/// Measure this machine, so that topics can be admitted by rate
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Calibrate {
    /// The longest to measure for
    #[arg(long, value_name = "TIME", default_value = "120s", value_parser = arguments::timeout)]
    duration: Duration,

    /// The worker threads that the broker will have [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    #[command(flatten)]
    state: StateDir,

    /// Replace the earlier measurements, instead of adding to them
    #[arg(long)]
    fresh: bool,

    /// Stop after this many configurations of plain TCP, and not when the error stops improving
    #[arg(long, value_name = "N")]
    samples: Option<NonZeroUsize>,

    /// Measure the same configurations as any other run with this seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Where to write the plots [default: calibration.svg in the state folder]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

const EXAMPLES: &str = "\
It starts its own broker on loopback. Run it while the machine is otherwise idle.
Ctrl-C keeps what has been measured.

Examples:
  tempo calibrate
  tempo calibrate --workers 6 --duration 5m";

impl Calibrate {
    pub fn run(self) -> Result<()> {
        let config = Config { workers: self.workers, ..Config::default() };
        config.validate()?;
        let (workers, folder) = (config.worker_count(), self.state.path()?);
        let (machine, path) =
            (tempo_broker::this_machine(workers), folder.join(Calibration::FILE_NAME));
        // Now, so that a file or a folder which cannot be used wastes no measurements.
        let earlier = Calibration::load(&path, &machine)?.filter(|_| !self.fresh);
        check_writable(&folder).with_context(|| format!("cannot write to {}", folder.display()))?;
        let mut calibration = earlier.unwrap_or(Calibration { machine, samples: Vec::new() });

        let rig = Rig::new(workers)?;
        note(format_args!("Calibrating {}; {rig}.", calibration.machine));
        if !calibration.samples.is_empty() {
            note(format_args!("Adding to {} earlier measurements.", calibration.samples.len()));
        }
        let survey = Survey {
            duration: self.duration,
            samples: self.samples,
            seed: self.seed.unwrap_or_else(|| fastrand::u64(..)),
        };
        let ending = survey.run(&rig, &mut calibration.samples);

        let capacity = Capacity::fit(&calibration.samples);
        // Too few to use are still worth adding to, but not worth an earlier calibration.
        if capacity.is_ok() || !(self.fresh || calibration.samples.is_empty()) {
            calibration.save(&path)?;
        }
        note(format_args!("{}", ending?));
        let capacity = capacity?;

        let plain = Sample::over(Transport::PLAIN, &calibration.samples);
        let study = Study::of(&plain);
        print_summary(&study, &capacity, &calibration, &path)?;
        let report = self.report.unwrap_or_else(|| path.with_extension("svg"));
        let caption = format!("{}, {} configurations", calibration.machine, plain.len());
        fs::write(&report, plots::draw(&study, &caption)?)
            .with_context(|| format!("cannot write {}", report.display()))?;
        note(format_args!("The plots are in {}", report.display()));
        Ok(())
    }
}

fn check_writable(folder: &Path) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder).map(drop)
}

fn print_summary(
    study: &Study,
    capacity: &Capacity,
    calibration: &Calibration,
    path: &Path,
) -> Result<()> {
    let mut output = Output::stdout();
    output
        .line(format_args!("{:<16}{:>14}{:>18}", "Estimator", "Median error", "90th percentile"))?;
    for (method, accuracy) in &study.methods {
        let percent = |fraction| accuracy.error(fraction).unwrap_or(f64::NAN) * 100.0;
        let mark = if *method == Method::DEFAULT { "  (used)" } else { "" };
        output.line(format_args!(
            "{method:<16}{:>13.1}%{:>17.1}%{mark}",
            percent(0.5),
            percent(0.9)
        ))?;
    }
    let margin = |transport| (capacity.margin(transport) - 1.0) * 100.0;
    let (plain, count) = (margin(Transport::PLAIN), calibration.samples.len());
    output.line(format_args!("Rates will be admitted with a margin of {plain:.0}%."))?;
    for transport in Transport::LAYERED {
        let terms = match capacity.covers(transport) {
            true => format!("with a margin of {:.0}%", margin(transport)),
            false => "not yet; calibrate for longer".to_owned(),
        };
        output.line(format_args!("  Over {transport}: {terms}."))?;
    }
    output.line(format_args!("Saved {count} measurements in {}", path.display()))?;
    output.flush()
}
