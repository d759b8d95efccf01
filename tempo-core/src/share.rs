//! Shares of the workers' time.

/// Shares are counted in billionths, so that sums are exact.
const WHOLE: u32 = 1_000_000_000;

/// A part of all the workers' time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share(pub(crate) u32);

/// Why a share cannot be had.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ShareError {
    /// It is not a percentage, or too small to count.
    #[error("a share must be above 0% and at most 100%, not {0}%")]
    OutOfRange(f64),
    /// Other topics hold too much.
    #[error("a share of {wanted}% does not fit: {left}% is left")]
    Oversubscribed {
        /// The percentage asked for.
        wanted: f64,
        /// The largest percentage that would fit.
        left: f64,
    },
    /// The topic has been removed.
    #[error("the topic has been removed")]
    Removed,
}

impl Share {
    pub(crate) const ONE_PERCENT: Self = Self(WHOLE / 100);

    /// A share of `percent`, which may be fractional.
    pub fn percent(percent: f64) -> Result<Self, ShareError> {
        // Rounded down, so that shares which add up to 100 on paper fit; but not by a whole unit
        // over an error in the float's last place.
        let billionths = (percent * f64::from(WHOLE / 100) + 1e-6).floor();
        if (1.0..=f64::from(WHOLE)).contains(&billionths) {
            Ok(Self(billionths as u32))
        } else {
            Err(ShareError::OutOfRange(percent))
        }
    }

    /// What `shares` leave of the whole, and at least the smallest share that there is.
    pub fn rest(shares: impl IntoIterator<Item = Self>) -> Self {
        Self(shares.into_iter().fold(WHOLE, |left, share| left.saturating_sub(share.0)).max(1))
    }

    /// This share as a percentage.
    pub fn as_percent(self) -> f64 {
        f64::from(self.0) / f64::from(WHOLE / 100)
    }

    pub(crate) fn as_fraction(self) -> f64 {
        f64::from(self.0) / f64::from(WHOLE)
    }
}

/// The sum of the shares given out.
#[derive(Default)]
pub(crate) struct Allotted(u32);

impl Allotted {
    /// Takes back `old` and gives out `new`, or changes nothing.
    pub(crate) fn exchange(&mut self, old: Option<Share>, new: Share) -> Result<(), ShareError> {
        let others = self.0 - old.map_or(0, |share| share.0);
        let left = Share(WHOLE - others);
        if new > left {
            let (wanted, left) = (new.as_percent(), left.as_percent());
            return Err(ShareError::Oversubscribed { wanted, left });
        }
        self.0 = others + new.0;
        Ok(())
    }

    pub(crate) fn take_back(&mut self, share: Share) {
        self.0 -= share.0;
    }
}
