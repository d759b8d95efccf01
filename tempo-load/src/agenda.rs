//! Tasks in the order in which they are due.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::schedule::Nanos;

/// Tasks that are due at the same time leave in the order in which they came.
pub struct Agenda<T> {
    tasks: BinaryHeap<Reverse<(Nanos, u64, T)>>,
    arrivals: u64,
}

impl<T: Ord> Agenda<T> {
    pub fn new() -> Self {
        Self { tasks: BinaryHeap::new(), arrivals: 0 }
    }

    pub fn push(&mut self, due: Nanos, task: T) {
        self.arrivals += 1;
        self.tasks.push(Reverse((due, self.arrivals, task)));
    }

    pub fn next_due(&self) -> Option<Nanos> {
        self.tasks.peek().map(|Reverse((due, ..))| *due)
    }

    pub fn pop_due(&mut self, now: Nanos) -> Option<T> {
        self.next_due().filter(|&due| due <= now)?;
        self.tasks.pop().map(|Reverse((.., task))| task)
    }
}
