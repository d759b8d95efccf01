//! Calibrates this machine, and then checks that admission tells the truth about it.
//!
//! ```text
//! cargo bench --bench admission                    # everything, in about 20 minutes
//! cargo bench --bench admission -- lone speed      # only these parts
//! ```
//!
//! The broker has one worker on a core of its own. The calibration is kept in `target/tmp`, and
//! used again unless `calibrate` is among the parts.

mod accuracy;
mod bed;
mod lone;
#[path = "../../src/pki.rs"]
mod pki;
#[path = "../../src/calibrate/ports.rs"]
mod ports;
mod promises;
mod speed;
#[path = "../../src/calibrate/traffic.rs"]
mod traffic;
mod transports;

use std::env;

use anyhow::Result;

use crate::bed::Bed;

/// The broker's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Part = fn(&Bed) -> Result<()>;

const PARTS: [(&str, Part); 5] = [
    ("accuracy", accuracy::run),
    ("promises", promises::run),
    ("lone", lone::run),
    ("transports", transports::run),
    ("speed", speed::run),
];

fn main() -> Result<()> {
    let asked: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let is_wanted = |name: &str| asked.is_empty() || asked.iter().any(|part| part == name);
    let bed = Bed::new(is_wanted("calibrate"))?;
    for (name, run) in PARTS.into_iter().filter(|(name, _)| is_wanted(name)) {
        println!("\n== {name}");
        run(&bed)?;
    }
    Ok(())
}
