//! Turns a list of reservations into the next table, and frees what the earlier ones leave behind.

use std::sync::Arc;
use std::{iter, mem};

use foldhash::{HashMap, HashSet};
use tempo_core::time::Nanos;
use tempo_core::{Scheduler, Share, ShareError};

use super::QUEUE_MEMORY_DIVISOR;
use super::map::TopicMap;
use super::moves;
use super::table::Table;
use super::term::Term;
use super::topic::{Reservation, Topic, TopicId};
use crate::config::{Config, Unreserved};
use crate::job::Job;
use crate::stats::TopicStats;

/// Validation keeps well below this. It only has to leave something unreserved.
const MOST_RESERVED: f64 = 99.0;
const FITS: &str = "shares are given back before they are given out";

pub(super) struct Registry {
    scheduler: Scheduler<Job>,
    queue_memory: usize,
    pub(super) unreserved: Unreserved,
    table: Arc<Table>,
    latest_id: u32,
    /// Kept until no worker can see them, so that no worker has to free one.
    old_tables: Vec<Arc<Table>>,
    /// Removed topics whose figures may still change.
    pub(super) retiring: Vec<Topic>,
}

impl Registry {
    /// One in which everything is unreserved.
    pub fn new(config: &Config, scheduler: Scheduler<Job>) -> Self {
        let queue_memory = config.limits.memory / QUEUE_MEMORY_DIVISOR;
        let scheduled = scheduler.add_topic(Share::rest([])).expect(FITS);
        let stand_in = Topic::new(TopicId::REMOVED, "removed", scheduled.clone());
        let unreserved = Topic::new(TopicId::UNRESERVED, "unreserved", scheduled);
        let table = Table::first(unreserved, Topic { is_removed: true, ..stand_in });
        Self {
            scheduler,
            queue_memory,
            unreserved: config.unreserved.clone(),
            table: Arc::new(table),
            latest_id: 0,
            old_tables: Vec::new(),
            retiring: Vec::new(),
        }
    }

    pub fn table(&self) -> Arc<Table> {
        Arc::clone(&self.table)
    }

    pub fn apply(&mut self, reservations: &[Reservation]) -> Result<(), ShareError> {
        let (shares, old) = (shares(reservations)?, self.table());
        let (mut topics, removed) = self.reallot(&old, reservations, &shares);
        let patterns = TopicMap::new(reservations.iter().map(|wanted| &wanted.subjects[..]));
        let touched = moves::touched(&old, &topics, &patterns);
        for topic in topics.iter_mut().filter(|topic| touched.contains(&topic.id)) {
            topic.term.began = old.next_generation();
        }
        let ended = touched.iter().map(|&id| &old[id]).filter(|topic| !topic.is_removed);
        let ended: HashSet<Term> = ended.map(|topic| topic.term).collect();
        // What a removed topic has queued is still routed by its own rules.
        let leaving = old.topics.iter().filter(|t| t.is_removed && t.queue.used() > 0);
        topics.extend(leaving.cloned().chain(removed));

        let table = Arc::new(old.next(topics, patterns, ended));
        self.old_tables.push(mem::replace(&mut self.table, table));
        self.set_queue_memory(self.queue_memory);
        self.tidy();
        Ok(())
    }

    pub fn set_queue_memory(&mut self, bytes: usize) {
        self.queue_memory = bytes;
        self.table.stand_in.queue.set_limit(bytes);
        for topic in self.table.topics.iter().filter(|topic| !topic.is_removed) {
            let percent = topic.scheduled.share().as_percent();
            topic.queue.set_limit((bytes as f64 * percent / 100.0) as usize);
        }
    }

    /// The figures of each present topic, and of all the removed ones together.
    pub fn stats(&mut self, now: Nanos) -> (Vec<TopicStats>, TopicStats) {
        self.tidy();
        let present = self.table.topics.iter().filter(|topic| !topic.is_removed);
        let removed =
            TopicStats::of_removed(iter::once(&self.table.stand_in).chain(&self.retiring));
        (present.map(|topic| TopicStats::of(topic, now)).collect(), removed)
    }

    /// Hands out the `shares`. Returns the topics that have them, and those that have been removed.
    fn reallot(
        &mut self,
        old: &Table,
        reservations: &[Reservation],
        shares: &[Share],
    ) -> (Vec<Topic>, Vec<Topic>) {
        let mut by_name: HashMap<_, _> = old.reserved().map(|t| (&*t.name, t)).collect();
        let kept: Vec<_> = iter::once(Some(old.unreserved()))
            .chain(reservations.iter().map(|wanted| by_name.remove(&*wanted.name)))
            .collect();
        let removed = by_name.into_values().map(|topic| self.remove(topic)).collect();
        for (topic, &share) in iter::zip(&kept, shares) {
            if let Some(topic) = topic.filter(|topic| share < topic.scheduled.share()) {
                self.scheduler.set_share(&topic.scheduled, share).expect(FITS);
            }
        }

        let when_slow = self.unreserved.when_slow;
        let mut topics = vec![Topic { when_slow, ..old.unreserved().clone() }];
        for ((wanted, kept), &share) in reservations.iter().zip(&kept[1..]).zip(&shares[1..]) {
            let topic = kept.cloned().unwrap_or_else(|| self.add(&wanted.name, share));
            topics.push(topic.with_settings_of(wanted));
        }
        for (topic, &share) in iter::zip(&topics, shares) {
            if share > topic.scheduled.share() {
                self.scheduler.set_share(&topic.scheduled, share).expect(FITS);
            }
        }
        (topics, removed)
    }

    fn add(&mut self, name: &str, share: Share) -> Topic {
        let id = loop {
            self.latest_id = self.latest_id % (TopicId::REMOVED.0 - 1) + 1;
            if self.table[TopicId(self.latest_id)].id == TopicId::REMOVED {
                break TopicId(self.latest_id);
            }
        };
        Topic::new(id, name, self.scheduler.add_topic(share).expect(FITS))
    }

    /// Frees the share of `topic`, and returns what is left of it.
    fn remove(&mut self, topic: &Topic) -> Topic {
        self.scheduler.remove_topic(&topic.scheduled);
        let scheduled = self.table.unreserved().scheduled.clone();
        let left =
            Topic { scheduled, replies: false, cap: None, is_removed: true, ..topic.clone() };
        self.retiring.push(left.clone());
        left
    }

    fn tidy(&mut self) {
        self.old_tables.retain_mut(|table| Arc::get_mut(table).is_none());
        self.retiring.retain_mut(|topic| {
            let counters = Arc::get_mut(&mut topic.counters).filter(|_| topic.queue.used() == 0);
            counters.map(|last| self.table.stand_in.counters.absorb(last)).is_none()
        });
    }
}

/// The shares as the scheduler rounds them, after what they leave unreserved.
fn shares(reservations: &[Reservation]) -> Result<Vec<Share>, ShareError> {
    let reserved = reservations.iter().map(|wanted| Share::percent(wanted.share));
    let reserved = reserved.collect::<Result<Vec<_>, _>>()?;
    let wanted: f64 = reserved.iter().map(|share| share.as_percent()).sum();
    if wanted > MOST_RESERVED {
        return Err(ShareError::Oversubscribed { wanted, left: MOST_RESERVED });
    }
    Ok(iter::once(Share::rest(reserved.iter().copied())).chain(reserved).collect())
}
