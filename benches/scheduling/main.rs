//! The queue, the scheduler and the whole broker, from one thread to every core found.
//!
//! ```text
//! cargo bench --bench scheduling              # criterion, then the summary
//! cargo bench --bench scheduling -- summary   # only the summary
//! cargo bench --bench scheduling -- Broker    # only criterion, for the names that match
//! ```
//!
//! The summary is a table and a chart. The chart goes to the path in `TEMPO_SCALING_CHART`, or
//! else to `target/tmp/scaling.svg`.

mod broker;
mod case;
mod chart;
mod queues;
mod summary;
mod table;
mod threads;
mod work;
mod workers;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use criterion::Criterion;

use crate::case::Case;

/// The broker's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .nresamples(10_000)
        .configure_from_args();
    let cases: Vec<_> = queues::cases().chain([workers::case()]).chain(broker::cases()).collect();
    cases.iter().for_each(|case| case.bench(&mut criterion));
    workers::overhead(&mut criterion);
    criterion.final_summary();

    // Cargo adds `--bench`. To criterion, `summary` is a filter that matches nothing.
    if env::args().skip(1).filter(|argument| argument != "summary").eq(["--bench"]) {
        summarise(&cases)?;
    }
    Ok(())
}

fn summarise(cases: &[Case]) -> Result<()> {
    let (summaries, caption) = (summary::measure(cases), summary::caption());
    table::print(&summaries);
    println!("\n{}", caption.join("\n"));

    let default = || Path::new(env!("CARGO_TARGET_TMPDIR")).join("scaling.svg");
    let path = env::var_os("TEMPO_SCALING_CHART").map_or_else(default, PathBuf::from);
    fs::write(&path, chart::draw(&summaries, &caption)?)
        .with_context(|| format!("cannot write the chart to {}", path.display()))?;
    println!("The chart is in {}", path.display());
    Ok(())
}
