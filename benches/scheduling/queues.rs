//! The quantized queue against a sequential priority queue behind a lock.
//!
//! Both run the hold model: take the first element, and put it back a random distance later.
//!
//! With no work in between, a lock lets one thread run on in its own cache while the others sleep,
//! which a scheduler's workers never can. So each case is also run with a little work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use criterion::{Bencher, BenchmarkId, Criterion, SamplingMode, Throughput};
use parking_lot::Mutex;
use tempo_core::QuantizedQueue;

use crate::{Work, thread_counts, time_on_threads};

/// As many as the scheduler has.
const LEVELS: usize = 512;
const SIZES: [usize; 3] = [10, 1_000, 10_000];
const LONGEST_STEP: usize = 64;

trait PriorityQueue: Sync {
    fn empty() -> Self;
    fn put(&self, priority: usize, element: usize);
    /// `latest` is the priority that this thread got last.
    fn get(&self, latest: usize) -> Option<(usize, usize)>;
}

/// The levels are a ring that turns as priorities grow, as in the scheduler.
impl PriorityQueue for QuantizedQueue<usize> {
    fn empty() -> Self {
        Self::new(LEVELS)
    }

    fn put(&self, priority: usize, element: usize) {
        self.put(priority % LEVELS, element);
    }

    fn get(&self, latest: usize) -> Option<(usize, usize)> {
        self.get_from((latest + LEVELS / 2) % LEVELS)
    }
}

type LockedHeap = Mutex<BinaryHeap<Reverse<(usize, usize)>>>;

impl PriorityQueue for LockedHeap {
    fn empty() -> Self {
        Self::default()
    }

    fn put(&self, priority: usize, element: usize) {
        self.lock().push(Reverse((priority, element)));
    }

    fn get(&self, _: usize) -> Option<(usize, usize)> {
        self.lock().pop().map(|first| first.0)
    }
}

pub fn hold(criterion: &mut Criterion) {
    for (work_ns, elements) in [0, 200].into_iter().flat_map(|ns| SIZES.map(|size| (ns, size))) {
        let work = Work::lasting(work_ns);
        let mut group =
            criterion.benchmark_group(format!("hold/{work_ns} ns work/{elements} elements"));
        group.throughput(Throughput::Elements(1)).sampling_mode(SamplingMode::Flat);
        for threads in thread_counts() {
            group.bench_function(BenchmarkId::new("quantized", threads), |bencher| {
                measure::<QuantizedQueue<usize>>(bencher, elements, threads, work);
            });
            group.bench_function(BenchmarkId::new("locked", threads), |bencher| {
                measure::<LockedHeap>(bencher, elements, threads, work);
            });
        }
    }
}

fn measure<Q: PriorityQueue>(bencher: &mut Bencher, elements: usize, threads: usize, work: Work) {
    bencher.iter_custom(|holds| {
        let queue = Q::empty();
        (0..elements).for_each(|element| queue.put(element % LONGEST_STEP, element));
        time_on_threads(threads, holds, |mut holds_left| {
            let (mut rng, mut latest) = (fastrand::Rng::new(), 0);
            while holds_left > 0 {
                if let Some((priority, element)) = queue.get(latest) {
                    work.run();
                    queue.put(priority + rng.usize(1..=LONGEST_STEP), element);
                    latest = priority;
                    holds_left -= 1;
                }
            }
        })
    });
}
