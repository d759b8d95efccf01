//! A gate that closes to newcomers, and tells when the last thread inside has left.

use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const CLOSED: usize = 1;
/// The bits above `CLOSED` count the threads inside.
const ONE_INSIDE: usize = 2;

#[derive(Default)]
pub(crate) struct Gate(AtomicUsize);

/// Counts as a thread inside until it is dropped.
pub(crate) struct Pass<'g>(&'g Gate);

impl Gate {
    pub(crate) fn enter(&self) -> Option<Pass<'_>> {
        let admit = |state: usize| (state & CLOSED == 0).then_some(state + ONE_INSIDE);
        self.0.fetch_update(Relaxed, Relaxed, admit).ok().map(|_| Pass(self))
    }

    pub(crate) fn close(&self) {
        self.0.fetch_or(CLOSED, Release);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.load(Acquire) & CLOSED != 0
    }

    /// Whether it is closed with nobody inside. If so, all that was done inside is visible.
    pub(crate) fn is_deserted(&self) -> bool {
        self.0.load(Acquire) == CLOSED
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(ONE_INSIDE, Release);
    }
}
