//! Model checks of the shipped code, under the interleavings and reorderings that loom explores.
//!
//! ```text
//! RUSTFLAGS="--cfg crossbeam_loom" cargo test -p tempo-core --test loom --target-dir target/loom
//! ```
#![cfg(crossbeam_loom)]

mod queues;
mod rcu;
mod tasks;
mod wake_up;

use std::sync::Arc;

use loom::cell::UnsafeCell;

/// Runs `model` under every schedule with at most `preemptions` forced switches. Pinning an epoch
/// is dozens of steps, so an unbounded search would not end.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 100_000;
    builder.check(model);
}

/// Plain memory: loom fails the model if two uses of it are not ordered.
#[derive(Clone)]
struct Plain(Arc<UnsafeCell<u32>>);

// SAFETY: loom runs one thread at a time, and reports a race before it happens.
#[allow(unsafe_code)]
unsafe impl Send for Plain {}
// SAFETY: as above.
#[allow(unsafe_code)]
unsafe impl Sync for Plain {}

#[allow(unsafe_code)]
impl Plain {
    fn new(value: u32) -> Self {
        Self(Arc::new(UnsafeCell::new(value)))
    }

    fn get(&self) -> u32 {
        // SAFETY: as above.
        self.0.with(|value| unsafe { *value })
    }

    fn set(&self, new: u32) {
        // SAFETY: as above.
        self.0.with_mut(|value| unsafe { *value = new });
    }
}

/// Starts `work` on another thread, with its own handle on `shared`.
fn spawn<S: Clone + 'static, R: 'static>(
    shared: &S,
    work: impl FnOnce(S) -> R + 'static,
) -> loom::thread::JoinHandle<R> {
    let shared = shared.clone();
    loom::thread::spawn(move || work(shared))
}
