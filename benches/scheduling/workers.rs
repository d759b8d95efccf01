//! The whole scheduler, with topics that always have work.

use std::num::NonZeroUsize;

use criterion::{BenchmarkId, Criterion};
use tempo_core::time::{self, Nanos};
use tempo_core::{Next, Scheduler, Settings, Share};

use crate::case::{Case, Contender};
use crate::threads;
use crate::work::Work;

const TURN: Nanos = 50_000;

/// Turns a second, when each is a fixed computation of about 50 µs.
pub fn case() -> Case {
    let work = Work::lasting(TURN);
    let round = move |workers| {
        let scheduler = flooded(10, workers);
        threads::rate(workers, || {
            taking_turns(&scheduler, time::now(), move |_| {
                work.run();
                time::now()
            })
        })
    };
    Case {
        part: "Scheduler",
        workload: format!("10 busy topics, turns of {} µs", TURN / 1_000),
        steps: "turns",
        threads: threads::up_to_every_core().collect(),
        contenders: vec![Contender::new("Tempo", round)],
        round_time: threads::ROUND,
    }
}

/// What choosing and charging a turn costs. The turns are empty, but are charged 50 µs each, so
/// that topics run into debt as they would.
pub fn overhead(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("turn overhead");
    for topics in [10, 10_000] {
        let scheduler = flooded(topics, 1);
        let mut take_turn = taking_turns(&scheduler, 0, |now| now + TURN);
        group.bench_function(BenchmarkId::new("topics", topics), |bencher| {
            bencher.iter(|| while !take_turn() {});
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

/// A new worker's step, which tries to take a turn. `work` is told when the turn began, and says
/// when it ended.
fn taking_turns(
    scheduler: &Scheduler<()>,
    mut now: Nanos,
    work: impl Fn(Nanos) -> Nanos,
) -> impl FnMut() -> bool {
    let worker = scheduler.worker();
    move || {
        let Some(turn) = worker.next_turn(now) else { return false };
        now = work(now);
        turn.finish(Next::Again, now);
        true
    }
}
