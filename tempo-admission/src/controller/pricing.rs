//! From what topics ask for to what that would take, on this machine.

use std::sync::Arc;

use super::need::{Price, Room, Terms};
use super::{Demand, Limits, Reason, Refusal};
use crate::{Capacity, Load, Shape};

/// A shape may be this many times the largest measured. Costs are close to linear that far.
const EXTRAPOLATION: usize = 2;
/// Live traffic shows only a corner of what a machine may be asked. So it can raise a cost as far
/// as it likes, but lower it only to this part of the calibrated one.
const LEAST_REFITTED_COST: f64 = 0.95;

/// What is known of the machine's costs.
#[derive(Clone, Debug)]
pub(super) enum Pricing {
    Unknown { why: String },
    Measured { calibrated: Arc<Capacity>, refitted: Option<Arc<Capacity>> },
}

/// One topic's demand, priced.
#[derive(Clone, Debug)]
pub(super) enum Quote {
    Share(f64),
    Rate { rate: f64, least_share: f64, price: Price },
    Unpriced { fallback_share: f64, refusal: Refusal },
}

impl Pricing {
    /// Prices `demands` together, since a message's cost depends on the other topics. Also returns
    /// the worker seconds that there are in a second.
    pub fn quote<'a>(
        &self,
        demands: impl Iterator<Item = &'a Demand>,
        limits: &Limits,
    ) -> (Vec<Quote>, f64) {
        let vetted: Vec<_> = demands.map(|demand| (demand, self.vet(demand))).collect();
        let priceable = vetted.iter().filter(|(_, vetting)| vetting.is_ok());
        let loads: Vec<Load> = priceable.filter_map(|(demand, _)| demand.load).collect();
        let (prices, workers) = self.prices(&loads, limits);
        let mut prices = prices.into_iter();
        let quotes = vetted.into_iter().map(|(demand, vetting)| match (vetting, demand.load) {
            (Err(reason), load) => Quote::Unpriced {
                fallback_share: demand.fallback_share(),
                refusal: Refusal { reason, max_rate: load.map(|_| 0) },
            },
            (Ok(()), None) => Quote::Share(demand.least_share()),
            (Ok(()), Some(Load { rate, .. })) => {
                let price = prices.next().expect("each load that was vetted has a price");
                Quote::Rate { rate, least_share: demand.least_share(), price }
            }
        });
        (quotes.collect(), workers)
    }

    fn vet(&self, demand: &Demand) -> Result<(), Reason> {
        demand.validate()?;
        match (demand.load, self) {
            (None, _) => Ok(()),
            (Some(_), Self::Unknown { why }) => Err(Reason::NotCalibrated { why: why.clone() }),
            (Some(load), Self::Measured { calibrated, .. }) => in_range(load.shape, calibrated),
        }
    }

    fn prices(&self, loads: &[Load], limits: &Limits) -> (Vec<Price>, f64) {
        let nominal_workers = limits.workers.get() as f64;
        let (Self::Measured { calibrated, refitted }, [_, ..]) = (self, loads) else {
            return (Vec::new(), nominal_workers);
        };
        let mut estimate = calibrated.estimate(loads);
        if let Some(refitted) = refitted {
            for (cost, live) in estimate.costs.iter_mut().zip(refitted.estimate(loads).costs) {
                *cost = live.max(*cost * LEAST_REFITTED_COST);
            }
        }
        let workers = estimate.workers.min(nominal_workers);
        let terms = |transport| Terms {
            margin: (refitted.iter().map(|it| it.margin(transport)))
                .fold(calibrated.margin(transport), f64::max),
            workers,
            one_worker: workers / nominal_workers,
            queue_memory: limits.queue_memory as f64,
        };
        let price = |(&Load { shape, .. }, cost): (&Load, f64)| {
            Price::new(shape, cost, terms(shape.transport), calibrated)
        };
        (loads.iter().zip(estimate.costs).map(price).collect(), workers)
    }
}

/// Whether `shape` is near enough to what was measured for an estimate to mean something.
pub(crate) fn in_range(shape: Shape, capacity: &Capacity) -> Result<(), Reason> {
    if !capacity.covers(shape.transport) {
        let why = format!("this one has too few measurements of {}", shape.transport);
        return Err(Reason::NotCalibrated { why });
    }
    let figures =
        |shape: Shape| [shape.size, shape.fanout, shape.publishers, shape.reply_size.unwrap_or(0)];
    let keys = ["size", "fanout", "publishers", "reply_size"];
    let mut all = keys.into_iter().zip(figures(shape).into_iter().zip(figures(capacity.largest())));
    match all.find(|(_, (declared, measured))| *declared > measured.saturating_mul(EXTRAPOLATION)) {
        Some((key, (declared, measured))) => {
            Err(Reason::CalibratedRange { key: key.to_owned(), declared, measured })
        }
        None => Ok(()),
    }
}

impl Quote {
    /// The share that the topic should have, if there is room.
    pub fn share(&self) -> f64 {
        match *self {
            Self::Share(share) | Self::Unpriced { fallback_share: share, .. } => share,
            Self::Rate { rate, least_share, price } => price.share(rate).max(least_share),
        }
    }

    /// How much more would let its messages travel alone.
    pub fn wish(&self) -> f64 {
        match self {
            Self::Rate { rate, price, .. } => (price.prompt_share(*rate) - self.share()).max(0.0),
            _ => 0.0,
        }
    }

    pub fn bandwidth(&self) -> f64 {
        match self {
            Self::Rate { rate, price, .. } => price.bandwidth(*rate),
            _ => 0.0,
        }
    }

    /// See [`Price::lenient`].
    pub fn lenient(&self) -> Self {
        match *self {
            Self::Rate { rate, least_share, price } => {
                Self::Rate { rate, least_share, price: price.lenient() }
            }
            _ => self.clone(),
        }
    }

    pub fn fit(&self, room: Room) -> Result<(), Refusal> {
        let fit = match self {
            Self::Share(share) => room.fit_share(*share),
            Self::Rate { rate, least_share, price } => {
                room.fit_share(*least_share).and_then(|()| price.fit(*rate, room))
            }
            Self::Unpriced { refusal, .. } => return Err(refusal.clone()),
        };
        fit.map_err(|reason| Refusal { reason, max_rate: self.max_rate(room) })
    }

    pub fn max_rate(&self, room: Room) -> Option<u64> {
        match self {
            Self::Rate { least_share, .. } if !room.holds(*least_share) => Some(0),
            Self::Rate { price, .. } => Some(price.max_rate(room)),
            _ => None,
        }
    }
}
