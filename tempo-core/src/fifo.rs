//! Michael and Scott's queue ("Simple, Fast, and Practical Non-Blocking and Blocking Concurrent
//! Queue Algorithms", 1996), with epochs in place of their counted pointers.
//!
//! It is linearizable, and lock-free as far as the allocator is: a thread that stops anywhere
//! keeps no other from pushing or popping.
//!
//! # Safety argument
//!
//! - `head` points to a node whose value is gone or never was; every later node holds one. The
//!   thread whose CAS makes a node the head is the only one to take its value.
//! - A node is retired only after both `head` and `tail` have passed it, so a thread that pins
//!   later cannot reach it, and one that pinned earlier delays its destruction.
//! - A node is published by a `Release` CAS and reached by `Acquire` loads, so it is seen whole.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use crossbeam_epoch::{self as epoch, Atomic, Owned, Shared};
use crossbeam_utils::Backoff;

use crate::sync::UnsafeCell;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// An unbounded queue for any number of producers and consumers.
pub(crate) struct Fifo<T> {
    head: Atomic<Node<T>>,
    /// The last node, or the one before it while a push is half done.
    tail: Atomic<Node<T>>,
}

struct Node<T> {
    value: UnsafeCell<MaybeUninit<T>>,
    next: Atomic<Node<T>>,
}

// SAFETY: values are moved between threads, and never shared.
unsafe impl<T: Send> Send for Fifo<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Fifo<T> {}

impl<T> Node<T> {
    fn new(value: MaybeUninit<T>) -> Owned<Self> {
        Owned::new(Self { value: UnsafeCell::new(value), next: Atomic::null() })
    }
}

impl<T> Fifo<T> {
    pub(crate) fn new() -> Self {
        let head = Atomic::from(Node::new(MaybeUninit::uninit()));
        Self { tail: head.clone(), head }
    }

    pub(crate) fn push(&self, value: T) {
        let guard = &epoch::pin();
        let node = Node::new(MaybeUninit::new(value)).into_shared(guard);
        loop {
            let tail = self.tail.load(Acquire, guard);
            // SAFETY: `tail` is never null, and the pin keeps it alive.
            let link = &unsafe { tail.deref() }.next;
            match link.compare_exchange(Shared::null(), node, Release, Acquire, guard) {
                Ok(_) => return self.advance_tail(tail, node, guard),
                // Finishing the other thread's push, not waiting for it, makes this lock-free.
                Err(lost) => self.advance_tail(tail, lost.current, guard),
            }
        }
    }

    pub(crate) fn pop(&self) -> Option<T> {
        let guard = &epoch::pin();
        let backoff = Backoff::new();
        loop {
            let head = self.head.load(Acquire, guard);
            // SAFETY: `head` is never null, and the pin keeps it and its successor alive.
            let next = unsafe { head.deref() }.next.load(Acquire, guard);
            // SAFETY: as above.
            let node = unsafe { next.as_ref() }?;
            if self.tail.load(Relaxed, guard) == head {
                self.advance_tail(head, next, guard);
            }
            if self.head.compare_exchange(head, next, Release, Relaxed, guard).is_ok() {
                // SAFETY: `head` and `tail` have passed the old head, whose value is gone. Winning
                // the CAS made this thread the only taker of the new head's value.
                return Some(unsafe {
                    guard.defer_destroy(head);
                    node.value.with(|value| value.read().assume_init())
                });
            }
            backoff.spin();
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        let guard = &epoch::pin();
        // SAFETY: `head` is never null, and the pin keeps it alive.
        let head = unsafe { self.head.load(Acquire, guard).deref() };
        head.next.load(Acquire, guard).is_null()
    }

    fn advance_tail(&self, from: Shared<Node<T>>, to: Shared<Node<T>>, guard: &epoch::Guard) {
        // Failure means that another thread has done it.
        let _ = self.tail.compare_exchange(from, to, Release, Relaxed, guard);
    }
}

impl<T> Drop for Fifo<T> {
    fn drop(&mut self) {
        // SAFETY: `&mut self` rules out other threads, and each linked node is freed once. All
        // but the first hold a value.
        unsafe {
            let guard = epoch::unprotected();
            let mut node = self.head.load(Relaxed, guard).into_owned();
            while let Some(next) = node.next.load(Relaxed, guard).try_into_owned() {
                next.value.with_mut(|value| (*value).assume_init_drop());
                node = next;
            }
        }
    }
}
