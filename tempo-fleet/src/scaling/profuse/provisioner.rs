//! Turns a change in cores into leases: the thesis's Servers Acquisition Module.
//!
//! The smallest type is rented until one slot is left. That slot lets a larger instance boot before
//! the one that it replaces stops.

use crate::scaling::{Action, View};
use crate::{BILLING_PERIOD, Instance, InstanceId, Terms};

#[derive(Clone, Debug, Default)]
pub struct Provisioner {
    replacing: Option<Replacement>,
}

#[derive(Clone, Copy, Debug)]
struct Replacement {
    old: InstanceId,
    new_kind: usize,
}

impl Provisioner {
    /// Stops an instance whose replacement has begun to serve.
    pub fn finish_replacement(&mut self, view: &View) -> Option<Action> {
        let is_booting = |kind| view.instances.iter().any(|it| it.kind == kind && !it.serving);
        let done = self.replacing.take_if(|replacement| !is_booting(replacement.new_kind))?;
        view.instances.iter().any(|it| it.id == done.old).then_some(Action::Stop(done.old))
    }

    /// Adds `cores`, or as many as the limit allows. `loss` is what misses cost per message.
    pub fn expand(&mut self, view: &View, cores: u32, loss: f64) -> Vec<Action> {
        let Terms { types, max_instances, .. } = view.terms;
        let free = max_instances.saturating_sub(view.instances.len());
        let wanted = cores.div_ceil(types[0].cores) as usize;
        let small = wanted.min(free.saturating_sub(1));
        let mut actions = vec![Action::Start(0); small];
        if small < wanted && free > 0 && self.replacing.is_none() {
            let smallest = view.instances.iter().map(|it| it.kind).min().unwrap_or(0);
            if smallest + 1 == types.len() {
                actions.push(Action::Start(smallest));
            } else if upgrade_pays(view.terms, smallest, loss) {
                actions.extend(self.replace(view, smallest, smallest + 1));
            }
        }
        actions
    }

    /// Gives up about `cores`, beginning with the largest type.
    pub fn shrink(&mut self, view: &View, cores: u32) -> Vec<Action> {
        if self.replacing.is_some() {
            return Vec::new();
        }
        let largest = view.instances.iter().map(|it| it.kind).max().unwrap_or(0);
        let spare = view.instances.len().saturating_sub(view.terms.min_instances);
        let count = match largest {
            0 => cores.div_ceil(view.terms.types[0].cores) as usize,
            _ if view.instances.len() >= view.terms.max_instances => 1,
            _ => return Vec::from_iter(self.replace(view, largest, largest - 1)),
        };
        let leaving = by_next_bill(view, largest).take(count.min(spare));
        leaving.map(|instance| Action::Stop(instance.id)).collect()
    }

    fn replace(&mut self, view: &View, old_kind: usize, new_kind: usize) -> Option<Action> {
        let old = by_next_bill(view, old_kind).next()?.id;
        self.replacing = Some(Replacement { old, new_kind });
        Some(Action::Start(new_kind))
    }
}

/// The instances of one type, the one with the least paid time left first.
fn by_next_bill<'a>(view: &View<'a>, kind: usize) -> impl Iterator<Item = &'a Instance> {
    let mut instances: Vec<_> = view.instances.iter().filter(|it| it.kind == kind).collect();
    instances.sort_by_key(|instance| instance.paid_time_left(view.now));
    instances.into_iter()
}

/// The thesis's equation 10: the loss is at least twice the next type's extra rent per message.
fn upgrade_pays(terms: &Terms, kind: usize, loss: f64) -> bool {
    let rent_per_message = |kind: usize| {
        let rate = f64::from(terms.types[kind].cores) * terms.core_rate;
        terms.types[kind].hourly_price / (rate * BILLING_PERIOD.as_secs_f64())
    };
    loss >= 2.0 * (rent_per_message(kind + 1) - rent_per_message(kind))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Reading;
    use Action::{Start, Stop};

    /// Instances of these types, started ten minutes apart.
    fn fleet(kinds: &[usize]) -> Vec<Instance> {
        let instance = |(id, &kind)| Instance {
            id: InstanceId(id),
            kind,
            started: Duration::from_mins(id * 10),
            serving: true,
        };
        (0..).zip(kinds).map(instance).collect()
    }

    fn view<'a>(instances: &'a [Instance], terms: &'a Terms) -> View<'a> {
        let now = Duration::from_mins(65);
        View { now, reading: Reading::default(), alarm: false, instances, terms }
    }

    fn four_slots() -> Terms {
        Terms { max_instances: 4, ..Terms::default() }
    }

    #[test]
    fn the_last_slot_goes_to_a_larger_type_only_if_misses_cost_more() {
        let expand = |kinds: &[usize], missed: f64| {
            Provisioner::default().expand(&view(&fleet(kinds), &four_slots()), 4, missed * 0.05)
        };
        // The thesis's prices put the thresholds at 0.083% and 0.183% of deadlines.
        assert_eq!(expand(&[0], 0.0008), [Start(0), Start(0)]);
        assert_eq!(expand(&[0, 0, 1], 0.0009), [Start(1)]);
        assert_eq!(expand(&[1, 1, 1], 0.0018), []);
        assert_eq!(expand(&[1, 1, 1], 0.0019), [Start(2)]);
        assert_eq!(expand(&[2, 2, 2], 0.0), [Start(2)]);
        assert_eq!(expand(&[2, 2, 2, 2], 1.0), []);
    }

    #[test]
    fn shrinking_stops_what_is_billed_next_and_keeps_the_minimum() {
        let shrink = |kinds: &[usize], cores| {
            Provisioner::default().shrink(&view(&fleet(kinds), &four_slots()), cores)
        };
        assert_eq!(shrink(&[0, 0, 0], 9), [1, 2].map(|id| Stop(InstanceId(id))));
        assert_eq!(shrink(&[0, 1, 2], 1), [Start(1)]);
        assert_eq!(shrink(&[2, 1, 1, 1], 1), [Stop(InstanceId(0))]);
    }

    #[test]
    fn an_instance_serves_until_its_replacement_does() {
        let (mut provisioner, terms) = (Provisioner::default(), four_slots());
        let mut instances = fleet(&[0, 0, 0, 1]);
        provisioner.expand(&view(&instances[..3], &terms), 1, 1.0);
        instances[3].serving = false;
        assert_eq!(provisioner.finish_replacement(&view(&instances, &terms)), None);
        instances[3].serving = true;
        let stop = provisioner.finish_replacement(&view(&instances, &terms));
        assert_eq!(stop, Some(Stop(InstanceId(1))));
    }
}
