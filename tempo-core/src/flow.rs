//! Bounded queues of events.

use crate::fifo::Fifo;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::Relaxed;

/// A bounded lock-free FIFO for any number of producers and consumers.
///
/// Each event has a weight, such as 1 or its size in bytes, and the bound is on their sum. Nothing
/// is allocated ahead, so an empty flow is small whatever its capacity.
pub struct Flow<E> {
    events: Fifo<(E, usize)>,
    /// Raised before a push and lowered after a pop, so it never understates the queue.
    weight: AtomicUsize,
    capacity: usize,
}

impl<E> Flow<E> {
    /// An empty flow for events that weigh `capacity` in all.
    pub fn new(capacity: usize) -> Self {
        Self { events: Fifo::new(), weight: AtomicUsize::new(0), capacity }
    }

    /// Adds `event`, or gives it back if it does not fit. An empty flow takes any one event, so
    /// that none is too heavy ever to pass.
    pub fn push(&self, event: E, weight: usize) -> Result<(), E> {
        let add = |held: usize| {
            held.checked_add(weight).filter(|&total| held == 0 || total <= self.capacity)
        };
        if self.weight.fetch_update(Relaxed, Relaxed, add).is_err() {
            return Err(event);
        }
        self.events.push((event, weight));
        Ok(())
    }

    /// Takes the oldest event.
    pub fn pop(&self) -> Option<E> {
        let (event, weight) = self.events.pop()?;
        self.weight.fetch_sub(weight, Relaxed);
        Some(event)
    }

    /// What the queued events weigh.
    pub fn weight(&self) -> usize {
        self.weight.load(Relaxed)
    }
}
