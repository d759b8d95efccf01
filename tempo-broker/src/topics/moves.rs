//! Works out which topics a change takes subjects from, or gives subjects to.

use std::sync::Arc;

use foldhash::HashSet;

use super::map::TopicMap;
use super::table::Table;
use super::topic::{Topic, TopicId};
use crate::routing::could_match_inbox;

/// The topics that gain or lose a subject if `topics`, with their `patterns`, follow `old`.
pub(super) fn touched(old: &Table, topics: &[Topic], patterns: &TopicMap) -> HashSet<TopicId> {
    let mut touched = HashSet::default();
    // Topics' patterns overlap only by nesting. So what a pattern takes or gives up belongs, on the
    // other side of the change, to the narrowest pattern around it, or to another that changes.
    let mut trade = |topic: &Topic, others: &[Topic], their_patterns: &TopicMap| {
        touched.insert(topic.id);
        for pattern in topic.subjects.iter() {
            let around = their_patterns.find_around(pattern.as_bytes());
            touched.insert(others[around.map_or(0, |index| index + 1)].id);
        }
    };
    for topic in &topics[1..] {
        let before = &old[topic.id];
        if !Arc::ptr_eq(&before.subjects, &topic.subjects) {
            trade(topic, &old.topics, &old.patterns);
            if !before.is_removed {
                trade(before, topics, patterns);
            }
        }
    }
    let staying: HashSet<_> = topics.iter().map(|topic| topic.id).collect();
    let removed: Vec<_> = old.reserved().filter(|topic| !staying.contains(&topic.id)).collect();
    removed.iter().for_each(|topic| trade(topic, topics, patterns));

    // The replies to a removed topic's requests go back to where their subjects put them.
    if !removed.is_empty() {
        let takes_inboxes =
            |topic: &&Topic| topic.subjects.iter().any(|p| could_match_inbox(p.as_bytes()));
        touched.extend(topics.iter().filter(takes_inboxes).map(|topic| topic.id));
        touched.insert(TopicId::UNRESERVED);
    }
    touched
}
