//! A value that one thread at a time holds, and that remembers being asked for meanwhile.
//!
//! Unlike with a lock, nobody waits: a request that finds the value held is left for the holder,
//! who cannot let go without seeing it. Every operation is wait-free.
//!
//! # Safety argument
//!
//! Only a [`Claim`] reaches the value. One is made only by the swap that takes the state from
//! `FREE`, and the state returns to `FREE` only by consuming that claim, so there is at most one.
//! That release and the next swap are a `Release`/`Acquire` pair, which orders the holders.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use crate::sync::UnsafeCell;
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const FREE: u8 = 0;
/// Held, with every request so far acknowledged.
const HELD: u8 = 1;
/// Held, with a request that the holder has yet to acknowledge.
const REQUESTED: u8 = 2;

pub(crate) struct Slot<T> {
    state: AtomicU8,
    /// `None` once a claim has been dropped.
    value: UnsafeCell<Option<T>>,
}

// SAFETY: like a mutex, a slot hands its value from thread to thread. A `Claim` shares it only if
// `T` is `Sync`, by its marker.
unsafe impl<T: Send> Sync for Slot<T> {}

impl<T> Slot<T> {
    pub(crate) fn new(value: T) -> Arc<Self> {
        Arc::new(Self { state: AtomicU8::new(FREE), value: UnsafeCell::new(Some(value)) })
    }

    /// Claims the value if it is free, and otherwise leaves a request for its holder, who will
    /// see what this thread wrote before.
    pub(crate) fn request(self: &Arc<Self>) -> Option<Claim<T>> {
        (self.state.swap(REQUESTED, AcqRel) == FREE)
            .then(|| Claim { slot: Some(Arc::clone(self)), owns: std::marker::PhantomData })
    }
}

/// Sole access to a slot's value. Dropping it drops the value, and the slot stays taken for good.
pub(crate) struct Claim<T> {
    /// `None` only while being released.
    slot: Option<Arc<Slot<T>>>,
    owns: std::marker::PhantomData<T>,
}

impl<T> Claim<T> {
    pub(crate) fn slot(&self) -> &Arc<Slot<T>> {
        self.slot.as_ref().expect("a claim has its slot until it is released")
    }

    /// Takes note of the requests so far. Call it before looking for what they were about.
    pub(crate) fn acknowledge(&mut self) {
        // A swap, not a store: it must read the latest request to be ordered after it.
        self.slot().state.swap(HELD, Acquire);
    }

    /// Frees the value, or gives the claim back if a request has not been acknowledged.
    pub(crate) fn release(mut self) -> Option<Self> {
        if self.slot().state.compare_exchange(HELD, FREE, Release, Relaxed).is_err() {
            return Some(self);
        }
        self.slot = None;
        None
    }
}

impl<T> Deref for Claim<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this is the only claim, and the borrow of it covers the reference.
        let value = self.slot().value.with(|value| unsafe { &*value });
        value.as_ref().expect("the value is dropped only with the last claim")
    }
}

impl<T> DerefMut for Claim<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and this borrow is exclusive.
        let value = self.slot().value.with_mut(|value| unsafe { &mut *value });
        value.as_mut().expect("the value is dropped only with the last claim")
    }
}

impl<T> Drop for Claim<T> {
    fn drop(&mut self) {
        if let Some(slot) = &self.slot {
            // SAFETY: the claim was not released, so it is still the only one.
            drop(slot.value.with_mut(|value| unsafe { (*value).take() }));
        }
    }
}
