//! An allow or deny list, made quick to ask.

use foldhash::HashMap;

use crate::subject::{self, ANY_TAIL, ANY_TOKEN};

/// So many rules are tried one by one. A guess at what a few look-ups by hash would cost.
pub(super) const FEW: usize = 8;

pub(super) struct Rule {
    /// Its first few bytes and a mask for them, which turn most subjects away in one comparison.
    start: (u64, u64),
    pieces: Vec<Piece>,
    pattern: Box<[u8]>,
    /// The queue groups to which it is limited.
    queue: Option<Box<[u8]>>,
}

/// A stretch of a pattern without wildcards, dots included, and what follows it.
type Piece = (Box<[u8]>, Then);

enum Then {
    AnyToken,
    AnyTail,
    End,
}

pub(super) enum Patterns {
    Few(Vec<Rule>),
    ByHead(ByHead),
}

pub(super) struct ByHead {
    rules: HashMap<Box<[u8]>, Vec<Rule>>,
    longest: usize,
}

impl Rule {
    fn new(text: &str) -> Self {
        let (pattern, queue) = text.split_once(' ').map_or((text, None), |(p, q)| (p, Some(q)));
        let pieces = pieces(pattern.as_bytes());
        let head = &pieces[0].0;
        Self {
            start: (first_word(head), first_word(&[0xff; 8][..head.len().min(8)])),
            pieces,
            pattern: pattern.as_bytes().into(),
            queue: queue.map(|queue| queue.as_bytes().into()),
        }
    }

    pub fn names_queue(&self) -> bool {
        self.queue.is_some()
    }

    /// Whether it holds for a subscription in `queue`, or in none.
    #[inline]
    pub fn holds_in(&self, queue: Option<&[u8]>) -> bool {
        self.queue.as_ref().is_none_or(|own| queue.is_some_and(|it| subject::matches(own, it)))
    }

    /// Whether it selects all that `pattern` does, given that it matches `pattern` as a subject.
    pub fn covers(&self, pattern: &[u8]) -> bool {
        self.is_open() || subject::tokens(pattern).last() != Some(ANY_TAIL)
    }

    /// Whether it ends in `>`, and so also matches whatever goes on from a subject that it matches.
    pub fn is_open(&self) -> bool {
        subject::tokens(&self.pattern).last() == Some(ANY_TAIL)
    }

    /// False only if it matches no subject that begins with the tokens and dots of `stem`.
    pub fn may_follow(&self, stem: &[u8]) -> bool {
        let stem = stem.strip_suffix(b".").into_iter().flat_map(subject::tokens);
        subject::tokens(&self.pattern).zip(stem).all(|(a, b)| a == b || subject::is_wildcard(a))
    }

    /// Whether some subject matches both it and `pattern`.
    pub fn overlaps(&self, pattern: &[u8]) -> bool {
        let (mut own, mut other) = (subject::tokens(&self.pattern), subject::tokens(pattern));
        loop {
            match (own.next(), other.next()) {
                (None, None) | (Some(ANY_TAIL), Some(_)) | (Some(_), Some(ANY_TAIL)) => {
                    return true;
                }
                (Some(a), Some(b)) if a == b || a == ANY_TOKEN || b == ANY_TOKEN => {}
                _ => return false,
            }
        }
    }

    #[inline(always)]
    pub fn matches(&self, mut subject: &[u8]) -> bool {
        for (text, then) in &self.pieces {
            let Some((start, rest)) = subject.split_at_checked(text.len()) else { return false };
            subject = match then {
                _ if !text.is_empty() && !subject::is_same(start, text) => return false,
                Then::AnyToken => &rest[rest.iter().take_while(|&&byte| byte != b'.').count()..],
                Then::AnyTail => return true,
                Then::End => rest,
            };
        }
        subject.is_empty()
    }
}

