//! `/varz`: the broker's settings and totals.

use std::time::Duration;
use std::{fs, thread};

use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};
use tempo_core::time::{Nanos, nanos};

use super::View;
use super::notation::{Clock, span};
use crate::protocol::NATS_VERSION;
use crate::stats::{Cause, TopicStats};

/// The shortest time over which the use of the CPU is averaged.
const CPU_INTERVAL: Nanos = 1_000_000_000;

/// The process's use of the CPU between two requests, as a percentage of one core.
pub(super) struct CpuMeter {
    at: Nanos,
    used: Nanos,
    percent: f64,
}

impl CpuMeter {
    pub fn new(now: Nanos) -> Self {
        Self { at: now, used: cpu_time(), percent: 0.0 }
    }

    fn read(&mut self, now: Nanos) -> f64 {
        if now >= self.at + CPU_INTERVAL {
            let used = cpu_time();
            let percent =
                (1000.0 * (used - self.used) as f64 / (now - self.at) as f64).round() / 10.0;
            *self = Self { at: now, used, percent };
        }
        self.percent
    }
}

pub(super) fn page(view: &View) -> Value {
    let (hub, clock, ledger) = (&view.hub, Clock::read(), view.ledger());
    let (limits, stats, causes) = (hub.limits(), hub.stats(), ledger.causes());
    let sum = |count: fn(&TopicStats) -> u64| -> u64 {
        stats.topics.iter().chain([&stats.removed]).map(count).sum()
    };
    let closed = |cause| causes.get(&cause).copied().unwrap_or(0);
    let slow_consumers = closed(Cause::SlowConsumer) + closed(Cause::WriteDeadline);
    json!({
        "server_id": hub.info.server_id(),
        "server_name": hub.info.server_id(),
        "version": NATS_VERSION,
        "proto": 1,
        "host": view.clients_address.ip(),
        "port": view.clients_address.port(),
        "http_host": view.address.ip(),
        "http_port": view.address.port(),
        "auth_required": hub.logins.are_needed(),
        "max_connections": limits.max_connections,
        "max_subscriptions": limits.max_subscriptions.unwrap_or(0),
        "max_control_line": limits.max_control_line,
        "max_payload": limits.max_payload,
        "max_pending": limits.max_pending,
        "ping_interval": nanos(limits.ping_interval),
        "ping_max": limits.ping_max,
        "write_deadline": nanos(limits.write_deadline),
        "start": clock.date(view.started),
        "now": clock.today(),
        "uptime": span(view.started, clock.now),
        "mem": resident_bytes(),
        "cores": thread::available_parallelism().ok(),
        "cpu": view.cpu.lock().read(clock.now),
        "connections": ledger.open_count(),
        "total_connections": ledger.opened.get(),
        "routes": 0,
        "remotes": 0,
        "leafnodes": 0,
        "in_msgs": sum(|topic| topic.received),
        "in_bytes": sum(|topic| topic.received_bytes),
        "out_msgs": sum(|topic| topic.copies),
        "out_bytes": sum(|topic| topic.copied_bytes),
        "slow_consumers": slow_consumers,
        "stale_connections": closed(Cause::StaleConnection),
        "subscriptions": view.subscription_count(),
        "tempo": {
            "version": env!("CARGO_PKG_VERSION"),
            "workers": view.workers,
            "topics": stats.topics.len() - 1,
            "memory_used": hub.buffers.used(),
            "memory_limit": hub.buffers.limit(),
        },
    })
}

fn cpu_time() -> Nanos {
    nanos(Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default())
}

/// Only Linux tells.
pub(super) fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(size.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}
