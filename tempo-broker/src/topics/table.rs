//! The topics at one moment. Workers read it without locks, and a change replaces it whole.

use std::collections::VecDeque;
use std::ops::Index;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tempo_core::time::Nanos;

use super::map::TopicMap;
use super::term::{Generation, Term};
use super::topic::{Topic, TopicId};
use crate::routing::{Replies, is_inbox};
use crate::system;

/// The generations for which it is known exactly which terms they ended.
const HISTORY: usize = 64;

pub(crate) struct Table {
    pub generation: Generation,
    /// Unreserved traffic, the reserved topics in order, and then removed ones that still have a queue.
    pub(super) topics: Vec<Topic>,
    places: HashMap<TopicId, usize>,
    /// The topics' terms again, close together for the sake of the cache.
    terms: Vec<Term>,
    /// Its indices count the reserved topics.
    pub(super) patterns: TopicMap,
    /// The terms that each generation ended, latest first.
    history: VecDeque<Arc<HashSet<Term>>>,
    pub(super) stand_in: Topic,
    pub replies: Arc<Replies>,
}

/// Where a message travels, and why.
#[derive(Clone, Copy)]
pub(crate) struct Class {
    pub term: Term,
    pub is_reply: bool,
}

impl Table {
    pub(super) fn first(unreserved: Topic, stand_in: Topic) -> Self {
        Self {
            generation: 0,
            terms: vec![unreserved.term],
            topics: vec![unreserved],
            places: HashMap::default(),
            patterns: TopicMap::default(),
            history: VecDeque::new(),
            stand_in,
            replies: Arc::default(),
        }
    }

    /// The table that follows this one. If any terms have `ended`, it is the next generation.
    pub(super) fn next(
        &self,
        topics: Vec<Topic>,
        patterns: TopicMap,
        ended: HashSet<Term>,
    ) -> Self {
        let (mut generation, mut history) = (self.generation, self.history.clone());
        if !ended.is_empty() {
            generation = self.next_generation();
            history.push_front(Arc::new(ended));
            history.truncate(HISTORY);
        }
        let places = topics.iter().map(|topic| topic.id).zip(0..).collect();
        let terms = topics.iter().map(|topic| topic.term).collect();
        let (stand_in, replies) = (self.stand_in.clone(), Arc::clone(&self.replies));
        Self { generation, topics, places, terms, patterns, history, stand_in, replies }
    }

    pub(super) fn next_generation(&self) -> Generation {
        self.generation.saturating_add(1)
    }

    pub fn unreserved(&self) -> &Topic {
        &self.topics[0]
    }

    pub(super) fn reserved(&self) -> impl Iterator<Item = &Topic> {
        self.topics[1..].iter().filter(|topic| !topic.is_removed)
    }

    /// Unreserved traffic, and then the reserved topics.
    pub fn present(&self) -> impl Iterator<Item = &Topic> {
        self.topics.iter().filter(|topic| !topic.is_removed)
    }

    /// Their names and subjects.
    pub fn outline(&self) -> Vec<(String, Vec<String>)> {
        self.present().map(|topic| (topic.name.to_string(), topic.subjects.to_vec())).collect()
    }

    #[inline]
    pub fn has_reserved(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// Whether everything has been unreserved since the start.
    pub fn has_never_reserved(&self) -> bool {
        self.generation == 0
    }

    /// The term in which a message to `subject` travels.
    #[inline]
    pub fn classify(&self, subject: &[u8], now: Nanos) -> Class {
        let by_pattern = self.patterns.find(subject).map(|index| self.terms[index + 1]);
        // Naming another topic's subject for replies must not move that subject's traffic.
        let may_be_reply = by_pattern.is_none() || is_inbox(subject);
        let by_request = may_be_reply
            .then(|| self.replies.topic_of(subject, now))
            .flatten()
            .map(|id| &self[id])
            .filter(|topic| !topic.is_removed)
            .map(|topic| topic.term);
        match by_request.or(by_pattern) {
            Some(term) if !system::owns(subject) => Class { term, is_reply: by_request.is_some() },
            _ => Class { term: self.terms[0], is_reply: false },
        }
    }

    /// When `term` ended, if it has. For one that ended long ago this may be too early, which only
    /// makes more terms wait for it.
    pub fn end_of(&self, term: Term) -> Option<Generation> {
        let topic = &self[term.topic];
        (topic.term != term || topic.is_removed).then(|| {
            let age = self.history.iter().position(|ended| ended.contains(&term));
            age.map_or(term.began.saturating_add(1), |age| self.generation - age as Generation)
        })
    }
}

impl Index<TopicId> for Table {
    type Output = Topic;

    /// The topic, or the one that stands in for all that are gone.
    #[inline]
    fn index(&self, id: TopicId) -> &Topic {
        // Until a topic ahead of it is removed, its id is its place.
        match self.topics.get(id.0 as usize) {
            Some(topic) if topic.id == id => topic,
            _ => self.places.get(&id).map_or(&self.stand_in, |&place| &self.topics[place]),
        }
    }
}