fn pieces(pattern: &[u8]) -> Vec<Piece> {
    let (mut pieces, mut from, mut at) = (Vec::new(), 0, 0);
    for token in subject::tokens(pattern) {
        if subject::is_wildcard(token) {
            let then = if token == ANY_TAIL { Then::AnyTail } else { Then::AnyToken };
            pieces.push((pattern[from..at].into(), then));
            from = at + token.len();
        }
        at += token.len() + 1;
    }
    pieces.push((pattern[from..].into(), Then::End));
    pieces
}

/// The first eight bytes, or all of them and then zeros.
#[inline(always)]
fn first_word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

impl Patterns {
    pub fn new(texts: &[String]) -> Self {
        let rules = texts.iter().map(|text| Rule::new(text));
        if texts.len() <= FEW {
            return Self::Few(rules.collect());
        }
        let mut by_head = HashMap::<Box<[u8]>, Vec<_>>::default();
        rules.for_each(|rule| by_head.entry(rule.pieces[0].0.clone()).or_default().push(rule));
        let longest = by_head.keys().map(|head| head.len()).max().unwrap_or(0);
        Self::ByHead(ByHead { rules: by_head, longest })
    }

    pub fn is_short(&self) -> bool {
        matches!(self, Self::Few(_))
    }

    /// Its rules in their order, if it is short.
    #[inline]
    pub fn few(&self) -> &[Rule] {
        if let Self::Few(rules) = self { rules } else { &[] }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Few(rules) if rules.is_empty())
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        let (few, many) = match self {
            Self::Few(rules) => (Some(rules), None),
            Self::ByHead(by_head) => (None, Some(by_head.rules.values())),
        };
        few.into_iter().chain(many.into_iter().flatten()).flatten()
    }

    /// Whether any of the rules that match `subject` is `wanted`.
    #[inline(always)]
    pub fn any(&self, subject: &[u8], wanted: impl Fn(&Rule) -> bool) -> bool {
        match self {
            Self::Few(rules) => any_of(rules, subject, &wanted),
            Self::ByHead(by_head) => any_by_head(by_head, subject, &wanted),
        }
    }
}

#[inline(always)]
fn any_of(rules: &[Rule], subject: &[u8], wanted: &impl Fn(&Rule) -> bool) -> bool {
    let word = first_word(subject);
    rules
        .iter()
        .any(|rule| word & rule.start.1 == rule.start.0 && rule.matches(subject) && wanted(rule))
}

#[inline(never)]
fn any_by_head(by_head: &ByHead, subject: &[u8], wanted: &impl Fn(&Rule) -> bool) -> bool {
    // No longer prefix can be a head, and to hash them all would take quadratic time.
    let start = &subject[..subject.len().min(by_head.longest)];
    let after_dots = memchr::memchr_iter(b'.', start).map(|dot| dot + 1);
    let heads = after_dots.chain([start.len(), 0]);
    heads
        .filter_map(|head| by_head.rules.get(&subject[..head]))
        .any(|it| any_of(it, subject, wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_long_lists_match_as_their_patterns_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut words = |tokens: &[&str], last: &[&str]| {
            let mut words =
                Vec::from_iter((0..random.usize(..4)).map(|_| tokens[random.usize(..4)]));
            words.push(last[random.usize(..4)]);
            words.join(".")
        };
        for round in 0..20_000 {
            let pattern = |_| words(&["a", "abcdefg", "a*", "*"], &["a", "ab", "*", ">"]);
            let texts = Vec::from_iter((0..round % (2 * FEW)).map(pattern));
            let subject = words(&["a", "abcdefg", "a*", ""], &["a", "ab", "*", ""]);
            let expected =
                texts.iter().any(|it| subject::matches(it.as_bytes(), subject.as_bytes()));
            let found = Patterns::new(&texts).any(subject.as_bytes(), |_| true);
            assert_eq!(found, expected, "{subject} in {texts:?}");
        }
    }
}
