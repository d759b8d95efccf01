//! What is watched for in each topic.

use std::time::Duration;

use super::alarm::Alarm;
use super::reading::{Activity, Reading};
use crate::{Allotment, Demand, Event, Shape};

/// A declaration is an estimate, so traffic may pass it by this factor, and by a few bytes.
const TOLERANCE: f64 = 1.2;
const SPARE_BYTES: f64 = 16.0;
/// A mean is taken over at least this many messages, however long they take to come.
const LEAST_MESSAGES: f64 = 10.0;
/// The first loss is reported at once. Those that follow are added up for this long.
const LOSS_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Watch {
    latest: Option<(Duration, Reading)>,
    /// The reading up to which size and fan-out have been judged.
    judged: Option<(Duration, Reading)>,
    reported_losses: u64,
    next_loss_report: Duration,
    not_guaranteed: Alarm<1>,
    non_conforming: Alarm<3>,
    /// More patient, since the kernel can make a topic look unstable by preempting a worker.
    unstable: Alarm<5>,
    size: Alarm<3>,
    fanout: Alarm<3>,
    exceeds_shape: bool,
}

impl Watch {
    /// Takes a reading. Returns what happened since the one before, if there was one.
    pub fn read(&mut self, reading: Reading, now: Duration) -> Option<Activity> {
        if self.latest.is_some_and(|(_, earlier)| !reading.follows(&earlier)) {
            *self = Self::default();
        }
        self.judged.get_or_insert((now, reading));
        let (then, earlier) = self.latest.replace((now, reading))?;
        (now > then).then(|| reading.since(&earlier, now - then))
    }

    pub fn losses(&mut self, topic: &str, now: Duration) -> Option<Event> {
        let messages = self.latest?.1.dropped - self.reported_losses;
        (messages > 0 && now >= self.next_loss_report).then(|| {
            self.reported_losses += messages;
            self.next_loss_report = now + LOSS_INTERVAL;
            Event::Dropped { topic: topic.to_owned(), messages }
        })
    }

    pub fn guarantee(&mut self, topic: &str, got: &Allotment, now: Duration) -> Option<Event> {
        let rings = self.not_guaranteed.rings(!got.is_guaranteed(), now);
        let refusal = got.shortfall.as_ref().filter(|_| rings)?.clone();
        Some(Event::NotGuaranteed { topic: topic.to_owned(), share: got.share, refusal })
    }

    /// Judges a reserved topic, which has `share` percent of the time and has `used` that many.
    pub fn conduct(
        &mut self,
        demand: &Demand,
        (share, used): (f64, f64),
        activity: &Activity,
        now: Duration,
        events: &mut Vec<Event>,
    ) {
        let topic = || demand.name.clone();
        if let Some(load) = demand.load {
            self.shape(&demand.name, load.shape, now, events);
        }
        // With workers to spare, messages are not batched and take more than the share that would
        // carry them under load. A topic that keeps to its word and has no backlog is not at fault.
        let is_only_prompt = activity.stable
            && !self.exceeds_shape
            && demand.load.is_some_and(|load| activity.rate() <= load.rate * TOLERANCE);
        if self.non_conforming.rings(!activity.conforming && !is_only_prompt, now) {
            events.push(Event::NonConforming { topic: topic(), share, used });
        }
        if self.unstable.rings(!activity.stable, now) {
            events.push(Event::Unstable { topic: topic() });
        }
    }

    fn shape(&mut self, topic: &str, declared: Shape, now: Duration, events: &mut Vec<Event>) {
        let Some(((then, earlier), (_, reading))) = self.judged.zip(self.latest) else { return };
        if now <= then || reading.requests() - earlier.requests() < LEAST_MESSAGES {
            return;
        }
        self.judged = self.latest;
        let activity = reading.since(&earlier, now - then);
        let (size, fanout) = (activity.size(), activity.fanout());
        let declared_size = activity.declared_size(declared);
        let is_larger = size > declared_size * TOLERANCE + SPARE_BYTES;
        let is_wider = fanout > declared.fanout as f64 * TOLERANCE;
        self.exceeds_shape = is_larger || is_wider;

        if self.size.rings(is_larger, now) {
            let (topic, declared) = (topic.to_owned(), declared_size.round() as usize);
            events.push(Event::SizeExceeded { topic, declared, observed: size });
        }
        if self.fanout.rings(is_wider, now) {
            let (topic, declared) = (topic.to_owned(), declared.fanout);
            events.push(Event::FanoutExceeded { topic, declared, observed: fanout });
        }
    }
}
