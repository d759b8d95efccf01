//! Who is flooding, who is slow, and who was disconnected.

use std::sync::Arc;

use serde_json::{Value, json};
use tempo_core::rcu;

use super::topics::TopicRow;
use super::{Interval, NOTABLE_PAUSE};
use crate::stats::Cause;
use crate::watch::ledger::Record;
use crate::watch::notation::span;

const CLIENTS_SHOWN: usize = 6;
/// A smaller backlog is ordinary batching. A guess.
const NOTABLE_BACKLOG: usize = 1 << 20;

impl Interval<'_> {
    fn growth(&self, client: &Record, count: fn(&Record) -> u64) -> f64 {
        self.per_second(self.before.clients.get(&client.id).map_or(0, count), count(client))
    }

    /// The clients with the highest `weight`, if it is above zero.
    fn heaviest(&self, weight: impl Fn(&Record) -> f64) -> impl Iterator<Item = &Record> {
        let weighed = self.after.clients.values().map(|client| (weight(client), client));
        let mut weighed: Vec<_> = weighed.filter(|&(weight, _)| weight > 0.0).collect();
        weighed.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.id.cmp(&b.1.id)));
        weighed.into_iter().take(CLIENTS_SHOWN).map(|(_, client)| client)
    }

    pub fn publishers(&self, topics: &[TopicRow]) -> Vec<Value> {
        let row = |client: &Record| {
            let topic = Arc::clone(&self.view.hub.topics.table(&rcu::pin())[client.topic].name);
            let row = topics.iter().find(|row| row.name == &*topic);
            let pause = client.notes.pause(self.after.at);
            json!({
                "client": identity(client),
                "topic": topic,
                "is_flooding": row.is_some_and(|row| !row.is_conforming),
                "rate": self.growth(client, |it| it.in_msgs),
                "byte_rate": self.growth(client, |it| it.in_bytes),
                "paused_by": pause.and_then(|it| self.after.clients.get(&it.subscriber)).map(identity),
            })
        };
        // One that is paused may have published nothing, and still belongs here.
        let is_paused = |client: &Record| client.notes.pause(self.after.at).is_some();
        let weight = |it: &Record| self.growth(it, |it| it.in_msgs) + f64::from(is_paused(it));
        self.heaviest(weight).map(row).collect()
    }

    pub fn laggards(&self) -> Vec<Value> {
        let pausing = |client: &Record| self.growth(client, |it| it.pausing) / 1e9;
        let is_slow = |it: &Record| it.pending >= NOTABLE_BACKLOG || pausing(it) > NOTABLE_PAUSE;
        let open = self.view.connections();
        let row = |client: &Record| {
            let activity = open.iter().find(|it| it.id() == client.id).and_then(|it| it.activity());
            let first = activity.and_then(|it| it.subscriptions().next());
            json!({
                "client": identity(client),
                "subject": first.map(|it| String::from_utf8_lossy(it.pattern()).into_owned()),
                "subscriptions": client.subscriptions,
                "pending": client.pending,
                "pausing": pausing(client),
            })
        };
        self.heaviest(|it| if is_slow(it) { 1.0 + it.pending as f64 } else { 0.0 })
            .map(row)
            .collect()
    }

    /// The latest connections that the broker has closed.
    pub fn closed(&self) -> Vec<Value> {
        let history = self.view.ledger().history();
        let was_closed =
            |it: &&Arc<Record>| it.end.as_ref().is_some_and(|end| end.cause != Cause::ClientLeft);
        let row = |client: &Arc<Record>| {
            json!({
                "client": identity(client),
                "reason": client.reason(),
                "detail": client.notes.violation.map(|violation| violation.to_string()),
                "ago": span(client.until, self.after.at),
            })
        };
        history.iter().rev().filter(was_closed).take(CLIENTS_SHOWN).map(row).collect()
    }
}

fn identity(client: &Record) -> Value {
    json!({ "cid": client.id, "name": client.name, "address": client.peer })
}
