//! Rents out instances, boots them and keeps the bill.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::LogNormal;

use super::Report;
use crate::{Instance, InstanceId, Terms, scaling::Action};

/// The standard deviation of a boot delay, over its mean. A guess.
const BOOT_VARIATION: f64 = 0.2;

pub(super) struct Cloud<'a> {
    terms: &'a Terms,
    random: Xoshiro256PlusPlus,
    /// In the order of their ids.
    instances: Vec<Instance>,
    boots: BinaryHeap<Reverse<(Duration, InstanceId)>>,
    next_id: u64,
    /// The starts, the stops, and the rent of the instances that have stopped.
    bill: Report,
}

impl<'a> Cloud<'a> {
    /// A cloud in which instances of these types already serve.
    pub(super) fn new(terms: &'a Terms, kinds: &[usize], seed: u64) -> Self {
        let serving = |(&kind, id)| Instance {
            id: InstanceId(id),
            kind,
            started: Duration::ZERO,
            serving: true,
        };
        Self {
            terms,
            random: SeedableRng::seed_from_u64(seed),
            instances: kinds.iter().zip(0..).map(serving).collect(),
            boots: BinaryHeap::new(),
            next_id: kinds.len() as u64,
            bill: Report::default(),
        }
    }

    pub(super) fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// The number of instances that serve, and the messages a second that they can.
    pub(super) fn serving(&self) -> (usize, f64) {
        let serving = self.instances.iter().filter(|instance| instance.serving);
        let (count, cores) = serving.fold((0, 0), |(count, cores), instance| {
            (count + 1, cores + self.terms.types[instance.kind].cores)
        });
        (count, f64::from(cores) * self.terms.core_rate)
    }

    /// When the next boot ends.
    pub(super) fn next_boot(&self) -> Option<Duration> {
        self.boots.peek().map(|Reverse((at, _))| *at)
    }

    /// Puts into service the instances that have booted by `now`.
    pub(super) fn finish_boots(&mut self, now: Duration) {
        while self.next_boot().is_some_and(|at| at <= now) {
            if let Some(place) = self.boots.pop().and_then(|Reverse((_, id))| self.find(id)) {
                self.instances[place].serving = true;
            }
        }
    }

    /// Carries out an action, if the terms allow it.
    pub(super) fn apply(&mut self, action: Action, now: Duration) {
        let (count, terms) = (self.instances.len(), self.terms);
        match action {
            Action::Start(kind) if count < terms.max_instances && kind < terms.types.len() => {
                let id = InstanceId(self.next_id);
                self.next_id += 1;
                let spread = LogNormal::from_mean_cv(1.0, BOOT_VARIATION).expect("both positive");
                self.boots
                    .push(Reverse((now + terms.boot.mul_f64(self.random.sample(spread)), id)));
                self.instances.push(Instance { id, kind, started: now, serving: false });
                self.bill.starts += 1;
            }
            Action::Stop(id) if count > terms.min_instances => {
                if let Some(place) = self.find(id) {
                    let instance = self.instances.remove(place);
                    self.charge(&instance, now);
                    self.bill.stops += 1;
                }
            }
            Action::Start(_) | Action::Stop(_) => {}
        }
    }

    /// Stops everything, and returns a report with only the rent and the actions filled in.
    pub(super) fn settle(mut self, now: Duration) -> Report {
        for instance in std::mem::take(&mut self.instances) {
            self.charge(&instance, now);
        }
        self.bill
    }

    fn find(&self, id: InstanceId) -> Option<usize> {
        self.instances.binary_search_by_key(&id, |instance| instance.id).ok()
    }

    fn charge(&mut self, instance: &Instance, now: Duration) {
        let kind = &self.terms.types[instance.kind];
        let hours = (now - instance.started).as_secs_f64() / 3600.0;
        self.bill.core_hours += f64::from(kind.cores) * hours;
        self.bill.cost += kind.hourly_price * f64::from(instance.periods_billed(now));
    }
}
