//! The reply subjects to which one client may publish, because it was asked.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_bytes::ByteBuf;
use tempo_core::time::{Nanos, nanos};

use crate::budget::{Budget, Lease};
use crate::config::Responses;

/// Roughly what a grant takes in the two maps, beyond its subject.
const OVERHEAD: usize = 160;
/// What a client's grants may take even when their budget is used up: a few hundred.
const ALWAYS_ALLOWED: usize = 64 << 10;
/// More than one, so that what has expired shrinks, and few, so that no request pays for it all.
const FORGOTTEN_AT_ONCE: usize = 32;

pub(super) struct Grants {
    pub responses: Responses,
    by_subject: BTreeMap<Arc<[u8]>, Grant>,
    /// By serial number, so the oldest is first.
    by_age: BTreeMap<u64, Arc<[u8]>>,
    serial: u64,
    budget: Arc<Budget>,
    memory: Lease,
    max_memory: usize,
}

struct Grant {
    serial: u64,
    messages: u64,
    until: Nanos,
}

impl Grants {
    pub fn new(responses: Responses, budget: &Arc<Budget>, max_memory: usize) -> Self {
        Self {
            responses,
            by_subject: BTreeMap::new(),
            by_age: BTreeMap::new(),
            serial: 0,
            budget: Arc::clone(budget),
            memory: budget.lease(0),
            max_memory,
        }
    }

    /// Allows the answers to so many `requests`. If memory is short, the oldest grants make room.
    pub fn add(&mut self, reply: &[u8], requests: usize, now: Nanos) {
        self.forget_some(now);
        let earlier = self.remove(reply).filter(|old| now < old.until).map_or(0, |it| it.messages);
        let messages = earlier.saturating_add(requests as u64 * u64::from(self.responses.max));
        self.insert(reply, messages, now + nanos(self.responses.expires));
    }

    /// Each reply subject, its answers and its time left, oldest first.
    pub fn hand_over(&self, now: Nanos) -> impl Iterator<Item = (ByteBuf, u64, Nanos)> {
        self.by_age.values().filter_map(move |reply| {
            let Grant { messages, until, .. } = self.by_subject[reply];
            Some((ByteBuf::from(&reply[..]), messages, until.checked_sub(now)?))
        })
    }

    /// Adds a grant for a subject that has none.
    pub fn insert(&mut self, reply: &[u8], messages: u64, until: Nanos) {
        self.serial += 1;
        let reply = Arc::<[u8]>::from(reply);
        self.memory.resize(self.memory.bytes() + OVERHEAD + reply.len());
        self.by_age.insert(self.serial, Arc::clone(&reply));
        self.by_subject.insert(reply, Grant { serial: self.serial, messages, until });
    }

    /// Uses up one answer on `subject`, if one is allowed.
    pub fn spend(&mut self, subject: &[u8], now: Nanos) -> bool {
        let Some(grant) = self.by_subject.get_mut(subject) else { return false };
        let is_valid = now < grant.until;
        grant.messages -= 1;
        if grant.messages == 0 || !is_valid {
            self.remove(subject);
        }
        is_valid
    }

    fn forget_some(&mut self, now: Nanos) {
        for _ in 0..FORGOTTEN_AT_ONCE {
            let most = if self.budget.is_exhausted() { 0 } else { self.max_memory };
            let is_full = self.memory.bytes() > most.max(ALWAYS_ALLOWED);
            let Some(oldest) = self.by_age.values().next() else { return };
            if !is_full && now < self.by_subject[oldest].until {
                return;
            }
            self.remove(&Arc::clone(oldest));
        }
    }

    fn remove(&mut self, subject: &[u8]) -> Option<Grant> {
        let grant = self.by_subject.remove(subject)?;
        self.by_age.remove(&grant.serial);
        self.memory.resize(self.memory.bytes() - OVERHEAD - subject.len());
        Some(grant)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_allows_its_answers_until_it_expires() {
        let responses = Responses { max: 2, ..Responses::default() };
        let (budget, expiry) = (Budget::new(1 << 20), nanos(responses.expires));
        let mut grants = Grants::new(responses, &budget, 1 << 20);
        grants.add(b"twice", 1, 0);
        grants.add(b"twice", 1, 0);
        grants.add(b"late", 1, 0);
        assert_eq!((0..9).filter(|_| grants.spend(b"twice", expiry - 1)).count(), 4);
        assert!(!grants.spend(b"late", expiry));
        assert_eq!(grants.memory.bytes(), 0);
    }

    #[test]
    fn unanswered_requests_take_bounded_memory() {
        let mut grants = Grants::new(Responses::default(), &Budget::new(1 << 30), 1 << 20);
        (0..20_000).for_each(|n| grants.add(n.to_string().as_bytes(), 1, 0));
        assert!(grants.memory.bytes() < (1 << 20) + 2 * OVERHEAD);
        assert!(grants.spend(b"19999", 0) && !grants.spend(b"0", 0));
    }
}
