//! Lets a subscription be judged once, and not for each message, until the rights change.

use std::sync::atomic::Ordering::Relaxed;

use crate::hub::Subscription;

/// Counts the reloads that have changed anybody's rights. Read it before the rights themselves,
/// which are then no older than it is.
///
/// A subscription's stamp is the edition in which it was last found to be allowed. The lowest bit
/// is set if its messages must still be screened.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edition(pub(super) u32);

impl Edition {
    /// Where nobody logs in.
    pub(super) const NONE: Self = Self(0);
    pub(super) const STEP: u32 = 2;

    /// Whether `subscription` may have whatever it matches, with no more questions.
    #[inline]
    pub fn has_cleared(self, subscription: &Subscription) -> bool {
        self == Self::NONE || subscription.stamp.load(Relaxed) == self.0
    }

    #[inline]
    pub(super) fn has_allowed(self, subscription: &Subscription) -> bool {
        subscription.stamp.load(Relaxed) & !1 == self.0
    }

    pub(super) fn allow(self, subscription: &Subscription, needs_screening: bool) {
        subscription.stamp.store(self.0 | u32::from(needs_screening), Relaxed);
    }
}
