//! Decides which topics are admitted, and with what share.
//!
//! A topic's share alone covers its rate, so the rate holds whatever the other traffic does.

mod allocation;
mod demand;
mod need;
mod pricing;
#[cfg(test)]
mod tests;
mod verdict;

use std::sync::Arc;

pub use self::allocation::{Allocation, Allotment};
pub use self::demand::{Demand, Limits};
use self::need::Room;
pub(crate) use self::pricing::in_range;
use self::pricing::{Pricing, Quote};
pub use self::verdict::{Admission, Reason, Refusal, Verdict};
use crate::Capacity;

/// A broker's topics, in the order of their claims, and what each of them gets.
///
/// Any change may move every share a little, because a message's cost depends on the other topics.
/// To be able to undo a change, make it on a clone.
#[derive(Clone, Debug)]
pub struct Controller {
    pricing: Pricing,
    limits: Limits,
    demands: Vec<Demand>,
    allocation: Allocation,
}

impl Controller {
    /// Takes on all of `demands`. Earlier ones are guaranteed first, and those that do not fit
    /// are served with what is left.
    ///
    /// # Panics
    ///
    /// If the unreserved share is not a percentage below 100.
    pub fn new(capacity: Arc<Capacity>, limits: Limits, demands: Vec<Demand>) -> Self {
        Self::with(Pricing::Measured { calibrated: capacity, refitted: None }, limits, demands)
    }

    /// As [`new`](Self::new), where only shares can be guaranteed. `why` completes the sentence
    /// "a rate needs a calibration, and …".
    pub fn uncalibrated(why: impl Into<String>, limits: Limits, demands: Vec<Demand>) -> Self {
        Self::with(Pricing::Unknown { why: why.into() }, limits, demands)
    }

    fn with(pricing: Pricing, limits: Limits, demands: Vec<Demand>) -> Self {
        assert!((0.0..100.0).contains(&limits.unreserved_share), "nothing could be reserved");
        let mut controller = Self { pricing, limits, demands, allocation: Allocation::default() };
        controller.settle();
        controller
    }

    /// What there is to give.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// What each topic gets.
    pub fn allocation(&self) -> &Allocation {
        &self.allocation
    }

    /// Each topic in order, with what it gets.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = (&Demand, &Allotment)> {
        self.demands.iter().zip(&self.allocation.topics)
    }

    /// Says whether `demand` could be added, with it and every earlier topic keeping their rates.
    pub fn check(&self, demand: &Demand) -> Verdict {
        if self.position(&demand.name).is_some() {
            let flaw = format!("there is already a topic called {:?}", demand.name);
            return Err(Refusal { reason: Reason::Invalid { flaw }, max_rate: None });
        }
        let (mut quotes, _) = self.pricing.quote(self.demands.iter().chain([demand]), &self.limits);
        let quote = quotes.pop().expect("each demand has a quote");

        // Those that are not guaranteed count in full: what they lack is theirs before it is free.
        let mut room = Room::all(&self.limits);
        quotes.iter().for_each(|earlier| room.take(earlier.share(), earlier.bandwidth()));
        if let Some(topic) = self.outgrown(&quotes) {
            let reason = Reason::EarlierTopic { topic: topic.to_owned() };
            return Err(Refusal { reason, max_rate: demand.load.map(|_| 0) });
        }
        quote.fit(room)?;
        Ok(Admission { share: quote.share(), max_rate: quote.max_rate(room) })
    }

    /// Adds `demand` as the last topic, if [`check`](Self::check) admits it.
    pub fn add(&mut self, demand: Demand) -> Verdict {
        let admission = self.check(&demand)?;
        self.demands.push(demand);
        self.settle();
        Ok(admission)
    }

    /// Removes the topic called `name`. What it held goes first to those that lack something.
    pub fn remove(&mut self, name: &str) -> Option<Demand> {
        let demand = self.demands.remove(self.position(name)?);
        self.settle();
        Some(demand)
    }

    /// A controller of other `demands`, at the same prices.
    pub fn with_demands(&self, demands: Vec<Demand>) -> Self {
        self.within(self.limits, demands)
    }

    /// The same, under other `limits` for as many workers.
    pub fn within(&self, limits: Limits, demands: Vec<Demand>) -> Self {
        Self::with(self.pricing.clone(), limits, demands)
    }

    /// Prices every topic by a new calibration.
    pub fn recalibrate(&mut self, capacity: Arc<Capacity>) {
        self.pricing = Pricing::Measured { calibrated: capacity, refitted: None };
        self.settle();
    }

    /// Corrects the calibration by one that has [learnt from live traffic](crate::Refit). That may
    /// raise a cost freely, but lowers none by more than 5%, and never narrows the margin.
    pub fn refit(&mut self, capacity: Arc<Capacity>) {
        if let Pricing::Measured { refitted, .. } = &mut self.pricing {
            *refitted = Some(capacity);
            self.settle();
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.demands.iter().position(|demand| demand.name == name)
    }

    /// A guaranteed topic that at these prices would not fit even with the machine to itself.
    fn outgrown(&self, quotes: &[Quote]) -> Option<&str> {
        let everything = Room::all(&self.limits);
        let mut guaranteed = self.topics().zip(quotes).filter(|((_, got), _)| got.is_guaranteed());
        let ((demand, _), _) =
            guaranteed.find(|(_, quote)| quote.lenient().fit(everything).is_err())?;
        Some(&demand.name)
    }

    fn settle(&mut self) {
        let (quotes, workers) = self.pricing.quote(self.demands.iter(), &self.limits);
        self.allocation = Allocation::settle(&self.demands, &quotes, workers, &self.limits);
        for (demand, allotment) in self.demands.iter_mut().zip(&self.allocation.topics) {
            if allotment.is_guaranteed() {
                demand.saved_share = Some(allotment.share);
            }
        }
    }
}
