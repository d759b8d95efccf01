//! The quantized queue against a sequential priority queue behind a lock.
//!
//! Both run the hold model: take the first element, and put it back a random distance later.
//!
//! With no work in between, a lock lets one thread run on in its own cache while the others sleep,
//! which a scheduler's workers never can. So each case is also run with a little work.
//!
//! The last count of threads is twice the cores: when workers share their cores with other work,
//! one can be preempted while it holds the lock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use parking_lot::Mutex;
use tempo_core::QuantizedQueue;

use crate::case::{Case, Contender};
use crate::threads;
use crate::work::Work;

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

pub fn cases() -> impl Iterator<Item = Case> {
    [0, 200].into_iter().flat_map(|work_ns| {
        let work = Work::lasting(work_ns);
        SIZES.map(|elements| Case {
            part: "Queue",
            workload: format!("{elements} elements, {work_ns} ns of work"),
            steps: "get and put pairs",
            threads: threads::up_to_every_core().chain([2 * threads::cores()]).collect(),
            contenders: vec![
                holding::<QuantizedQueue<usize>>("quantized", elements, work),
                holding::<LockedHeap>("locked", elements, work),
            ],
            round_time: threads::ROUND,
        })
    })
}

fn holding<Q: PriorityQueue>(name: &'static str, elements: usize, work: Work) -> Contender {
    Contender::new(name, move |threads| {
        let queue = &Q::empty();
        (0..elements).for_each(|element| queue.put(element % LONGEST_STEP, element));
        threads::rate(threads, || {
            let (mut rng, mut latest) = (fastrand::Rng::new(), 0);
            move || {
                let Some((priority, element)) = queue.get(latest) else { return false };
                work.run();
                queue.put(priority + rng.usize(1..=LONGEST_STEP), element);
                latest = priority;
                true
            }
        })
    })
}
