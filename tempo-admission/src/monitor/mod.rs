//! Compares what a running broker does with what was promised and predicted.

mod alarm;
mod learner;
mod reading;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use self::alarm::Alarm;
pub use self::learner::Refit;
use self::learner::{Busy, Learner};
use self::reading::Activity;
pub use self::reading::Reading;
use self::watch::Watch;
use crate::{Capacity, Controller, Demand, Event, Sample, Transport};

/// Headroom is low under this percentage of the workers' time. A guess.
const LOW_HEADROOM: f64 = 10.0;

/// Turns a broker's counters into [`Event`]s. The default one has no calibration, so it notices no
/// drift and asks for no refit.
#[derive(Default)]
pub struct Monitor {
    watches: HashMap<String, Watch>,
    headroom: Alarm<3>,
    learner: Option<Learner>,
}

impl Monitor {
    /// From now on, compares costs with `capacity`, which was fitted to `samples`. Traffic may
    /// have come by any of `transports`, whatever its topic declares.
    pub fn calibrate(
        &mut self,
        capacity: Arc<Capacity>,
        samples: impl Into<Arc<[Sample]>>,
        transports: &[Transport],
    ) {
        self.learner = Some(Learner::new(capacity, samples.into(), transports));
    }

    /// Takes every topic's counters by name, about once a second. `now` counts from any moment.
    ///
    /// A name that `controller` does not know is taken for unreserved traffic, which was promised
    /// nothing. Only its losses are reported.
    pub fn observe<'a>(
        &mut self,
        now: Duration,
        controller: &Controller,
        readings: impl IntoIterator<Item = (&'a str, Reading)>,
    ) -> Vec<Event> {
        let reserved: HashMap<_, _> =
            controller.topics().map(|topic @ (demand, _)| (&*demand.name, topic)).collect();
        let limits = controller.limits();
        let (mut events, mut busy, mut left) = (Vec::new(), Vec::new(), limits.reservable());

        // Those that are not put back belong to topics that have been removed.
        let mut earlier =
            std::mem::replace(&mut self.watches, HashMap::with_capacity(reserved.len()));
        for (name, reading) in readings {
            let (name, mut watch) =
                earlier.remove_entry(name).unwrap_or_else(|| (name.to_owned(), Watch::default()));
            let activity = watch.read(reading, now);
            events.extend(watch.losses(&name, now));
            if let Some(&(demand, allotment)) = reserved.get(&*name) {
                events.extend(watch.guarantee(&name, allotment, now));
                let share = allotment.share;
                let used = activity.map_or(0.0, |it| 100.0 * it.time / limits.workers.get() as f64);
                left -= taken(demand, share, used, activity);
                if let Some(activity) = activity {
                    watch.conduct(demand, share, used, &activity, now, &mut events);
                    let declared = demand.load.map(|load| load.shape);
                    if activity.rate() > 0.0 {
                        busy.push(Busy { declared, share, activity });
                    }
                }
            }
            self.watches.insert(name, watch);
        }

        if self.headroom.rings(left < LOW_HEADROOM, now) {
            events.push(Event::HeadroomLow { left: left.max(0.0) });
        }
        if let Some(learner) = &mut self.learner {
            events.extend(learner.drift(&busy, now));
            learner.collect(&mut busy, now);
        }
        events
    }

    /// A refit, if enough has been seen since the last.
    pub fn take_refit(&mut self) -> Option<Refit> {
        self.learner.as_mut()?.take_refit()
    }
}

/// The percentage of the time that is not to be had, because of a topic that has `used` that many.
///
/// A share counts only as far as it is used. A rate counts in full, since it was promised, and for
/// more where the topic exceeds it.
fn taken(demand: &Demand, share: f64, used: f64, activity: Option<Activity>) -> f64 {
    match (demand.load, activity) {
        (None, _) => share.min(used),
        (Some(_), None) => share,
        (Some(load), Some(activity)) => share.max(used.min(share * activity.rate() / load.rate)),
    }
}
