//! The monitoring port: what the broker is doing, over HTTP and read-only.
//!
//! Workers only count, in each connection's [`Activity`] and in the [`Ledger`], and only if the
//! port is on. One thread of low priority reads those counts, and takes any lock that a worker
//! may want for a bounded step at a time.

mod activity;
mod connz;
mod gate;
mod health;
mod ledger;
mod metrics;
mod notation;
mod overview;
mod promises;
mod query;
mod routes;
mod server;
mod subsz;
mod varz;

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tempo_core::time::Nanos;

pub(crate) use self::activity::Activity;
pub(crate) use self::ledger::Ledger;
pub(crate) use self::server::Monitor;
use crate::connection::Connection;
use crate::control::Observer;
use crate::hub::Hub;

/// Connections that are copied under one hold of their lock: a few microseconds' work.
const CONNECTIONS_PER_STEP: usize = 128;

/// What the pages are made from.
struct View {
    hub: Arc<Hub>,
    control: Observer,
    clients_address: SocketAddr,
    address: SocketAddr,
    workers: usize,
    started: Nanos,
    cpu: Mutex<varz::CpuMeter>,
    overview: tokio::sync::Mutex<overview::Latest>,
}

impl View {
    fn ledger(&self) -> &Ledger {
        self.hub.ledger.as_ref().expect("a broker with a monitoring port keeps a ledger")
    }

    fn subscription_count(&self) -> u64 {
        let (added, removed) = self.hub.subscriptions.turnover();
        added - removed
    }

    /// The open connections, oldest first.
    fn connections(&self) -> Vec<Arc<Connection>> {
        let slots = self.hub.connections.read().capacity();
        let mut all = Vec::with_capacity(slots);
        for first in (0..slots).step_by(CONNECTIONS_PER_STEP) {
            let open = self.hub.connections.read();
            let step = first..slots.min(first + CONNECTIONS_PER_STEP);
            all.extend(step.filter_map(|slot| open.get(slot).cloned()));
        }
        all.sort_unstable_by_key(|connection| connection.id());
        all
    }
}
