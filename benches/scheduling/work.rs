//! A stand-in for what a worker does between visits to the queue.

use std::hint::black_box;
use std::time::Instant;

use tempo_core::time::{Nanos, nanos};

/// A fixed computation: a chain of multiplications, which touches no memory.
#[derive(Clone, Copy)]
pub struct Work {
    rounds: u64,
}

impl Work {
    /// Work that takes about `time` on this machine.
    pub fn lasting(time: Nanos) -> Self {
        let trial = Self { rounds: 10_000_000 };
        let began = Instant::now();
        trial.run();
        Self { rounds: trial.rounds * time / nanos(began.elapsed()) }
    }

    pub fn run(self) {
        let step = |state: u64, _| (state ^ state >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        black_box((0..self.rounds).fold(black_box(1), step));
    }
}
