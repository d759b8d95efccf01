//! What all the workers share.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use slab::Slab;
use tempo_core::{Scheduler, Settings};

use crate::budget::Budget;
use crate::config::{Config, Limits};
use crate::connection::Connection;
use crate::job::Job;
use crate::protocol::{FrameLimits, Info};
use crate::reactor::Reactor;
use crate::reclaim::Reclaimer;
use crate::routing::{self, Table};
use crate::shutdown::Shutdown;
use crate::topics::{QUEUE_MEMORY_DIVISOR, Topics};

pub(crate) type Subscription = routing::Subscription<Arc<Connection>>;

/// About one full turn of a flood, as that is weighed.
const TASK_CREDIT: Duration = Duration::from_micros(800);

pub(crate) struct Hub {
    pub limits: Limits,
    pub info: Info,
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
}

impl Hub {
    pub fn new(config: Config, workers: NonZeroUsize, address: SocketAddr) -> io::Result<Self> {
        let scheduler =
            Scheduler::new(Settings { workers, task_credit: TASK_CREDIT, ..Settings::default() });
        let memory = config.limits.memory;
        let buffers = Budget::new(memory - memory / QUEUE_MEMORY_DIVISOR);
        Ok(Self {
            info: Info::new(address, config.limits.max_payload),
            topics: Topics::new(&config, &scheduler),
            scheduler,
            subscriptions: Table::new(),
            connections: RwLock::default(),
            reactor: Reactor::new()?,
            subscription_memory: buffers.part(memory / 4 * 3),
            buffers,
            reclaimer: Reclaimer::default(),
            shutdown: Shutdown::default(),
            limits: config.limits,
        })
    }

    pub fn frame_limits(&self) -> FrameLimits {
        let Limits { max_payload, max_control_line, .. } = self.limits;
        FrameLimits { max_payload, max_control_line }
    }
}
