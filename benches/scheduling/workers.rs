//! The whole scheduler, with topics that always have work.

use std::num::NonZeroUsize;
use std::time::Instant;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use tempo_core::time::{self, Nanos};
use tempo_core::{Next, Scheduler, Settings, Share};

use crate::{Work, thread_counts, time_on_threads};

const TURN: Nanos = 50_000;

/// Turns a second, when each is a fixed computation of about 50 µs.
pub fn work_rate(criterion: &mut Criterion) {
    let work = Work::lasting(TURN);
    let mut group = criterion.benchmark_group("work rate");
    group.throughput(Throughput::Elements(1)).sampling_mode(SamplingMode::Flat);
    for workers in thread_counts() {
        let scheduler = flooded(10, workers);
        group.bench_function(BenchmarkId::new("workers", workers), |bencher| {
            bencher.iter_custom(|turns| {
                time_on_threads(workers, turns, |turns| {
                    take_turns(&scheduler, turns, time::now(), |_| {
                        work.run();
                        time::now()
                    });
                })
            });
        });
    }
}

/// What choosing and charging a turn costs. The turns are empty, but are charged 50 µs each, so
/// that topics run into debt as they would.
pub fn overhead(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("turn overhead");
    for topics in [10, 10_000] {
        let scheduler = flooded(topics, 1);
        group.bench_function(BenchmarkId::new("topics", topics), |bencher| {
            bencher.iter_custom(|turns| {
                let began = Instant::now();
                take_turns(&scheduler, turns, 0, |now| now + TURN);
                began.elapsed()
            });
        });
    }
}

/// Equal topics, each with a task for every worker.
fn flooded(topics: usize, workers: usize) -> Scheduler<()> {
    let workers = NonZeroUsize::new(workers).expect("there is a worker");
    let scheduler = Scheduler::new(Settings { workers, ..Settings::default() });
    let share = Share::percent(100.0 / topics as f64).expect("the share is in range");
    for _ in 0..topics {
        let topic = scheduler.add_topic(share).expect("the shares fit");
        (0..workers.get()).for_each(|_| scheduler.wake(&topic.task(()), 0));
    }
    scheduler
}

/// `work` is told when its turn began, and says when it ended.
fn take_turns(
    scheduler: &Scheduler<()>,
    mut turns: u64,
    mut now: Nanos,
    work: impl Fn(Nanos) -> Nanos,
) {
    let worker = scheduler.worker();
    while turns > 0 {
        if let Some(turn) = worker.next_turn(now) {
            now = work(now);
            turn.finish(Next::Again, now);
            turns -= 1;
        }
    }
}
