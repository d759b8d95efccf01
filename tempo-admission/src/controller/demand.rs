//! What topics ask for, and what there is to give.

use std::num::NonZeroUsize;

use super::Reason;
use crate::Load;

/// The smallest share, in percent. Those that are worked out are multiples of it.
pub(super) const LEAST_SHARE: f64 = 0.0001;
/// For a topic of which nothing is known: enough for light traffic beside a flood. A guess.
const BLIND_SHARE: f64 = 1.0;
/// No machine comes near this many messages a second, and whole numbers up to it are exact.
pub(super) const MOST_RATE: u64 = 1_000_000_000_000;

/// What a broker has to give.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// Its worker threads.
    pub workers: NonZeroUsize,
    /// The bytes for all the topics' queues, which are divided by share.
    pub queue_memory: usize,
    /// The bytes that it may send each second, if that is limited.
    pub bandwidth: Option<u64>,
    /// The percentage of the workers' time that topics cannot reserve.
    pub unreserved_share: f64,
}

/// What a topic asks for: a share, a rate, or a rate with at least some share.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    /// The topic's name.
    pub name: String,
    /// Its percentage of the workers' time. Beside a `load`, this is a minimum.
    pub share: Option<f64>,
    /// The traffic that it wants carried.
    pub load: Option<Load>,
    /// The share with which it was last guaranteed, which the controller keeps up to date. The
    /// topic falls back on it if its load cannot be priced.
    pub saved_share: Option<f64>,
}

impl Limits {
    /// The percentage that topics may hold together.
    pub(crate) fn reservable(&self) -> f64 {
        100.0 - self.unreserved_share
    }
}

impl Demand {
    /// A topic that wants `share` percent of the workers' time.
    pub fn by_share(name: impl Into<String>, share: f64) -> Self {
        Self { name: name.into(), share: Some(share), load: None, saved_share: None }
    }

    /// A topic that wants `load` carried.
    pub fn by_rate(name: impl Into<String>, load: Load) -> Self {
        Self { name: name.into(), share: None, load: Some(load), saved_share: None }
    }

    pub(super) fn validate(&self) -> Result<(), Reason> {
        let flaw = match (self.share, self.load) {
            (None, None) => "a topic needs a share or a rate".to_owned(),
            (Some(share), _) if !is_share(share) => {
                format!("share is {share:?}; it must be a percentage from {LEAST_SHARE} to 100")
            }
            (_, Some(Load { rate, .. })) if !(rate > 0.0 && rate <= MOST_RATE as f64) => {
                format!("rate is {rate:?}; it must be above 0 and at most {MOST_RATE} a second")
            }
            (_, Some(Load { shape, .. })) if shape.fanout == 0 => {
                "fanout is 0; it must be at least 1".to_owned()
            }
            (_, Some(Load { shape, .. })) if shape.publishers == 0 => {
                "publishers is 0; it must be at least 1".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Reason::Invalid { flaw })
    }

    /// The share that it has whatever its load needs.
    pub(super) fn least_share(&self) -> f64 {
        self.share.filter(|&share| is_share(share)).unwrap_or(0.0)
    }

    /// The share that it should have if its load cannot be priced.
    pub(super) fn fallback_share(&self) -> f64 {
        let shares = [self.saved_share, self.share].into_iter().flatten();
        shares.filter(|&share| is_share(share)).reduce(f64::max).unwrap_or(BLIND_SHARE)
    }
}

fn is_share(percent: f64) -> bool {
    (LEAST_SHARE..=100.0).contains(&percent)
}
