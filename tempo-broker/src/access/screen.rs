//! Spares a turn from finding its way to a subscriber's rights for each message.

use std::ptr;

use super::patterns::Rule;
use crate::hub::Subscription;

/// The latest subscription to be screened by one denial alone, and that denial. A reload waits for
/// the turn that holds this.
#[derive(Default)]
pub(crate) struct Screen<'t>(pub(super) Option<(&'t Subscription, &'t Rule)>);

impl Screen<'_> {
    /// Whether `subscription` is known to be allowed a message on `subject`.
    #[inline(always)]
    pub fn lets_through(&self, subscription: &Subscription, subject: &[u8]) -> bool {
        self.0
            .is_some_and(|(known, denial)| ptr::eq(known, subscription) && !denial.matches(subject))
    }
}
