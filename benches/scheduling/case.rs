//! What is measured, in a form that criterion and the summary can both run.

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};

/// The fewest that criterion allows.
const SAMPLES: u32 = 10;
/// Criterion is told the time of this many steps, because it counts in whole nanoseconds.
const STEPS: u64 = 1_000;

/// One workload, at several numbers of threads.
pub struct Case {
    /// What is under test.
    pub part: &'static str,
    pub workload: String,
    /// What its steps are called.
    pub steps: &'static str,
    /// In rising order, from one.
    pub threads: Vec<usize>,
    /// Tempo's, and then the baseline if there is one.
    pub contenders: Vec<Contender>,
    /// About how long a round takes, with setting up.
    pub round_time: Duration,
}

/// One way of doing a case's work.
pub struct Contender {
    pub name: &'static str,
    /// Runs one short round on so many threads, and returns the steps a second.
    pub round: Box<dyn Fn(usize) -> f64>,
}

impl Contender {
    pub fn new(name: &'static str, round: impl Fn(usize) -> f64 + 'static) -> Self {
        Self { name, round: Box::new(round) }
    }
}

impl Case {
    /// Hands the case to criterion, for which an iteration is a round.
    pub fn bench(&self, criterion: &mut Criterion) {
        let mut group = criterion.benchmark_group(format!("{}/{}", self.part, self.workload));
        group
            .throughput(Throughput::Elements(STEPS))
            .sampling_mode(SamplingMode::Flat)
            .sample_size(SAMPLES as usize)
            .warm_up_time(self.round_time / 2)
            // Criterion rounds this up to two rounds a sample. It warns of fewer.
            .measurement_time(self.round_time * SAMPLES * 3 / 2);
        for &threads in &self.threads {
            for Contender { name, round } in &self.contenders {
                let time = |_| Duration::from_secs_f64(STEPS as f64 / round(threads));
                group.bench_function(BenchmarkId::new(*name, threads), |bencher| {
                    bencher.iter_custom(|rounds| (0..rounds).map(time).sum());
                });
            }
        }
    }
}
