//! What a policy sees, and what it answers.

use std::time::Duration;

use crate::{Instance, InstanceId, Reading, Terms};

/// Decides when a fleet grows and shrinks.
pub trait Policy {
    /// Takes the next reading. They come about once a second, so a policy with a longer period
    /// gathers them in a [`Window`](crate::Window).
    fn decide(&mut self, view: &View) -> Option<Decision>;
}

/// All that a policy is told. None of it is about the future.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The time since a midnight.
    pub now: Duration,
    /// The interval since the last view.
    pub reading: Reading,
    /// Whether a broker said in that interval that it is running out of room.
    pub alarm: bool,
    /// The instances that are booting or serving, oldest first.
    pub instances: &'a [Instance],
    /// What may be rented.
    pub terms: &'a Terms,
}

impl View<'_> {
    /// The cores of one instance.
    pub fn cores_of(&self, instance: &Instance) -> u32 {
        self.terms.types[instance.kind].cores
    }

    /// The cores that are booting or serving.
    pub fn cores(&self) -> u32 {
        self.instances.iter().map(|instance| self.cores_of(instance)).sum()
    }

    /// The cores that are serving.
    pub fn serving_cores(&self) -> u32 {
        let serving = self.instances.iter().filter(|instance| instance.serving);
        serving.map(|instance| self.cores_of(instance)).sum()
    }

    /// The cores that a reading's arrivals would keep busy.
    pub fn load(&self, reading: &Reading) -> f64 {
        reading.rate() / self.terms.core_rate
    }

    /// That load over the serving cores. Unlike the CPU's, it can exceed one.
    pub fn utilisation(&self, reading: &Reading) -> f64 {
        self.load(reading) / f64::from(self.serving_cores().max(1))
    }
}

/// A change to the fleet. One that would break the limits in [`Terms`] is not carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start an instance of the type at this place in [`Terms::types`].
    Start(usize),
    /// Stop an instance.
    Stop(InstanceId),
}

/// What to do, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// The changes, in order.
    pub actions: Vec<Action>,
    /// The figures that caused them, by name.
    pub figures: Vec<(&'static str, f64)>,
}

impl Decision {
    /// A decision, unless there is nothing to do.
    pub fn new(actions: Vec<Action>, figures: &[(&'static str, f64)]) -> Option<Self> {
        (!actions.is_empty()).then(|| Self { actions, figures: figures.to_vec() })
    }
}
