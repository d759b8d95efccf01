//! What all the workers share.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use slab::Slab;
use tempo_core::rcu::{self, Pin, Rcu};
use tempo_core::{Scheduler, Settings, time};

use crate::access::{Logins, Users};
use crate::budget::Budget;
use crate::config::{Config, Limits};
use crate::connection::Connection;
use crate::control::Restarts;
use crate::job::Job;
use crate::protocol::Info;
use crate::reactor::Reactor;
use crate::reclaim::Reclaimer;
use crate::routing::{self, Table};
use crate::shutdown::Shutdown;
use crate::stats::Stats;
use crate::system::{Mailbox, Outgoing};
use crate::topics::{QUEUE_MEMORY_DIVISOR, Reservation, Topics};
use crate::watch::Ledger;

pub(crate) type Subscription = routing::Subscription<Arc<Connection>>;

/// About one full turn of a flood, as that is weighed.
const TASK_CREDIT: Duration = Duration::from_micros(800);

pub(crate) struct Hub {
    limits: Rcu<Limits>,
    pub info: Info,
    pub logins: Logins,
    pub scheduler: Scheduler<Job>,
    pub topics: Topics,
    pub subscriptions: Table<Arc<Connection>>,
    /// Indexed by [`Connection::slot`].
    pub connections: RwLock<Slab<Arc<Connection>>>,
    pub reactor: Reactor,
    /// All the memory that is not set aside for queues.
    pub buffers: Arc<Budget>,
    /// The part of that which subscriptions may take. The rest keeps messages moving.
    pub subscription_memory: Arc<Budget>,
    pub reclaimer: Reclaimer,
    pub shutdown: Shutdown,
    pub mailbox: Mailbox,
    pub restarts: Restarts,
    /// There is one if there is a monitoring port.
    pub ledger: Option<Ledger>,
    pub outgoing: Outgoing,
}

impl Hub {
    pub fn new(
        config: &Config,
        users: Users,
        reservations: &[Reservation],
        workers: NonZeroUsize,
        address: SocketAddr,
    ) -> io::Result<Self> {
        let scheduler =
            Scheduler::new(Settings { workers, task_credit: TASK_CREDIT, ..Settings::default() });
        let buffers = Budget::new(0);
        let topics = Topics::new(config, reservations, &scheduler);
        let hub = Self {
            info: Info::new(address),
            logins: Logins::new(users, config.login_timeout, &topics),
            outgoing: Outgoing::new(&topics, &buffers),
            topics,
            scheduler,
            subscriptions: Table::new(),
            connections: RwLock::default(),
            reactor: Reactor::new()?,
            subscription_memory: buffers.part(subscription_memory(&config.limits)),
            buffers,
            reclaimer: Reclaimer::default(),
            shutdown: Shutdown::default(),
            mailbox: Mailbox::default(),
            restarts: Restarts::default(),
            ledger: config.http_port.map(|_| Ledger::default()),
            limits: Rcu::default(),
        };
        hub.set_limits(config.limits.clone());
        Ok(hub)
    }

    /// The limits in force.
    pub fn limits(&self) -> Limits {
        self.pinned_limits(&rcu::pin()).clone()
    }

    #[inline]
    pub fn pinned_limits<'a>(&'a self, pin: &'a Pin) -> &'a Limits {
        self.limits.load(pin).expect("there are always limits")
    }

    pub fn set_limits(&self, limits: Limits) {
        let queue_memory = limits.memory / QUEUE_MEMORY_DIVISOR;
        self.topics.set_queue_memory(queue_memory);
        self.buffers.set_limit(limits.memory - queue_memory);
        self.limits.store(Some(limits), &rcu::pin());
    }

    /// Publishes a message of the broker's own. It waits if the workers are megabytes behind, but never
    /// for a subscriber. Not for workers to call. It may be `only_for` the client with some id.
    pub fn publish(&self, subject: &[u8], payload: &[u8], only_for: Option<u64>) {
        self.outgoing.publish(subject, payload, only_for, self);
    }

    /// The open connections that use TLS, and can still be written to.
    pub fn tls_connections(&self) -> Vec<Arc<Connection>> {
        self.connections
            .read()
            .iter()
            .map(|(_, it)| it)
            .filter(|it| it.is_over_tls())
            .cloned()
            .collect()
    }

    pub fn stats(&self) -> Stats {
        let (topics, removed) = self.topics.stats(time::now());
        Stats {
            connections: self.connections.read().len(),
            buffered_bytes: self.buffers.used().saturating_sub(self.subscription_memory.used()),
            own_messages: self.outgoing.published.get(),
            topics,
            removed,
        }
    }
}

/// The most that subscriptions may take.
pub(crate) fn subscription_memory(limits: &Limits) -> usize {
    limits.memory / 4 * 3
}
