//! A cell that readers use without locking or writing to it: read-copy-update on crossbeam-epoch.
//!
//! Reading and replacing are both wait-free.
//!
//! # Safety argument
//!
//! A value is freed in two ways. [`Rcu::store`] unlinks it and leaves it to the collector, which
//! waits for every [`Pin`] that could have seen it; a reference cannot outlive its `Pin`. Dropping
//! the cell frees it at once; a reference cannot outlive the cell either.
#![allow(unsafe_code)]

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crossbeam_epoch::{self as epoch, Atomic, Owned, Shared};

use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Keeps alive whatever this thread reads from an [`Rcu`]. A long pin delays all freeing.
pub struct Pin(epoch::Guard);

/// Pins this thread.
pub fn pin() -> Pin {
    Pin(epoch::pin())
}

/// Waits until every [`Pin`] that exists now has been dropped.
///
/// # Panics
///
/// This thread holds one, and would wait for ever.
pub fn synchronize() {
    assert!(!epoch::is_pinned(), "a pinned thread would wait for itself");
    let (sender, dropped) = mpsc::channel::<()>();
    pin().0.defer(move || drop(sender));
    while dropped.recv_timeout(Duration::from_micros(100)) == Err(RecvTimeoutError::Timeout) {
        pin().collect();
    }
}

impl Pin {
    /// Frees some of the values that nobody can see any more. Call it now and then when storing
    /// many values under one pin, or they are replaced faster than they are freed.
    pub fn collect(&self) {
        self.0.flush();
    }
}

/// An optional value that is replaced whole.
pub struct Rcu<T>(Atomic<T>);

impl<T: Send + Sync + 'static> Rcu<T> {
    /// A cell that holds `value`.
    pub fn new(value: Option<T>) -> Self {
        Self(value.map_or_else(Atomic::null, Atomic::new))
    }

    /// The current value.
    #[inline]
    pub fn load<'a>(&'a self, pin: &'a Pin) -> Option<&'a T> {
        // SAFETY: see the module's argument. `Acquire` pairs with the swap in `store`.
        unsafe { self.0.load(Acquire, &pin.0).as_ref() }
    }

    /// Replaces the value. Writers that derive it from the old one must take turns.
    pub fn store(&self, value: Option<T>, pin: &Pin) {
        let new = value.map_or_else(Shared::null, |value| Owned::new(value).into_shared(&pin.0));
        let old = self.0.swap(new, AcqRel, &pin.0);
        if !old.is_null() {
            // SAFETY: the swap unlinked it for this thread alone, and any thread may drop a `T`.
            unsafe { pin.0.defer_destroy(old) };
        }
    }
}

impl<T: Send + Sync + 'static> Default for Rcu<T> {
    fn default() -> Self {
        Self::new(None)
    }
}

impl<T> Drop for Rcu<T> {
    fn drop(&mut self) {
        // SAFETY: `&mut self` shows that no reference from `load` is left.
        drop(unsafe { self.0.load(Relaxed, epoch::unprotected()).try_into_owned() });
    }
}

#[cfg(all(test, not(crossbeam_loom)))]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn synchronize_outlasts_an_earlier_pin() {
        let earlier = pin();
        let waiter = thread::spawn(synchronize);
        thread::sleep(Duration::from_millis(50));
        assert!(!waiter.is_finished());
        drop(earlier);
        waiter.join().unwrap();
    }
}
