//! This machine, and where its calibration is.

use std::num::NonZeroUsize;

use sysinfo::{CpuRefreshKind, RefreshKind, System};
use tempo_admission::Machine;

/// This machine with so many `workers`, as a calibration describes it.
pub fn this_machine(workers: NonZeroUsize) -> Machine {
    let cpus = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(cpus).ok();
    let brand = system.as_ref().and_then(|system| Some(system.cpus().first()?.brand().trim()));
    let brand = brand.filter(|brand| !brand.is_empty()).unwrap_or(std::env::consts::ARCH);
    Machine { cpu_model: brand.to_owned(), workers: workers.get() }
}
