//! `/connz`: the connections, open and lately closed.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;
use tempo_core::rcu;

use super::View;
use super::ledger::Record;
use super::notation::{Clock, seconds, span};
use super::query::{BadQuery, Paging, Parameters};
use super::subsz::Detail;
use crate::connection::Connection;
use crate::subject;

#[derive(Serialize)]
pub(super) struct Connz {
    server_id: String,
    now: String,
    num_connections: usize,
    total: usize,
    #[serde(flatten)]
    paging: Paging,
    connections: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    cid: u64,
    kind: &'static str,
    r#type: &'static str,
    ip: IpAddr,
    port: u16,
    start: String,
    last_activity: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    uptime: String,
    idle: String,
    pending_bytes: usize,
    in_msgs: u64,
    out_msgs: u64,
    in_bytes: u64,
    out_bytes: u64,
    subscriptions: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lang: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    authorized_user: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subscriptions_list: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subscriptions_list_detail: Option<Vec<Detail>>,
    // The rest are Tempo's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason_detail: Option<String>,
    paused_seconds: f64,
    pausing_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    stalled_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    paused_by: Option<PausedBy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pausing: Option<Vec<u64>>,
}

#[derive(Serialize)]
struct PausedBy {
    cid: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<Box<str>>,
    topic: Arc<str>,
}

type Order = fn(&Record, &Record) -> Ordering;

const ORDERS: &str = "cid, start, subs, pending, msgs_to, msgs_from, bytes_to, bytes_from, last, \
                      idle, uptime, stop or reason";

/// Each goes in nats-server's direction.
fn order(name: &str) -> Option<Order> {
    Some(match name {
        "cid" | "start" => |a, b| a.id.cmp(&b.id),
        "subs" => |a, b| b.subscriptions.cmp(&a.subscriptions),
        "pending" => |a, b| b.pending.cmp(&a.pending),
        "msgs_to" => |a, b| b.out_msgs.cmp(&a.out_msgs),
        "msgs_from" => |a, b| b.in_msgs.cmp(&a.in_msgs),
        "bytes_to" => |a, b| b.out_bytes.cmp(&a.out_bytes),
        "bytes_from" => |a, b| b.in_bytes.cmp(&a.in_bytes),
        "last" => |a, b| b.last_active.cmp(&a.last_active),
        "idle" => |a, b| a.last_active.cmp(&b.last_active),
        "uptime" => |a, b| a.uptime().cmp(&b.uptime()),
        "stop" => |a, b| b.until.cmp(&a.until),
        "reason" => |a, b| a.reason().cmp(&b.reason()),
        _ => return None,
    })
}

pub(super) fn page(view: &View, query: &Parameters) -> Result<Connz, BadQuery> {
    let (paging, wants_user) = (query.paging()?, query.flag("auth")?);
    let order = query.read("sort", ORDERS, order)?;
    let wants_detail = query.text("subs") == Some("detail");
    let wants_subjects = !wants_detail && query.flag("subs")?;

    let (scene, clock) = (Scene::new(view), Clock::read());
    let mut records = scene.select(query, clock)?;
    records.sort_by_key(|record| record.id);
    if let Some(order) = order {
        records.sort_by(|a, b| order(a, b));
    }
    let mut waiting = HashMap::<_, Vec<_>>::default();
    for publisher in scene.open.iter() {
        let pause = publisher.activity().and_then(|it| it.notes.lock().pause(clock.now));
        if let Some(pause) = pause {
            waiting.entry(pause.subscriber).or_default().push(publisher.id());
        }
    }
    let row = |record: &Arc<Record>| Row {
        authorized_user: record.user.clone().filter(|_| wants_user),
        subscriptions_list: wants_subjects
            .then(|| scene.subscriptions(record).into_iter().map(|it| it.subject).collect()),
        subscriptions_list_detail: wants_detail.then(|| scene.subscriptions(record)),
        paused_by: scene.paused_by(record),
        pausing: waiting.remove(&record.id),
        ..Row::new(record, clock)
    };
    let rows: Vec<_> = records.iter().skip(paging.offset).take(paging.limit).map(row).collect();
    Ok(Connz {
        server_id: view.hub.info.server_id().to_owned(),
        now: clock.today(),
        num_connections: rows.len(),
        total: records.len(),
        paging,
        connections: rows,
    })
}

