//! Lets a subscription be judged once, and not for each message, until the rights change.

use std::sync::atomic::Ordering::Relaxed;

use super::patterns::FEW;
use super::rights::Screening;
use crate::hub::Subscription;

/// Counts the reloads that have changed anybody's rights. Read it before the rights themselves,
/// which are then no older than it is.
///
/// A subscription's stamp is the edition in which it was last found to be allowed. The lowest bits
/// hold its [`Screening`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edition(pub(super) u32);

impl Edition {
    /// Where nobody logs in.
    pub(super) const NONE: Self = Self(0);
    pub(super) const STEP: u32 = 16;
    const EVERYTHING: u32 = Self::STEP - 1;

    /// Whether `subscription` may have whatever it matches, with no more questions.
    #[inline]
    pub fn has_cleared(self, subscription: &Subscription) -> bool {
        self == Self::NONE || subscription.stamp.load(Relaxed) == self.0
    }

    /// What is left to ask, if `subscription` was allowed in this edition.
    #[inline]
    pub(super) fn screening_of(self, subscription: &Subscription) -> Option<Screening> {
        match subscription.stamp.load(Relaxed) ^ self.0 {
            0 => Some(Screening::Nothing),
            Self::EVERYTHING => Some(Screening::Everything),
            Self::STEP.. => None,
            rule => Some(Screening::OneRule(rule as usize - 1)),
        }
    }

    pub(super) fn allow(self, subscription: &Subscription, screening: Screening) {
        const { assert!(FEW < Self::EVERYTHING as usize) };
        let code = match screening {
            Screening::Nothing => 0,
            Screening::OneRule(place) => place as u32 + 1,
            Screening::Everything => Self::EVERYTHING,
        };
        subscription.stamp.store(self.0 | code, Relaxed);
    }
}
