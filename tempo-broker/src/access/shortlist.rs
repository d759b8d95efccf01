//! Judges one turn's publishes by only those rules that can tell its subjects apart.
//!
//! A publisher's subjects mostly begin alike, and their common stem settles most rules. The stem
//! only ever gets shorter, so the rules are sifted a few times a turn at most.

use smallvec::SmallVec;

use super::Rights;
use super::patterns::{FEW, Patterns, Rule};
use crate::subject;

type Rules<'a> = SmallVec<[&'a Rule; FEW]>;

pub(crate) struct Shortlist<'a> {
    pub(super) rights: &'a Rights,
    /// The first subject, until there is a second. Then the tokens that all begin with, and their dots.
    stem: &'a [u8],
    /// Lists that are long are looked up by hash, and never sifted.
    sifted: Option<Sifted<'a>>,
}

struct Sifted<'a> {
    /// `None` if the stem is enough to be allowed.
    allow: Option<Rules<'a>>,
    deny: Rules<'a>,
}

impl<'a> Shortlist<'a> {
    pub fn new(rights: &'a Rights) -> Self {
        Self { rights, stem: &[], sifted: None }
    }

    /// As [`Rights::may_publish`].
    #[inline(always)]
    pub(super) fn may_publish(&mut self, subject: &'a [u8]) -> bool {
        let has_stem = |start| subject::is_same(start, self.stem);
        match &self.sifted {
            Some(Sifted { allow, deny })
                if subject.get(..self.stem.len()).is_some_and(has_stem) =>
            {
                let any = |rules: &Rules| rules.iter().any(|rule| rule.matches(subject));
                allow.as_ref().is_none_or(any) && !any(deny)
            }
            _ => self.widen(subject),
        }
    }

    #[inline(never)]
    fn widen(&mut self, subject: &'a [u8]) -> bool {
        let lists = &self.rights.publish;
        if self.stem.is_empty() {
            self.stem = subject;
        } else if lists.allow.iter().chain([&lists.deny]).all(Patterns::is_short) {
            let common = self.stem.iter().zip(subject).take_while(|(a, b)| a == b).count();
            let end = memchr::memrchr(b'.', &subject[..common]).map_or(0, |dot| dot + 1);
            let stem = &subject[..end];
            let sift = |list: &'a Patterns| list.rules().filter(|it| it.may_follow(stem)).collect();
            let unsettled = |list: &&Patterns| !list.any(stem, Rule::is_open);
            let allow = lists.allow.as_ref().filter(unsettled).map(sift);
            (self.stem, self.sifted) = (stem, Some(Sifted { allow, deny: sift(&lists.deny) }));
        }
        self.rights.may_publish(subject)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::Edition;
    use crate::config::{Permission, UserConfig};

    #[test]
    fn it_agrees_with_the_whole_lists() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut texts = |most: usize, tokens: &[&str], last: &[&str]| {
            Vec::from_iter((0..random.usize(..most)).map(|_| {
                let depth = random.usize(..4);
                let mut words = Vec::from_iter((0..depth).map(|_| tokens[random.usize(..4)]));
                words.push(last[random.usize(..4)]);
                words.join(".")
            }))
        };
        let mut verdicts = [0; 2];
        for round in 0..50_000 {
            let mut list = |most| texts(most, &["a", "a", "ab", "*"], &["a", "ab", "*", ">"]);
            let publish = Permission { allow: (round % 4 > 0).then(|| list(11)), deny: list(4) };
            let user = UserConfig { publish, ..UserConfig::default() };
            let rights = Rights::new(&user, Edition::default());
            let subjects = texts(8, &["a", "a", "ab", ""], &["a", "ab", "b", ""]);
            let mut shortlist = Shortlist::new(&rights);
            for subject in subjects.iter().map(String::as_bytes) {
                let expected = rights.may_publish(subject);
                assert_eq!(shortlist.may_publish(subject), expected, "{subjects:?} for {user:?}");
                verdicts[usize::from(expected)] += 1;
            }
        }
        assert!(verdicts.iter().all(|&cases| cases > 10_000), "{verdicts:?}");
    }
}
