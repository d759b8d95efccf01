//! `/overview`, which the dashboard shows: rates and verdicts from two samples of the counts.
//!
//! It is worked out here, and not in the browser, so that it stays a few kilobytes however many
//! topics and connections there are. Nothing is sampled while nobody looks.

mod clients;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde_json::{Value, json};
use tempo_core::time::{self, Nanos};

use self::topics::State;
use super::ledger::Record;
use super::notation::{seconds, span};
use super::promises::Promises;
use super::{View, health};

/// Viewers share an overview for this long. The page asks once a second.
const FRESH_FOR: Nanos = 800_000_000;
/// A sample that is older says little about the present.
const STALE_AFTER: Nanos = 5_000_000_000;
/// The time between the first two samples.
const FIRST_INTERVAL: Duration = Duration::from_millis(250);
/// What fits on a screen or two.
const TOPICS_SHOWN: usize = 40;
/// Publishers that are paused for a smaller part of the time are only being batched. A guess.
const NOTABLE_PAUSE: f64 = 0.05;

#[derive(Default)]
pub(super) struct Latest(Option<(Sample, Arc<Value>)>);

struct Sample {
    at: Nanos,
    promises: Promises,
    clients: HashMap<u64, Record>,
}

pub(super) async fn page(view: &View) -> Arc<Value> {
    let mut latest = view.overview.lock().await;
    let before = match &latest.0 {
        Some((sample, page)) if time::now() < sample.at + FRESH_FOR => return Arc::clone(page),
        _ => latest.0.take().filter(|(sample, _)| time::now() < sample.at + STALE_AFTER),
    };
    let before = match before {
        Some((sample, _)) => sample,
        None => {
            let first = Sample::take(view);
            tokio::time::sleep(FIRST_INTERVAL).await;
            first
        }
    };
    let after = Sample::take(view);
    let page = Arc::new(Interval { view, before: &before, after: &after }.describe());
    latest.0 = Some((after, Arc::clone(&page)));
    page
}

impl Sample {
    fn take(view: &View) -> Self {
        let (promises, at) = (Promises::read(view), time::now());
        let clients = view.connections().into_iter().filter_map(|it| Record::of_open(&it, at));
        Self { at, promises, clients: clients.map(|record| (record.id, record)).collect() }
    }
}

struct Interval<'a> {
    view: &'a View,
    before: &'a Sample,
    after: &'a Sample,
}

impl Interval<'_> {
    fn describe(&self) -> Value {
        let (hub, topics) = (&self.view.hub, self.topics());
        let reserved = || topics.iter().filter(|topic| topic.is_reserved);
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "address": self.view.clients_address,
            "uptime": span(self.view.started, self.after.at),
            "not_ready": health::why_not_ready(hub),
            "workers": self.view.workers,
            "rate": topics.iter().map(|topic| topic.rate).sum::<f64>(),
            "used": topics.iter().map(|topic| topic.used).sum::<f64>(),
            "free_share": self.after.promises.free_share,
            "memory_used": hub.buffers.used(),
            "memory_limit": hub.buffers.limit(),
            "connections": self.after.clients.len(),
            "max_connections": hub.limits().max_connections,
            "max_pending": hub.limits().max_pending,
            "reserved_topics": reserved().count(),
            "troubled_topics": reserved().filter(|topic| topic.state < State::Flooding).count(),
            "topics": topics[..topics.len().min(TOPICS_SHOWN)],
            "publishers": self.publishers(&topics),
            "laggards": self.laggards(),
            "closed": self.closed(),
        })
    }

    fn per_second(&self, before: u64, after: u64) -> f64 {
        after.saturating_sub(before) as f64 / seconds(self.after.at - self.before.at)
    }
}
