//! Turns a number of cores into starts and stops.

use super::{Action, View};
use crate::{Instance, InstanceType, Terms};

/// The actions that bring the fleet, booting instances included, to at least `cores`, or as near
/// as the terms allow.
pub(crate) fn resize(view: &View, cores: f64) -> Vec<Action> {
    let (wanted, held) = (cores.ceil() as u32, view.cores());
    if wanted < held && view.instances.len() >= view.terms.min_instances {
        return shrink(view, held - wanted);
    }
    let missing = wanted.saturating_sub(held);
    if missing > 0 && view.instances.len() >= view.terms.max_instances {
        return upgrade(view);
    }
    kinds_to_add(view.terms, view.instances.len(), missing).into_iter().map(Action::Start).collect()
}

/// The types to add to `count` instances for `missing` more cores: each the cheapest per core of
/// those large enough to supply them within the limit.
pub(crate) fn kinds_to_add(terms: &Terms, count: usize, mut missing: u32) -> Vec<usize> {
    let mut kinds = Vec::new();
    for count in count..terms.max_instances {
        if missing == 0 && count >= terms.min_instances {
            break;
        }
        let least = (missing as usize).div_ceil(terms.max_instances - count);
        let kind = (terms.types.iter().enumerate())
            .filter(|(_, kind)| kind.cores as usize >= least)
            .min_by(|(_, a), (_, b)| core_price(a).total_cmp(&core_price(b)))
            .map_or(terms.types.len() - 1, |(kind, _)| kind);
        missing = missing.saturating_sub(terms.types[kind].cores);
        kinds.push(kind);
    }
    kinds
}

/// The instances in the order in which to give them up: those not yet serving, then the dearest,
/// then those about to be billed again.
pub(super) fn most_dispensable_first<'a>(view: &View<'a>) -> Vec<&'a Instance> {
    let price = |instance: &Instance| core_price(&view.terms.types[instance.kind]);
    let mut instances: Vec<_> = view.instances.iter().collect();
    instances.sort_by(|a, b| {
        (a.serving.cmp(&b.serving))
            .then(price(b).total_cmp(&price(a)))
            .then_with(|| a.paid_time_left(view.now).cmp(&b.paid_time_left(view.now)))
    });
    instances
}

fn shrink(view: &View, mut surplus: u32) -> Vec<Action> {
    let spare = view.instances.len() - view.terms.min_instances;
    let stops = most_dispensable_first(view).into_iter().take(spare).map_while(|instance| {
        surplus = surplus.checked_sub(view.cores_of(instance))?;
        Some(Action::Stop(instance.id))
    });
    stops.collect()
}

/// Swaps the smallest instance of a full fleet for one of the largest. The fleet is the weaker
/// until that has booted, so three quarters of it are always left serving.
fn upgrade(view: &View) -> Vec<Action> {
    let largest = view.terms.types.len() - 1;
    let serving = view.instances.iter().filter(|instance| instance.serving);
    let can_spare_one = 4 * serving.clone().count().saturating_sub(1) >= 3 * view.instances.len();
    match serving.min_by_key(|instance| instance.kind) {
        Some(smallest) if can_spare_one && smallest.kind < largest => {
            vec![Action::Stop(smallest.id), Action::Start(largest)]
        }
        _ => Vec::new(),
    }
}

fn core_price(kind: &InstanceType) -> f64 {
    kind.hourly_price / f64::from(kind.cores)
}