/// The connections that were open when the request came.
struct Scene<'a> {
    view: &'a View,
    open: Vec<Arc<Connection>>,
}

impl<'a> Scene<'a> {
    fn new(view: &'a View) -> Self {
        Self { view, open: view.connections() }
    }

    fn select(&self, query: &Parameters, clock: Clock) -> Result<Vec<Arc<Record>>, BadQuery> {
        let state = query.read("state", "open, closed or any", |text| {
            match &*text.to_ascii_lowercase() {
                "open" => Some((true, false)),
                "closed" => Some((false, true)),
                "any" | "all" => Some((true, true)),
                _ => None,
            }
        })?;
        let (wants_open, wants_closed) = state.unwrap_or((true, false));
        if let Some(sort @ ("stop" | "reason")) = query.text("sort").filter(|_| wants_open) {
            return Err(BadQuery(format!("sort={sort} needs state=closed")));
        }
        let (id, user) = (query.number("cid")?, query.text("user"));
        let subject = query.subject("filter_subject")?;

        // The history first: one that closes meanwhile is then missed, and not listed twice.
        let mut records = if wants_closed { self.view.ledger().history() } else { Vec::new() };
        let open = self.open.iter().filter(|_| wants_open);
        records.extend(open.filter_map(|it| Record::of_open(it, clock.now)).map(Arc::new));
        let hears = |record: &Record, subject| {
            let subscriptions = self.subscriptions(record);
            subscriptions.iter().any(|it| subject::matches(it.subject.as_bytes(), subject))
        };
        records.retain(|record| {
            id.is_none_or(|id| record.id == id as u64)
                && user.is_none_or(|user| record.user.as_deref() == Some(user))
                && subject.is_none_or(|subject| hears(record, subject))
        });
        Ok(records)
    }

    fn find(&self, id: u64) -> Option<&Connection> {
        Some(&self.open[self.open.binary_search_by_key(&id, |it| it.id()).ok()?])
    }

    fn subscriptions(&self, record: &Record) -> Vec<Detail> {
        if let Some(end) = &record.end {
            return end.subscriptions.clone();
        }
        let activity = self.find(record.id).and_then(Connection::activity);
        activity.iter().flat_map(|it| it.subscriptions()).map(|it| Detail::of(&it)).collect()
    }

    fn paused_by(&self, record: &Record) -> Option<PausedBy> {
        let pause = record.notes.pause(record.until).filter(|_| record.end.is_none())?;
        Some(PausedBy {
            cid: pause.subscriber,
            name: self.find(pause.subscriber).and_then(|it| it.name.get().cloned()),
            topic: Arc::clone(&self.view.hub.topics.table(&rcu::pin())[pause.topic].name),
        })
    }
}

impl Row {
    fn new(record: &Record, clock: Clock) -> Self {
        Self {
            cid: record.id,
            kind: "Client",
            r#type: if record.is_websocket { "websocket" } else { "nats" },
            ip: record.peer.ip().to_canonical(),
            port: record.peer.port(),
            start: clock.date(record.started),
            last_activity: clock.date(record.last_active),
            stop: record.end.as_ref().map(|_| clock.date(record.until)),
            reason: record.reason(),
            uptime: span(record.started, record.until),
            idle: span(record.last_active, record.until),
            pending_bytes: record.pending,
            in_msgs: record.in_msgs,
            out_msgs: record.out_msgs,
            in_bytes: record.in_bytes,
            out_bytes: record.out_bytes,
            subscriptions: record.subscriptions,
            name: record.name.clone(),
            lang: record.notes.lang.clone(),
            version: record.notes.version.clone(),
            authorized_user: None,
            subscriptions_list: None,
            subscriptions_list_detail: None,
            reason_detail: record.notes.violation.map(|violation| violation.to_string()),
            paused_seconds: seconds(record.paused),
            pausing_seconds: seconds(record.pausing),
            stalled_seconds: record.stalled_for.map(seconds),
            paused_by: None,
            pausing: None,
        }
    }
}
