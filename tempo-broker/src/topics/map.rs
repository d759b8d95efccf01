//! Finds the topic that a subject belongs to.

use foldhash::HashMap;

use crate::subject::{ANY_TAIL, ANY_TOKEN, tokens};

/// The topics' patterns, as a trie with one level for each token.
///
/// Where patterns of two topics overlap, validation has made sure that one lies inside the other.
/// So the first match found by trying a literal, then `*`, then `>` is the most specific one.
#[derive(Debug, Default)]
pub(crate) struct TopicMap {
    root: Node,
}

#[derive(Debug, Default)]
struct Node {
    literals: HashMap<Box<[u8]>, Node>,
    any_token: Option<Box<Node>>,
    /// The topic of the pattern that goes on from here with `>`.
    any_tail: Option<usize>,
    /// The topic of the pattern that ends here.
    end: Option<usize>,
}

impl TopicMap {
    /// Indexes the validated patterns of each topic.
    pub(crate) fn new<'p>(topics: impl Iterator<Item = &'p [String]>) -> Self {
        let mut root = Node::default();
        for (index, patterns) in topics.enumerate() {
            for pattern in patterns {
                root.insert(pattern.as_bytes(), index);
            }
        }
        Self { root }
    }

    /// Whether every subject is unreserved.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        let root = &self.root;
        root.literals.is_empty() && root.any_token.is_none() && root.any_tail.is_none()
    }

    /// The index of the topic with the most specific pattern that matches `subject`.
    #[inline]
    pub(crate) fn find(&self, subject: &[u8]) -> Option<usize> {
        self.root.find::<false>(tokens(subject))
    }

    /// The index of the topic with the most specific pattern that matches all that `pattern` does.
    pub(crate) fn find_around(&self, pattern: &[u8]) -> Option<usize> {
        self.root.find::<true>(tokens(pattern))
    }
}

impl Node {
    fn insert(&mut self, pattern: &[u8], topic: usize) {
        let mut node = self;
        for token in tokens(pattern) {
            node = match token {
                ANY_TAIL => {
                    node.any_tail = Some(topic);
                    return;
                }
                ANY_TOKEN => node.any_token.get_or_insert_default(),
                literal => node.literals.entry(literal.into()).or_default(),
            };
        }
        node.end = Some(topic);
    }

    /// Recurses only as deep as the longest pattern, which validation holds to 64 tokens.
    fn find<'s, const IS_PATTERN: bool>(
        &self,
        mut rest: impl Iterator<Item = &'s [u8]> + Clone,
    ) -> Option<usize> {
        let Some(token) = rest.next() else {
            return self.end;
        };
        if IS_PATTERN && token == ANY_TAIL {
            return self.any_tail;
        }
        self.literals
            .get(token)
            .and_then(|next| next.find::<IS_PATTERN>(rest.clone()))
            .or_else(|| self.any_token.as_ref()?.find::<IS_PATTERN>(rest))
            .or(self.any_tail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, TopicConfig};
    use crate::subject::matches;

    fn topics(patterns: &[impl AsRef<str>]) -> Vec<TopicConfig> {
        let topic =
            |(i, pattern): (usize, &str)| TopicConfig::new(format!("t{i}"), [pattern], 0.001);
        patterns.iter().map(AsRef::as_ref).enumerate().map(topic).collect()
    }

    fn map_of(topics: &[TopicConfig]) -> TopicMap {
        TopicMap::new(topics.iter().map(|topic| &topic.subjects[..]))
    }

    /// Every way to join one to `longest` of the tokens.
    fn joinings(tokens: &[&str], longest: usize) -> Vec<String> {
        let mut all: Vec<String> = tokens.iter().map(|token| token.to_string()).collect();
        if longest > 1 {
            for rest in joinings(tokens, longest - 1) {
                all.extend(tokens.iter().map(|token| format!("{token}.{rest}")));
            }
        }
        all
    }

    #[test]
    fn the_most_specific_pattern_wins() {
        let map = map_of(&topics(&["a.>", "a.*", "a.b", "a.b.c.d"]));
        assert_eq!(map.find(b"a.b"), Some(2));
        assert_eq!(map.find(b"a.x"), Some(1));
        assert_eq!(map.find(b"a.b.c"), Some(0));
        assert_eq!(map.find(b"a.b.c.d"), Some(3));
        assert_eq!(map.find(b"a"), None);
        assert_eq!(map.find(b""), None);
    }

    #[test]
    fn is_empty_only_without_topics() {
        assert!(map_of(&[]).is_empty());
        for pattern in ["a", "*", ">"] {
            assert!(!map_of(&topics(&[pattern])).is_empty());
        }
    }

    #[test]
    fn a_subject_may_have_far_more_tokens_than_any_pattern() {
        let map = map_of(&topics(&["a.".repeat(63) + ">"]));
        assert_eq!(map.find(("a.".repeat(500_000) + "a").as_bytes()), Some(0));
    }

    /// Treats each pattern as the set of subjects that it matches, and works out from the sets
    /// alone whether the topics are ambiguous and, if not, which one each subject belongs to.
    #[test]
    fn validation_and_lookup_agree_with_set_theory() {
        let subjects = joinings(&["a", "b", "c"], 4);
        let mut patterns = joinings(&["a", "b", "*", ">"], 3);
        patterns.retain(|pattern| !pattern.contains(">."));
        let matched_by = |pattern: &&String| {
            let bit =
                |subject: &String| u128::from(matches(pattern.as_bytes(), subject.as_bytes()));
            subjects.iter().enumerate().map(|(i, subject)| bit(subject) << i).sum::<u128>()
        };
        let clash = |a: u128, b: u128| a & b != 0 && (a & b == a) == (a & b == b);

        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let chosen: Vec<_> =
                (0..rng.usize(2..7)).map(|_| rng.choice(&patterns).unwrap()).collect();
            let sets: Vec<u128> = chosen.iter().map(matched_by).collect();
            let ambiguous = (0..sets.len()).any(|i| (0..i).any(|j| clash(sets[i], sets[j])));
            let config = Config { topics: topics(&chosen), ..Config::default() };
            assert_eq!(config.validate().is_err(), ambiguous, "{chosen:?}");
            if ambiguous {
                continue;
            }
            let map = map_of(&config.topics);
            for (i, subject) in subjects.iter().enumerate() {
                let smallest = (0..sets.len())
                    .filter(|&topic| sets[topic] >> i & 1 == 1)
                    .min_by_key(|&topic| sets[topic].count_ones());
                assert_eq!(map.find(subject.as_bytes()), smallest, "{subject} in {chosen:?}");
            }
        }
    }
}
