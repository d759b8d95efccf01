//! Whether each topic is getting what it was promised.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;
use tempo_core::time;

use super::{Interval, NOTABLE_PAUSE};
use crate::stats::TopicStats;
use crate::watch::promises::Topic;

/// How a topic is doing, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    NotGuaranteed,
    Dropping,
    Paused,
    Flooding,
    Capped,
    Queueing,
    Kept,
    Idle,
}

#[derive(Serialize)]
pub(super) struct TopicRow<'a> {
    pub name: &'a str,
    pub is_reserved: bool,
    pub is_conforming: bool,
    pub state: State,
    reason: Option<&'a str>,
    pub rate: f64,
    promised_rate: Option<f64>,
    headroom: Option<f64>,
    share: f64,
    pub used: f64,
    queued_bytes: usize,
    mean_wait: f64,
    paused: f64,
    drop_rate: f64,
}

impl Interval<'_> {
    /// The worst first, and then the busiest.
    pub fn topics(&self) -> Vec<TopicRow<'_>> {
        let earlier = self.before.promises.topics.iter().map(|it| (&*it.stats.name, &it.stats));
        let earlier: HashMap<_, _> = earlier.collect();
        let row = |topic| self.topic(topic, &earlier);
        let mut rows: Vec<_> = self.after.promises.topics.iter().map(row).collect();
        // Rows that are equally well keep their places, so that the eye can follow them.
        rows.sort_by_key(|row| (row.state, Reverse((row.used / 10.0) as u8)));
        rows
    }

    fn topic<'t>(&self, topic: &'t Topic, earlier: &HashMap<&str, &TopicStats>) -> TopicRow<'t> {
        let (stats, promise) = (&topic.stats, topic.promise.as_ref());
        let before = earlier.get(&*stats.name);
        let growth = |count: fn(&TopicStats) -> u64| {
            self.per_second(before.map_or(0, |before| count(before)), count(stats))
        };
        let (rate, drop_rate) = (growth(|it| it.received), growth(TopicStats::lost));
        let paused = growth(|it| time::nanos(it.time_paused)) / 1e9;
        let used = growth(|it| time::nanos(it.usage.time_used)) / 1e9;
        let waited = growth(|it| time::nanos(it.usage.time_waited)) / 1e9;
        let turns = growth(|it| it.usage.turns);
        let has_cap =
            promise.is_some_and(|it| it.rate_limit.is_some() || it.bandwidth_limit.is_some());
        let state = match () {
            _ if promise.is_some_and(|promise| !promise.guaranteed) => State::NotGuaranteed,
            _ if drop_rate > 0.0 => State::Dropping,
            _ if paused > NOTABLE_PAUSE => State::Paused,
            _ if !stats.usage.conforming => State::Flooding,
            _ if has_cap && stats.queued_bytes > 0 => State::Capped,
            _ if rate == 0.0 && stats.queued_bytes == 0 => State::Idle,
            _ if !stats.usage.stable => State::Queueing,
            _ => State::Kept,
        };
        TopicRow {
            name: &stats.name,
            is_reserved: promise.is_some(),
            is_conforming: stats.usage.conforming,
            state,
            reason: promise.and_then(|promise| promise.reason.as_deref()),
            rate,
            promised_rate: promise.and_then(|promise| promise.rate),
            headroom: promise.and_then(|promise| promise.headroom),
            share: topic.share(),
            used: 100.0 * used / self.view.workers as f64,
            queued_bytes: stats.queued_bytes,
            mean_wait: if turns > 0.0 { waited / turns } else { 0.0 },
            paused,
            drop_rate,
        }
    }
}
