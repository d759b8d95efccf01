//! Finds patterns of different topics that share a subject while neither is more specific.
//!
//! If two patterns overlap at all, whether one contains the other depends only on their *shapes*:
//! their lengths and where their wildcards are. So patterns are grouped by shape, and each pair of
//! shapes that could be ambiguous is hash-joined on the positions where both have literals. That
//! costs patterns × shapes, and even a huge configuration has few shapes.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::TopicConfig;
use crate::subject::{ANY_TAIL, is_wildcard, tokens};

/// The most tokens in a topic's pattern: a [`Shape`] has one bit for each.
pub(super) const MAX_TOKENS: usize = u64::BITS as usize;

/// The pattern `topics[topic].subjects[index]`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PatternId {
    pub(super) topic: usize,
    pub(super) index: usize,
}

/// Two ambiguous patterns, the earlier first. All patterns must be valid.
pub(super) fn find_ambiguity(topics: &[&TopicConfig]) -> Option<(PatternId, PatternId)> {
    let mut groups = BTreeMap::<Shape, Vec<Pattern>>::new();
    for (topic, config) in topics.iter().enumerate() {
        for (index, text) in config.subjects.iter().enumerate() {
            let (id, text) = (PatternId { topic, index }, text.as_bytes());
            groups.entry(Shape::of(text)).or_default().push(Pattern { id, text });
        }
    }
    groups.iter().find_map(|(a, left)| {
        groups
            .range(a..)
            .filter(|(b, _)| a.could_be_ambiguous_with(b))
            .find_map(|(b, right)| join(left, right, a.literals & b.literals))
    })
}

/// How many shapes `patterns` have. They need not be valid.
pub(crate) fn count_shapes<'p>(patterns: impl Iterator<Item = &'p [u8]>) -> usize {
    patterns.map(Shape::of).collect::<HashSet<_>>().len()
}

/// Two patterns of different topics, one from each side, that agree at all of `positions`.
fn join(left: &[Pattern], right: &[Pattern], positions: u64) -> Option<(PatternId, PatternId)> {
    // Two topics for each key are enough: one of them differs from any topic on the right.
    let mut seen = HashMap::<_, SmallVec<[PatternId; 2]>>::default();
    for pattern in left {
        let ids = seen.entry(pattern.tokens_at(positions)).or_default();
        if ids.len() < 2 && ids.iter().all(|id| id.topic != pattern.id.topic) {
            ids.push(pattern.id);
        }
    }
    right.iter().find_map(|pattern| {
        let ids = seen.get(&pattern.tokens_at(positions))?;
        let other = *ids.iter().find(|id| id.topic != pattern.id.topic)?;
        Some((other.min(pattern.id), other.max(pattern.id)))
    })
}

struct Pattern<'a> {
    id: PatternId,
    text: &'a [u8],
}

impl Pattern<'_> {
    fn tokens_at(&self, positions: u64) -> Vec<&[u8]> {
        tokens(self.text)
            .enumerate()
            .filter_map(|(position, token)| (positions >> position & 1 == 1).then_some(token))
            .collect()
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Shape {
    /// Bit `n` is set if token `n` is not a wildcard.
    literals: u64,
    /// The fewest tokens in a matching subject.
    shortest: usize,
    /// The most tokens in a matching subject.
    longest: usize,
}

impl Shape {
    fn of(pattern: &[u8]) -> Self {
        let mut shape = Self { literals: 0, shortest: 0, longest: 0 };
        for (position, token) in tokens(pattern).take(MAX_TOKENS).enumerate() {
            shape.literals |= u64::from(!is_wildcard(token)) << position;
            shape.shortest = position + 1;
            shape.longest = if token == ANY_TAIL { usize::MAX } else { position + 1 };
        }
        shape
    }

    fn could_be_ambiguous_with(&self, other: &Self) -> bool {
        let lengths_meet = self.shortest <= other.longest && other.shortest <= self.longest;
        // If each contains the other, the patterns are the same. If neither does, they cross.
        lengths_meet && self.contains(other) == other.contains(self)
    }

    fn contains(&self, other: &Self) -> bool {
        self.literals & !other.literals == 0
            && self.shortest <= other.shortest
            && other.longest <= self.longest
    }
}
