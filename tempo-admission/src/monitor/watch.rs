//! What is watched for in each topic.

use std::time::Duration;

use super::alarm::Alarm;
use super::reading::{Activity, Reading};
use crate::{Allotment, Demand, Event, Shape, Work};

/// A declaration is an estimate, so traffic may pass it by this factor, and by a few bytes.
const TOLERANCE: f64 = 1.2;
const SPARE_BYTES: f64 = 16.0;
/// A mean is taken over at least this many messages, however long they take to come.
const LEAST_MESSAGES: f64 = 10.0;
/// Uniform messages are routed one by one too, unless they are this small and this many come in a
/// turn. Both leave room for what the broker may choose not to batch.
const BATCHED_SIZE: usize = 1 << 10;
const FULL_TURN: f64 = 8.0;
/// The first loss is reported at once. Those that follow are added up for this long.
const LOSS_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Watch {
    latest: Option<(Duration, Reading)>,
    /// The reading up to which its shape has been judged.
    judged: Option<(Duration, Reading)>,
    reported_losses: u64,
    next_loss_report: Duration,
    not_guaranteed: Alarm<1>,
    non_conforming: Alarm<3>,
    /// More patient, since the kernel can make a topic look unstable by preempting a worker.
    unstable: Alarm<5>,
    size: Alarm<3>,
    fanout: Alarm<3>,
    uniformity: Alarm<3>,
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
        share: f64,
        used: f64,
        activity: &Activity,
        now: Duration,
        events: &mut Vec<Event>,
    ) {
        let topic = || demand.name.clone();
        if let Some(load) = demand.load {
            self.shape(&demand.name, load.shape, now, events);
        }
        if self.non_conforming.rings(!activity.conforming, now) {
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
        let Work { messages, turns, .. } = activity.work;
        let could_batch = declared.size <= BATCHED_SIZE && messages >= turns * FULL_TURN;
        let is_varied = declared.uniform && could_batch && !activity.shape().uniform;

        if self.size.rings(is_larger, now) {
            let (topic, declared) = (topic.to_owned(), declared_size.round() as usize);
            events.push(Event::SizeExceeded { topic, declared, observed: size });
        }
        if self.fanout.rings(is_wider, now) {
            let (topic, declared) = (topic.to_owned(), declared.fanout);
            events.push(Event::FanoutExceeded { topic, declared, observed: fanout });
        }
        if self.uniformity.rings(is_varied, now) {
            events.push(Event::NotUniform { topic: topic.to_owned() });
        }
    }
}
