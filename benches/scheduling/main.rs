//! The scheduler and its queue, from one thread to every core found.
//!
//! ```text
//! cargo bench --bench scheduling
//! ```

mod queues;
mod workers;

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use criterion::Criterion;
use tempo_core::time::{Nanos, nanos};

/// The broker's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .nresamples(10_000)
        .configure_from_args();
    queues::hold(&mut criterion);
    workers::work_rate(&mut criterion);
    workers::overhead(&mut criterion);
    criterion.final_summary();
}

/// The powers of two below the number of cores, and that number.
fn thread_counts() -> impl Iterator<Item = usize> {
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    (0..).map(|power| 1 << power).take_while(move |&count| count < cores).chain([cores])
}

/// Divides `steps` among `threads`, and times them from the first start to the last end.
fn time_on_threads(threads: usize, steps: u64, run: impl Fn(u64) + Sync) -> Duration {
    let start = Barrier::new(threads);
    let timed = |thread: usize| {
        start.wait();
        let began = Instant::now();
        run((steps + thread as u64) / threads as u64);
        (began, Instant::now())
    };
    let (first, last) = thread::scope(|scope| {
        let all: Vec<_> = (0..threads).map(|thread| scope.spawn(move || timed(thread))).collect();
        let spans = all.into_iter().map(|thread| thread.join().expect("the benchmark failed"));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).expect("there is a thread")
    });
    last - first
}

/// A fixed computation: a chain of multiplications, which touches no memory.
#[derive(Clone, Copy)]
struct Work {
    rounds: u64,
}

impl Work {
    /// Work that takes about `time` on this machine.
    fn lasting(time: Nanos) -> Self {
        let trial = Self { rounds: 10_000_000 };
        let began = Instant::now();
        trial.run();
        Self { rounds: trial.rounds * time / nanos(began.elapsed()) }
    }

    fn run(self) {
        let step = |state: u64, _| (state ^ state >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        black_box((0..self.rounds).fold(black_box(1), step));
    }
}
