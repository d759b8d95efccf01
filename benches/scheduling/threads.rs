//! Running a step on several threads at once.

use std::num::NonZeroUsize;
use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use tempo_load::system;

/// Several of the kernel's time slices, so that threads which share a core are preempted.
pub const ROUND: Duration = Duration::from_millis(30);

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// The powers of two below the number of cores, and that number.
pub fn up_to_every_core() -> impl Iterator<Item = usize> {
    let cores = cores();
    (0..).map(|power| 1 << power).take_while(move |&count| count < cores).chain([cores])
}

/// Steps a second over one [`ROUND`]. Each thread calls `prepare` for a step of its own, and
/// repeats that. A step says whether it found anything to do.
pub fn rate<Step: FnMut() -> bool>(threads: usize, prepare: impl Fn() -> Step + Sync) -> f64 {
    let (start, stop) = (Barrier::new(threads + 1), AtomicBool::new(false));
    let allowed = system::cores().expect("the cores are known");
    let repeat = |core| {
        // A round can be over before the kernel has spread new threads out.
        system::pin(&[core]).expect("the core is allowed");
        let (mut step, mut done) = (prepare(), 0);
        start.wait();
        let began = Instant::now();
        while !stop.load(Relaxed) {
            done += u64::from(step());
        }
        (done, began, Instant::now())
    };
    let (done, first, last) = thread::scope(|scope| {
        let places = allowed.iter().cycle().take(threads);
        let all: Vec<_> = places.map(|&core| scope.spawn(move || repeat(core))).collect();
        start.wait();
        thread::sleep(ROUND);
        stop.store(true, Relaxed);
        all.into_iter()
            .map(|thread| thread.join().expect("the benchmark failed"))
            .reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2)))
            .expect("there is a thread")
    });
    done as f64 / (last - first).as_secs_f64()
}
