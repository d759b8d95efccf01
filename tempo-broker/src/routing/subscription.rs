//! One subscription, and the count that ends it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use smallvec::SmallVec;

use crate::subject;

const UNLIMITED: u64 = u64::MAX;

/// A subscriber's interest in a pattern. Routing does not look inside the subscriber, `S`.
pub(crate) struct Subscription<S> {
    pub subscriber: S,
    pub sid: SmallVec<[u8; 16]>,
    pub(super) pattern: Box<[u8]>,
    pub(super) queue: Option<Box<[u8]>>,
    /// Rises with each subscription made.
    pub(super) serial: u64,
    /// Messages so far. While there is no limit, workers add theirs once a turn.
    delivered: AtomicU64,
    /// How many messages it gets in all.
    limit: AtomicU64,
    reported: AtomicBool,
    /// What its subscriber's rights say of it. Routing does not read this either.
    pub stamp: AtomicU32,
}

impl<S> Subscription<S> {
    pub(super) fn new(
        subscriber: S,
        pattern: &[u8],
        queue: Option<&[u8]>,
        sid: &[u8],
        serial: u64,
    ) -> Self {
        Self {
            subscriber,
            sid: sid.into(),
            pattern: pattern.into(),
            queue: queue.map(Box::from),
            serial,
            delivered: AtomicU64::new(0),
            limit: AtomicU64::new(UNLIMITED),
            reported: AtomicBool::new(false),
            stamp: AtomicU32::new(0),
        }
    }

    pub fn pattern(&self) -> &[u8] {
        &self.pattern
    }

    pub fn queue(&self) -> Option<&[u8]> {
        self.queue.as_deref()
    }

    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// The messages that it has had, and how many it gets in all if that is limited.
    pub fn progress(&self) -> (u64, Option<u64>) {
        let limit = self.limit.load(Relaxed);
        (self.delivered.load(Relaxed).min(limit), Some(limit).filter(|&limit| limit != UNLIMITED))
    }

    /// Roughly what one takes, with its place in the table if no other shares that.
    pub fn memory_for(pattern: &[u8], queue: Option<&[u8]>, sid: &[u8]) -> usize {
        let nodes =
            if subject::has_wildcards(pattern) { subject::tokens(pattern).count() } else { 1 };
        300 + 160 * nodes + 2 * (pattern.len() + sid.len() + queue.map_or(0, <[u8]>::len))
    }

    pub fn memory(&self) -> usize {
        Self::memory_for(&self.pattern, self.queue.as_deref(), &self.sid)
    }

    #[inline]
    pub fn is_limited(&self) -> bool {
        self.limit.load(Relaxed) != UNLIMITED
    }

    /// Ends it after `limit` messages in all; zero ends it now.
    pub fn set_limit(&self, limit: u64) {
        self.limit.store(limit, SeqCst);
    }

    /// Counts `messages`, and returns how many of them are within the limit.
    pub fn count(&self, messages: usize) -> usize {
        // The limit first: once these are counted it may be removed, which zeroes the limit.
        let limit = self.limit.load(SeqCst);
        let before = self.delivered.fetch_add(messages as u64, SeqCst);
        limit.saturating_sub(before).min(messages as u64) as usize
    }

    /// Whether it has had all its messages. When `set_limit` races with `count`, `SeqCst` makes
    /// this true afterwards for at least one of the two.
    pub fn is_spent(&self) -> bool {
        self.delivered.load(SeqCst) >= self.limit.load(SeqCst)
    }

    /// True once only, so that one of the workers that find it spent has it removed.
    pub fn is_first_to_report(&self) -> bool {
        !self.reported.swap(true, Relaxed)
    }
}
