//! What a connection has published lately, and to whom. It says in which topic to read the
//! connection, and who would suffer if it were paused.

use std::sync::{Arc, Weak};

use tempo_core::time::Nanos;

use super::rules::{Demand, Harm, Patience};
use crate::connection::Connection;
use crate::topics::{Table, Term, Topic, TopicId};

/// How long ago "lately" may be.
const LATELY: Nanos = 3_000_000_000;
/// A topic's bytes count half after this long.
const HALF_LIFE: Nanos = 100_000_000;
/// A publisher whose socket has not been empty for this long asks for all it can get.
const INSATIABLE: Nanos = 20_000_000;
const MAX_TOPICS: usize = 8;
/// One healthy subscriber is enough to show harm, so a sample of them will do.
const MAX_WITNESSES: usize = 12;
const WITNESSES_PER_TURN: usize = 3;

#[derive(Default)]
pub(crate) struct Footprint {
    topics: Vec<Recent<(Term, usize)>>,
    /// Subscribers that were keeping up, and the topics that they got.
    witnesses: Vec<Recent<(Weak<Connection>, TopicId)>>,
    halved_at: Nanos,
    /// What the latest read found.
    pub demand: Demand,
    /// Since when every read has left input in the socket.
    pub backed_up_since: Option<Nanos>,
    pub(super) patience: Patience,
}

struct Recent<T> {
    what: T,
    at: Nanos,
}

impl Footprint {
    pub fn published(&mut self, term: Term, mut bytes: usize, topics: &Table, now: Nanos) {
        let halvings = now.saturating_sub(self.halved_at) / HALF_LIFE;
        if halvings > 0 {
            self.halved_at = now;
            self.topics.iter_mut().for_each(|recent| recent.what.1 >>= halvings.min(31));
        }

        if self.topics.iter().any(|seen| seen.what.0.began < term.began) {
            bytes += self.take_moved(term, topics);
        }
        let is_it = |seen: &(Term, _)| seen.0.topic == term.topic;
        note(&mut self.topics, MAX_TOPICS, is_it, || (term, 0), now).1 += bytes;
    }

    /// Traffic that has only moved to `term` must not look like two kinds of it. Returns its bytes.
    #[cold]
    fn take_moved(&mut self, term: Term, topics: &Table) -> usize {
        let has_moved = |seen: &mut Recent<(Term, usize)>| {
            let earlier = seen.what.0;
            earlier.began < term.began && topics.end_of(earlier).is_some_and(|at| at <= term.began)
        };
        self.topics.extract_if(.., has_moved).map(|seen| seen.what.1).sum()
    }

    /// Returns a function to call with each subscriber that is keeping up with `topic`.
    pub(super) fn witnesses(&mut self, topic: TopicId, now: Nanos) -> impl FnMut(&Arc<Connection>) {
        let mut left = WITNESSES_PER_TURN;
        move |subscriber| {
            if left > 0 {
                left -= 1;
                let is_it = |seen: &(Weak<_>, _)| {
                    seen.0.as_ptr() == Arc::as_ptr(subscriber) && seen.1 == topic
                };
                let new = || (Arc::downgrade(subscriber), topic);
                note(&mut self.witnesses, MAX_WITNESSES, is_it, new, now);
            }
        }
    }

    pub fn mixes_topics(&self, now: Nanos) -> bool {
        lately(&self.topics, now).nth(1).is_some()
    }

    /// The topic in whose turns to read. If any that it uses is inside its share, it is one of
    /// those, so that a flood on the same connection does not hold it up.
    pub fn reading_topic(&self, topics: &Table, now: Nanos) -> Option<TopicId> {
        let claim = |&(topic, bytes): &(&Topic, usize)| {
            (topic.is_inside_reservation(now), topic.is_conforming(now), bytes)
        };
        // Most connections use one topic, and then no claim is worked out.
        lately(&self.topics, now)
            .map(|&(term, bytes)| (&topics[term.topic], bytes))
            .filter(|(topic, _)| !topic.is_removed)
            .max_by(|one, other| claim(one).cmp(&claim(other)))
            .map(|(topic, _)| topic.id)
    }

    /// Who else would wait if its messages in `paused` did.
    pub(super) fn harm(&self, paused: TopicId, topics: &Table, now: Nanos) -> Harm {
        let harm_to = |topic: TopicId, asks_for_all: bool| {
            let is_promised = !asks_for_all && topics[topic].is_inside_reservation(now);
            if is_promised { Harm::Reservation } else { Harm::Others }
        };
        // A trickle beside the flood waits with it, whoever it is for.
        let most = lately(&self.topics, now).map(|&(_, bytes)| bytes).max().unwrap_or(0);
        let trickles = lately(&self.topics, now)
            .filter(|&&(term, bytes)| term.topic != paused && bytes < most / 8)
            .map(|&(term, _)| harm_to(term.topic, false));
        // A subscriber with a backlog of its own has something to read meanwhile.
        let insatiable = self.backed_up_since.is_some_and(|since| now > since + INSATIABLE);
        let starved = lately(&self.witnesses, now)
            .filter(|(witness, _)| {
                witness.upgrade().is_some_and(|w| w.output().outbox.is_keeping_up())
            })
            .map(|&(_, topic)| harm_to(topic, insatiable));
        trickles.chain(starved).max().unwrap_or(Harm::Nobody)
    }
}

fn lately<T>(list: &[Recent<T>], now: Nanos) -> impl Iterator<Item = &T> {
    list.iter().filter(move |recent| now < recent.at + LATELY).map(|recent| &recent.what)
}

/// Finds or adds an entry, in place of the oldest if the list is full, and marks it as seen now.
fn note<T>(
    list: &mut Vec<Recent<T>>,
    most: usize,
    is_it: impl Fn(&T) -> bool,
    new: impl FnOnce() -> T,
    now: Nanos,
) -> &mut T {
    let index = list.iter().position(|recent| is_it(&recent.what)).unwrap_or_else(|| {
        if list.len() == most {
            list.swap_remove((0..most).min_by_key(|&index| list[index].at).unwrap_or(0));
        }
        list.push(Recent { what: new(), at: now });
        list.len() - 1
    });
    list[index].at = now;
    &mut list[index].what
}
