//! `/metrics`, for Prometheus. Every figure is read when it is asked for.

use std::collections::BTreeMap;
use std::fmt;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use super::promises::{Promises, Topic};
use super::{View, health, varz};
use crate::stats::Cause;

/// A name, a type, a line of help, and where the value comes from.
type Metric<Source> = (&'static str, MetricType, &'static str, Source);
type OfTopic = fn(&Topic) -> Option<f64>;
type ByCause = fn(&Topic) -> &BTreeMap<Cause, u64>;

#[rustfmt::skip]
const BY_TOPIC: &[Metric<OfTopic>] = &[
    ("topic_received_messages", Counter, "Messages accepted from publishers.", |t| Some(t.stats.received as f64)),
    ("topic_received_bytes", Counter, "Bytes of their headers and payloads.", |t| Some(t.stats.received_bytes as f64)),
    ("topic_delivered_messages", Counter, "Copies written to subscribers.", |t| Some(t.stats.delivered as f64)),
    ("topic_unmatched_messages", Counter, "Messages that had no subscriber.", |t| Some(t.stats.unmatched as f64)),
    ("topic_shed_messages", Counter, "Messages dropped from the queue.", |t| Some(t.stats.shed as f64)),
    ("topic_reserved_ratio", Gauge, "The part of the workers' time that is reserved.", |t| Some(t.share() / 100.0)),
    ("topic_used_seconds", Counter, "Worker time used.", |t| Some(t.stats.usage.time_used.as_secs_f64())),
    ("topic_queued_bytes", Gauge, "Bytes in the queue.", |t| Some(t.stats.queued_bytes as f64)),
    ("topic_turns", Counter, "Turns on a worker.", |t| Some(t.stats.usage.turns as f64)),
    ("topic_waited_seconds", Counter, "Time that those turns were waited for.", |t| Some(t.stats.usage.time_waited.as_secs_f64())),
    ("topic_longest_wait_seconds", Gauge, "The longest wait for a turn so far.", |t| Some(t.stats.usage.longest_wait.as_secs_f64())),
    ("topic_paused_seconds", Counter, "Time that publishers were paused for subscribers.", |t| Some(t.stats.time_paused.as_secs_f64())),
    ("topic_conforming", Gauge, "1 if it keeps within its share or rate.", |t| Some(t.stats.usage.conforming.into())),
    ("topic_stable", Gauge, "1 if its queue empties in every period.", |t| Some(t.stats.usage.stable.into())),
    ("topic_guaranteed", Gauge, "1 if it gets what it asks for under any load.", |t| Some(t.promise.as_ref()?.guaranteed.into())),
    ("topic_promised_rate", Gauge, "The messages a second that it asks for.", |t| t.promise.as_ref()?.rate),
    ("topic_headroom_ratio", Gauge, "The fraction by which that rate could grow.", |t| t.promise.as_ref()?.headroom),
];

#[rustfmt::skip]
const BY_TOPIC_AND_CAUSE: &[Metric<ByCause>] = &[
    ("topic_dropped_messages", Counter, "Copies that were not delivered.", |t| &t.stats.dropped),
    ("topic_disconnections", Counter, "Connections that the broker closed.", |t| &t.stats.disconnections),
];

struct Scrape {
    broker: Vec<Metric<Option<f64>>>,
    closed: BTreeMap<Cause, u64>,
    topics: Vec<Topic>,
}

pub(super) fn page(view: &View) -> impl IntoResponse + use<> {
    let mut registry = Registry::with_prefix("tempo_mq");
    registry.register_collector(Box::new(Scrape::take(view)));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
    ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text)
}

impl Scrape {
    fn take(view: &View) -> Self {
        let Promises { topics, free_share } = Promises::read(view);
        let (hub, ledger) = (&view.hub, view.ledger());
        #[rustfmt::skip]
        let broker = vec![
            ("ready", Gauge, "1 if the broker takes new clients.", Some(health::why_not_ready(hub).is_none().into())),
            ("workers", Gauge, "Worker threads.", Some(view.workers as f64)),
            ("headroom_ratio", Gauge, "The part of the workers' time that can still be reserved.", Some(free_share / 100.0)),
            ("connections", Gauge, "Open connections.", Some(ledger.open_count() as f64)),
            ("max_connections", Gauge, "The limit on those.", Some(hub.limits().max_connections as f64)),
            ("opened_connections", Counter, "Connections that were taken.", Some(ledger.opened.get() as f64)),
            ("subscriptions", Gauge, "Subscriptions.", Some(view.subscription_count() as f64)),
            ("memory_used_bytes", Gauge, "Bytes in backlogs, half-read frames and subscriptions.", Some(hub.buffers.used() as f64)),
            ("memory_limit_bytes", Gauge, "The budget for those.", Some(hub.buffers.limit() as f64)),
            ("resident_memory_bytes", Gauge, "The process's resident memory.", varz::resident_bytes().map(|bytes| bytes as f64)),
        ];
        Self { broker, closed: ledger.causes(), topics }
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for &(name, kind, help, value) in &self.broker {
            let Some(value) = value else { continue };
            sample(encoder.encode_descriptor(name, help, None, kind)?, kind, value)?;
        }
        let help = "Connections that have ended.";
        let mut family = encoder.encode_descriptor("closed_connections", help, None, Counter)?;
        for (&cause, &count) in &self.closed {
            sample(family.encode_family(&[("cause", label(cause))])?, Counter, count as f64)?;
        }
        for &(name, kind, help, read) in BY_TOPIC {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for topic in &self.topics {
                let Some(value) = read(topic) else { continue };
                sample(family.encode_family(&[("topic", &*topic.stats.name)])?, kind, value)?;
            }
        }
        for &(name, kind, help, read) in BY_TOPIC_AND_CAUSE {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for topic in &self.topics {
                for (&cause, &count) in read(topic) {
                    let labels = [("topic", &*topic.stats.name), ("cause", &label(cause))];
                    sample(family.encode_family(&labels)?, kind, count as f64)?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrape").finish_non_exhaustive()
    }
}

fn sample(mut encoder: MetricEncoder, kind: MetricType, value: f64) -> fmt::Result {
    match kind {
        Counter => encoder.encode_counter::<NoLabelSet, _, f64>(&value, None),
        _ => encoder.encode_gauge(&value),
    }
}

fn label(cause: Cause) -> String {
    cause.to_string().replace([' ', '-'], "_")
}
