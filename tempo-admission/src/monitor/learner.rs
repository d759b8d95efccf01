//! Compares live traffic with the calibration, and collects it for a refit.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::alarm::Alarm;
use super::reading::Activity;
use crate::controller::in_range;
use crate::{Capacity, Event, FitError, Load, Observation, Sample, Shape, Transport, Work};

/// Below this much of a worker, time goes on cold caches and says little about costs. A guess.
const TELLING_TIME: f64 = 0.1;
/// Costs have drifted when they are off by this factor, or by the margin squared if that is more.
const DRIFT: f64 = 1.5;
/// A sample that is off by more than this factor shows a disturbance, not a cost.
const OUTLIER: f64 = 4.0;
/// Traffic is learnt from only if a shape describes it to within this factor.
const LIKENESS: f64 = 1.1;
/// Turns are well batched if they and their writes cost at most this many times a flood's.
const BATCHED: f64 = 1.25;

/// There is at most one live sample for this many calibrated ones, and one in each interval.
const CALIBRATED_PER_LIVE: usize = 4;
const SAMPLE_INTERVAL: Duration = Duration::from_secs(10);
/// A fit takes up to a second of a core, so it waits for this many new samples: a minute's worth.
const SAMPLES_PER_REFIT: usize = 6;
/// As many as calibration runs together. It bounds a sample's weight, and the time to fit it.
const TOPICS_PER_SAMPLE: usize = crate::Trial::MOST_TOPICS;

/// A fit that is due, on the calibration and on live samples. Run it on a thread that can be slow,
/// and give the result to [`Controller::refit`](crate::Controller::refit).
#[derive(Debug)]
pub struct Refit {
    calibrated: Arc<[Sample]>,
    live: Vec<Sample>,
}

pub(super) struct Learner {
    capacity: Arc<Capacity>,
    calibrated: Arc<[Sample]>,
    /// The counters do not tell by which of these a topic's traffic came.
    transports: Vec<Transport>,
    live: VecDeque<Sample>,
    /// Samples since the last refit.
    fresh: usize,
    next_sample: Duration,
    drift: Alarm<10>,
}

/// A reserved topic that had messages.
pub(super) struct Busy {
    pub declared: Option<Shape>,
    pub share: f64,
    pub activity: Activity,
}

impl Refit {
    /// What has been added to the calibration.
    pub fn live_samples(&self) -> &[Sample] {
        &self.live
    }

    /// Fits. This takes up to a second.
    pub fn run(self) -> Result<Capacity, FitError> {
        Capacity::fit(&[&self.calibrated[..], &self.live].concat())
    }
}

impl Learner {
    pub fn new(
        capacity: Arc<Capacity>,
        calibrated: Arc<[Sample]>,
        transports: &[Transport],
    ) -> Self {
        let (live, next_sample, drift) = Default::default();
        Self {
            capacity,
            calibrated,
            transports: transports.to_vec(),
            live,
            fresh: 0,
            next_sample,
            drift,
        }
    }

    /// Always against the original calibration: a refit would follow the drift and hide it.
    pub fn drift(&mut self, topics: &[Busy], now: Duration) -> Option<Event> {
        let comparable = || {
            let activities = topics.iter().map(|topic| &topic.activity);
            activities.filter(|activity| in_range(activity.shape(), &self.capacity).is_ok())
        };
        let used: f64 = comparable().map(|activity| activity.time).sum();
        let time = |&way| comparable().map(|it| self.capacity.time_for(&it.work, way)).sum::<f64>();
        let times = || self.transports.iter().map(time);
        // Any time between those of the cheapest transport and the costliest is as expected.
        let expected = used.max(times().reduce(f64::min)?).min(times().reduce(f64::max)?);
        let margins = self.transports.iter().map(|&transport| self.capacity.margin(transport));
        let (ratio, bound) = (used / expected, margins.map(|it| it.powi(2)).fold(DRIFT, f64::max));
        let is_telling = used.min(expected * OUTLIER) >= TELLING_TIME;
        let has_drifted = is_telling && !is_within(ratio, bound);
        self.drift.rings(has_drifted, now).then_some(Event::CostDrifting { ratio })
    }

    pub fn collect(&mut self, topics: &mut [Busy], now: Duration) {
        // Among several transports, one's cost would be put down to another.
        let [transport] = self.transports[..] else { return };
        if now < self.next_sample {
            return;
        }
        topics.sort_by(|a, b| b.activity.time.total_cmp(&a.activity.time));
        let observations = topics.iter().filter_map(|topic| self.observe(topic, transport));
        let mut topics: Vec<_> = observations.take(TOPICS_PER_SAMPLE).collect();
        if topics.iter().map(|topic| topic.time).sum::<f64>() < TELLING_TIME {
            return;
        }
        let loads: Vec<_> = topics.iter().map(|topic| topic.load).collect();
        let estimate = self.capacity.estimate(&loads);
        for (topic, cost) in topics.iter_mut().zip(estimate.costs) {
            // Both times are the calibration's, so this judges the batching whatever the drift.
            let in_a_flood = topic.load.rate * cost;
            topic.is_saturated &=
                self.capacity.time_for(&topic.work, transport) <= in_a_flood * BATCHED;
        }
        self.live.push_back(Sample { topics, workers: estimate.workers });
        if self.live.len() > Sample::over(transport, &self.calibrated).len() / CALIBRATED_PER_LIVE {
            self.live.pop_front();
        }
        self.fresh += 1;
        self.next_sample = now + SAMPLE_INTERVAL;
    }

    pub fn take_refit(&mut self) -> Option<Refit> {
        (self.fresh >= SAMPLES_PER_REFIT).then(|| {
            self.fresh = 0;
            Refit { calibrated: Arc::clone(&self.calibrated), live: self.live.clone().into() }
        })
    }

    /// Only a declaration tells a topic's publishers, so others are not learnt from.
    fn observe(
        &self,
        &Busy { declared, share, activity }: &Busy,
        transport: Transport,
    ) -> Option<Observation> {
        let (declared, Activity { work, time, .. }) = (declared?, activity);
        let shape = match declared.reply_size {
            None => Shape { publishers: declared.publishers, transport, ..activity.shape() },
            Some(_) => Shape { transport, ..declared },
        };
        let (rate, one) = (activity.rate(), shape.work());
        let is_like = |of: fn(&Work) -> f64| is_within(of(&work) / (of(&one) * rate), LIKENESS);
        let is_usable = is_like(|work| work.messages)
            && is_like(|work| work.bytes)
            && is_like(|work| work.copies)
            && in_range(shape, &self.capacity).is_ok()
            && is_within(time / self.capacity.time_for(&work, transport), OUTLIER);
        let load = Load { shape, rate };
        let is_saturated = !activity.stable;
        is_usable.then_some(Observation { load, share, work, time, is_saturated })
    }
}

fn is_within(ratio: f64, factor: f64) -> bool {
    (factor.recip()..=factor).contains(&ratio)
}
