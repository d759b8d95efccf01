//! `tempo plan`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::output::Output;
use super::settings::{self, Overrides};
use super::topic_table;

/// Say whether a configuration file's topics fit this machine, without starting a broker
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Plan {
    /// A TOML file of topics and limits
    file: PathBuf,

    #[command(flatten)]
    overrides: Overrides,

    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Rates need a calibration, which `tempo calibrate` makes. The exit status is 1 if any topic does not
fit.

Examples:
  tempo plan tempo.toml
  tempo plan tempo.toml --workers 4 --state-dir /var/lib/tempo --json";

impl Plan {
    /// Prints what each topic would get, and fails if a broker would refuse the file.
    pub fn run(self) -> Result<()> {
        let config = self.overrides.apply(settings::read(&self.file)?);
        let plan = tempo_broker::Plan::new(&config)?;
        let mut output = Output::stdout();
        let printed = match self.json {
            true => output.json(&plan),
            false => topic_table::print(&mut output, &plan.topics, plan.unreserved_share),
        };
        let printed = printed.and_then(|()| output.flush());
        // The status must tell of a misfit even if nobody reads the plan to its end.
        plan.misfit().map_or(printed, |misfit| Err(misfit.into()))
    }
}
