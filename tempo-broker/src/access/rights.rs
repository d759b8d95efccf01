//! What one user may do, and what its allow and deny lists mean.

use super::Edition;
use super::patterns::{Patterns, Rule};
use crate::config::{Permission, Responses, UserConfig};
use crate::subject;

pub(crate) struct Rights {
    /// The edition that installs them. They can be seen a moment before it begins.
    pub(super) since: Edition,
    pub(super) is_admin: bool,
    pub(super) may_monitor: bool,
    pub(super) publish: Lists,
    subscribe: Lists,
    pub(super) responses: Option<Responses>,
}

pub(super) struct Lists {
    pub allow: Option<Patterns>,
    pub deny: Patterns,
}

/// What has to be asked of each message for a subscription that is allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Screening {
    Nothing,
    /// Whether it matches the rule at this place in a short deny list.
    OneRule(usize),
    Everything,
}

impl From<&Permission> for Lists {
    fn from(Permission { allow, deny }: &Permission) -> Self {
        Self { allow: allow.as_deref().map(Patterns::new), deny: Patterns::new(deny) }
    }
}

impl Rights {
    pub(super) fn new(user: &UserConfig, since: Edition) -> Self {
        let mut publish = Lists::from(&user.publish);
        if user.allow_responses.is_some() {
            publish.allow.get_or_insert_with(|| Patterns::new(&[]));
        }
        Self {
            since,
            is_admin: user.admin,
            may_monitor: user.admin || user.monitor,
            publish,
            subscribe: Lists::from(&user.subscribe),
            responses: user.allow_responses,
        }
    }

    pub fn limits_publishing(&self) -> bool {
        self.publish.allow.is_some() || !self.publish.deny.is_empty()
    }

    /// How far it may answer on `reply`, if it is asked to. No request opens what it is denied.
    pub(super) fn may_answer(&self, reply: &[u8]) -> Option<Responses> {
        self.responses.filter(|_| !self.publish.deny.any(reply, |_| true))
    }

    #[inline]
    pub fn may_publish(&self, subject: &[u8]) -> bool {
        let Lists { allow, deny } = &self.publish;
        allow.as_ref().is_none_or(|allow| allow.any(subject, |_| true))
            && !deny.any(subject, |_| true)
    }

    /// A pattern that is only partly denied is allowed, and [hears](Self::may_hear) the rest.
    pub fn may_subscribe(&self, pattern: &[u8], queue: Option<&[u8]>) -> bool {
        let Lists { allow, deny } = &self.subscribe;
        allow
            .as_ref()
            .is_none_or(|allow| allows(allow, pattern, queue, |rule| rule.covers(pattern)))
            && !deny.any(pattern, |rule| rule.holds_in(queue))
    }

    /// Whether a subscription that is allowed may have a message on `subject`. It may if a
    /// subscription to that very subject would be allowed.
    #[inline(always)]
    pub(super) fn lets_through(&self, subject: &[u8], queue: Option<&[u8]>, by: Screening) -> bool {
        match by {
            Screening::Nothing => true,
            Screening::OneRule(place) => !self.denial(place).matches(subject),
            Screening::Everything => self.may_hear(subject, queue),
        }
    }

    #[inline]
    pub(super) fn denial(&self, place: usize) -> &Rule {
        &self.subscribe.deny.few()[place]
    }

    fn may_hear(&self, subject: &[u8], queue: Option<&[u8]>) -> bool {
        let Lists { allow, deny } = &self.subscribe;
        !deny.any(subject, |rule| rule.holds_in(queue))
            && (queue.is_none()
                || allow.as_ref().is_none_or(|it| allows(it, subject, queue, |_| true)))
    }

    pub(super) fn screening(&self, pattern: &[u8], queue: Option<&[u8]>) -> Screening {
        let Lists { allow, deny } = &self.subscribe;
        let touches = |rule: &Rule| subject::has_wildcards(pattern) && rule.overlaps(pattern);
        let is_for_other_groups = |rule: &&Rule| queue.is_some() && !rule.holds_in(queue);
        let mut closed = allow.iter().flat_map(Patterns::rules).filter(is_for_other_groups);
        let mut denials =
            deny.rules().enumerate().filter(|(_, it)| it.holds_in(queue) && touches(it));
        match (denials.next(), denials.next()) {
            _ if self.responses.is_some() || closed.any(touches) => Screening::Everything,
            (None, _) => Screening::Nothing,
            (Some((place, _)), None) if deny.is_short() => Screening::OneRule(place),
            _ => Screening::Everything,
        }
    }
}

/// Where rules name queue groups for a subject, a plain one does not open the other groups.
fn allows(
    allow: &Patterns,
    subject: &[u8],
    queue: Option<&[u8]>,
    is_enough: impl Fn(&Rule) -> bool,
) -> bool {
    let by_queue = queue.is_some() && allow.any(subject, Rule::names_queue);
    allow.any(subject, |rule| {
        rule.names_queue() == by_queue && rule.holds_in(queue) && is_enough(rule)
    })
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn words(random: &mut Rng, tokens: &[&str], last: &[&str]) -> String {
        let mut words =
            Vec::from_iter((0..random.usize(..3)).map(|_| *random.choice(tokens).unwrap()));
        words.push(random.choice(last).unwrap());
        words.join(".")
    }

    fn pattern(random: &mut Rng) -> String {
        words(random, &["a", "b", "*"], &["a", "b", "*", ">"])
    }

    fn list(random: &mut Rng, most: usize) -> Vec<String> {
        let len = random.usize(..most);
        (0..len).map(|_| pattern(random) + random.choice(["", "", " v1", " v2"]).unwrap()).collect()
    }

    #[test]
    fn a_wildcard_hears_just_what_a_literal_subscription_would() {
        let (random, mut seen) = (&mut Rng::with_seed(1), [0; 3]);
        for _ in 0..50_000 {
            let subscribe = Permission { allow: Some(list(random, 12)), deny: list(random, 3) };
            let user = UserConfig { subscribe, ..UserConfig::default() };
            let (rights, queue) =
                (Rights::new(&user, Edition::NONE), random.bool().then_some(&b"v1"[..]));
            let (wide, narrow) = (pattern(random), words(random, &["a", "b"], &["a", "b"]));
            let (pattern, subject) = (wide.as_bytes(), narrow.as_bytes());
            if subject::matches(pattern, subject) && rights.may_subscribe(pattern, queue) {
                let screening = rights.screening(pattern, queue);
                let is_screened = screening != Screening::Nothing;
                let hears = rights.lets_through(subject, queue, screening);
                assert_eq!(
                    hears,
                    rights.may_subscribe(subject, queue),
                    "{narrow} by {wide}: {user:?}"
                );
                seen[usize::from(is_screened) + usize::from(!hears)] += 1;
            }
        }
        assert!(seen.iter().all(|&cases| cases > 50), "{seen:?}");
    }
}
