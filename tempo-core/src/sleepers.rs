//! Idle workers, and the handshake that wakes them.
//!
//! A worker announces itself, then looks for work; a producer publishes work, then looks for a
//! sleeper. Each has a `SeqCst` fence between its two steps, so at least one sees the other, and
//! no wake-up is lost. The lock is taken only when somebody sleeps.

use std::task::Waker;

use crate::sync::Mutex;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicUsize, fence};

#[derive(Default)]
pub(crate) struct Sleepers {
    /// Workers by number, latest last: its cache is the warmest.
    wakers: Mutex<Vec<(usize, Waker)>>,
    /// The length of `wakers`, for reading without the lock.
    count: AtomicUsize,
}

impl Sleepers {
    /// Calls `block` unless there is work. `waker` must end that call, even one not yet begun.
    pub(crate) fn sleep(
        &self,
        worker: usize,
        waker: &Waker,
        has_work: impl FnOnce() -> bool,
        block: impl FnOnce(),
    ) {
        self.update(|wakers| wakers.push((worker, waker.clone())));
        fence(SeqCst);
        if !has_work() {
            block();
        }
        self.update(|wakers| wakers.retain(|(sleeper, _)| *sleeper != worker));
    }

    /// Wakes one worker, if there is work for it.
    pub(crate) fn wake_one(&self, has_work: impl FnOnce() -> bool) {
        fence(SeqCst);
        if self.count.load(Relaxed) > 0
            && has_work()
            && let Some((_, waker)) = self.update(Vec::pop)
        {
            waker.wake();
        }
    }

    /// Wakes every worker. One that announces itself later sees what this thread wrote before.
    pub(crate) fn wake_all(&self) {
        for (_, waker) in self.update(std::mem::take) {
            waker.wake();
        }
    }

    fn update<R>(&self, change: impl FnOnce(&mut Vec<(usize, Waker)>) -> R) -> R {
        let mut wakers = self.wakers.lock();
        let result = change(&mut wakers);
        self.count.store(wakers.len(), Relaxed);
        result
    }
}
