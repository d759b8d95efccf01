//! What a user's allow and deny lists mean.

use super::patterns::{Patterns, Rule};
use crate::config::{Permission, Responses, UserConfig};

pub(super) struct Permissions {
    publish: Lists,
    subscribe: Lists,
    pub responses: Option<Responses>,
}

struct Lists {
    allow: Option<Patterns>,
    deny: Patterns,
}

impl From<&Permission> for Lists {
    fn from(Permission { allow, deny }: &Permission) -> Self {
        Self { allow: allow.as_deref().map(Patterns::new), deny: Patterns::new(deny) }
    }
}

impl Permissions {
    pub fn new(user: &UserConfig) -> Self {
        let mut publish = Lists::from(&user.publish);
        if user.allow_responses.is_some() {
            publish.allow.get_or_insert_with(|| Patterns::new(&[]));
        }
        Self { publish, subscribe: Lists::from(&user.subscribe), responses: user.allow_responses }
    }

    pub fn limits_publishing(&self) -> bool {
        self.publish.allow.is_some() || !self.publish.deny.is_empty()
    }

    pub fn screens_deliveries(&self) -> bool {
        self.responses.is_some() || !self.subscribe.deny.is_empty()
    }

    #[inline]
    pub fn may_publish(&self, subject: &[u8]) -> bool {
        let Lists { allow, deny } = &self.publish;
        allow.as_ref().is_none_or(|allow| allow.any(subject, |_| true))
            && !deny.any(subject, |_| true)
    }

    /// A pattern that is only partly denied is allowed, and [hears](Self::may_hear) the rest.
    pub fn may_subscribe(&self, pattern: &[u8], queue: Option<&[u8]>) -> bool {
        let allows = |allow: &Patterns| {
            // Where rules name queue groups, a plain one does not open the other groups.
            let by_queue = queue.is_some() && allow.any(pattern, Rule::names_queue);
            allow.any(pattern, |rule| {
                rule.names_queue() == by_queue && rule.holds_in(queue) && rule.covers(pattern)
            })
        };
        self.subscribe.allow.as_ref().is_none_or(allows) && self.may_hear(pattern, queue)
    }

    #[inline]
    pub fn may_hear(&self, subject: &[u8], queue: Option<&[u8]>) -> bool {
        !self.subscribe.deny.any(subject, |rule| rule.holds_in(queue))
    }
}
