//! The broker's topics, which one a message belongs to, and how they change under traffic.

mod allowance;
mod cap;
mod map;
mod moves;
mod registry;
mod table;
mod term;
mod topic;

use std::sync::Arc;

use parking_lot::Mutex;
use tempo_core::rcu::{self, Pin, Rcu};
use tempo_core::time::Nanos;
use tempo_core::{Scheduler, ShareError};

pub(crate) use self::cap::{Ceiling, Slot};
use self::registry::Registry;
pub(crate) use self::table::{Class, Table};
pub(crate) use self::term::{Generation, Predecessors, Term};
pub(crate) use self::topic::{Reservation, Topic, TopicId};
use crate::config::{Config, Unreserved};
use crate::job::{Job, Kind, Task};
use crate::stats::TopicStats;

/// The part of the memory budget that is set aside for the topics' queues, and divided by share.
pub(crate) const QUEUE_MEMORY_DIVISOR: usize = 8;

pub(crate) struct Topics {
    table: Rcu<Arc<Table>>,
    /// No worker takes this lock.
    registry: Mutex<Registry>,
}

impl Topics {
    /// Adds validated `reservations` to `scheduler`.
    pub fn new(config: &Config, reservations: &[Reservation], scheduler: &Scheduler<Job>) -> Self {
        let registry = Registry::new(config, scheduler.clone());
        let table = Rcu::new(Some(registry.table()));
        let topics = Self { table, registry: Mutex::new(registry) };
        topics.apply(reservations).expect("validated shares fit");
        topics
    }

    /// The latest table. It knows every [`TopicId`] that this thread has come across.
    #[inline]
    pub fn table<'a>(&'a self, pin: &'a Pin) -> &'a Table {
        self.table.load(pin).expect("there is always a table")
    }

    /// Makes `reservations` the topics, or changes nothing. One that has the name of a present topic
    /// goes on as that topic. Names and patterns must have been validated.
    pub fn apply(&self, reservations: &[Reservation]) -> Result<(), ShareError> {
        let mut registry = self.registry.lock();
        registry.apply(reservations)?;
        let pin = rcu::pin();
        self.table.store(Some(registry.table()), &pin);
        pin.collect();
        Ok(())
    }

    /// Divides so many `bytes` among the topics' queues, from now on.
    pub fn set_queue_memory(&self, bytes: usize) {
        self.registry.lock().set_queue_memory(bytes);
    }

    /// Has the next [`apply`](Self::apply) give unreserved traffic these `settings`.
    pub fn plan_unreserved(&self, settings: &Unreserved) {
        self.registry.lock().unreserved = settings.clone();
    }

    /// Makes a task that runs in unreserved time.
    pub fn unreserved_task(&self, kind: Kind) -> Task {
        Job::task(self.table(&rcu::pin()).unreserved(), kind)
    }

    /// The figures of each present topic, and of all the removed ones together.
    pub fn stats(&self, now: Nanos) -> (Vec<TopicStats>, TopicStats) {
        self.registry.lock().stats(now)
    }
}

#[cfg(test)]
mod tests;
