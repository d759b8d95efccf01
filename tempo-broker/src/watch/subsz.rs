//! `/subsz`: the subscriptions.

use serde::Serialize;

use super::View;
use super::notation::Clock;
use super::query::{BadQuery, Paging, Parameters};
use crate::hub::Subscription;
use crate::subject;

#[derive(Serialize)]
pub(super) struct Subsz {
    server_id: String,
    now: String,
    num_subscriptions: u64,
    num_inserts: u64,
    num_removes: u64,
    total: usize,
    #[serde(flatten)]
    paging: Paging,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subscriptions_list: Vec<Detail>,
}

#[derive(Clone, Serialize)]
pub(super) struct Detail {
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    qgroup: Option<String>,
    sid: String,
    msgs: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<u64>,
    cid: u64,
}

impl Detail {
    pub fn of(subscription: &Subscription) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (msgs, max) = subscription.progress();
        Self {
            subject: text(subscription.pattern()),
            qgroup: subscription.queue().map(text),
            sid: text(&subscription.sid),
            msgs,
            max,
            cid: subscription.subscriber.id(),
        }
    }

    pub fn memory(&self) -> usize {
        let queue = self.qgroup.as_ref().map_or(0, String::len);
        size_of::<Self>() + self.subject.len() + queue + self.sid.len()
    }
}

pub(super) fn page(view: &View, query: &Parameters) -> Result<Subsz, BadQuery> {
    let (paging, test) = (query.paging()?, query.subject("test")?);
    let (mut total, mut subscriptions_list) = (0, Vec::new());
    if query.flag("subs")? {
        let connections = view.connections();
        let all =
            connections.iter().filter_map(|it| it.activity()).flat_map(|it| it.subscriptions());
        for found in all.filter(|it| test.is_none_or(|test| subject::matches(it.pattern(), test))) {
            subscriptions_list.extend(paging.includes(total).then(|| Detail::of(&found)));
            total += 1;
        }
    }
    let (num_inserts, num_removes) = view.hub.subscriptions.turnover();
    Ok(Subsz {
        server_id: view.hub.info.server_id().to_owned(),
        now: Clock::read().today(),
        num_subscriptions: num_inserts - num_removes,
        num_inserts,
        num_removes,
        total,
        paging,
        subscriptions_list,
    })
}
