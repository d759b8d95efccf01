//! The simulator's loop.

use std::time::Duration;

use super::{
    Report, Sample, Scenario, ScenarioError,
    arrivals::Arrivals,
    cloud::Cloud,
    queue::{Outflow, Queue},
};
use crate::{
    Reading, Window,
    scaling::{Policy, USUAL_UTILISATION, View, kinds_to_add},
};

/// How often the policy gets a reading.
const TICK: Duration = Duration::from_secs(1);
/// The most samples in a report's series: one for every two minutes of a day.
const SAMPLES: u32 = 720;

// A picture of a broker, in round guesses.

/// The seconds of work that an instance can queue before it drops messages.
const QUEUE_SECONDS: f64 = 60.0;
/// The connections that keep one core busy.
const CONNECTIONS_PER_CORE: f64 = 100.0;
/// The fraction of memory that an idle instance uses.
const IDLE_MEMORY: f64 = 0.25;
/// The fraction that a full load's connections add. A full queue takes the rest.
const CONNECTION_MEMORY: f64 = 0.4;

/// Runs a policy through a scenario. The fleet begins 70% busy with the workload's first rate.
pub fn simulate(scenario: &Scenario, policy: &mut dyn Policy) -> Result<Report, ScenarioError> {
    scenario.check()?;
    let (terms, end) = (&scenario.terms, scenario.workload.duration());
    let mut world = World::new(scenario);
    let mut total = Reading::default();
    let mut span = Window::new(end / SAMPLES);
    let mut series = Vec::new();

    while world.now < end {
        let reading = world.advance_to(end.min(world.now + TICK));
        let (now, (_, capacity)) = (world.now, world.cloud.serving());
        total = total.followed_by(&reading);
        series.extend(span.add(&reading).map(|span| Sample {
            seconds: now.as_secs_f64(),
            rate: span.rate(),
            capacity,
            miss_fraction: span.miss_fraction(),
        }));
        if now < end {
            let pressed = reading.backlog > capacity * terms.deadline.as_secs_f64() / 4.0;
            let (alarm, instances) = (scenario.alarms && pressed, world.cloud.instances());
            let decision = policy.decide(&View { now, reading, alarm, instances, terms });
            for action in decision.into_iter().flat_map(|decision| decision.actions) {
                world.cloud.apply(action, now);
            }
        }
    }

    let missed = total.missed + world.drain().late;
    let fraction = |part: f64| if part > 0.0 { (part / total.arrived).min(1.0) } else { 0.0 };
    Ok(Report {
        messages: total.arrived,
        miss_fraction: fraction(missed),
        availability: 1.0 - fraction(world.dropped),
        series,
        ..world.cloud.settle(end)
    })
}

/// All that the policy acts on.
struct World<'a> {
    now: Duration,
    core_rate: f64,
    arrivals: Arrivals<'a>,
    cloud: Cloud<'a>,
    queue: Queue,
    dropped: f64,
}

impl<'a> World<'a> {
    fn new(Scenario { workload, terms, seed, .. }: &'a Scenario) -> Self {
        let cores = workload.rate_at(Duration::ZERO) / terms.core_rate / USUAL_UTILISATION;
        Self {
            now: Duration::ZERO,
            core_rate: terms.core_rate,
            arrivals: Arrivals::new(workload, *seed),
            // A stream of its own, so that what a policy starts does not change the load.
            cloud: Cloud::new(terms, &kinds_to_add(terms, 0, cores.ceil() as u32), !seed),
            queue: Queue::new(terms.deadline.as_secs_f64() - 1.0 / terms.core_rate),
            dropped: 0.0,
        }
    }

    /// Moves from boot to boot until `end`, and returns what the fleet would report.
    fn advance_to(&mut self, end: Duration) -> Reading {
        let interval = end - self.now;
        let rate = self.arrivals.rate_at(self.now + interval / 2);
        let arrived = self.arrivals.draw(rate * interval.as_secs_f64());
        let mut reading = Reading { interval, arrived, ..Reading::default() };
        let (mut served, mut servable) = (0.0, 0.0);
        while self.now < end {
            let next = self.cloud.next_boot().map_or(end, |boot| boot.min(end));
            let (length, (_, capacity)) = (next - self.now, self.cloud.serving());
            let span = self.now.as_secs_f64()..next.as_secs_f64();
            let arrived = arrived * length.div_duration_f64(interval);
            let outflow = self.queue.flow(span, arrived, capacity, capacity * QUEUE_SECONDS);
            reading.finished += outflow.served + outflow.dropped;
            reading.missed += outflow.late + outflow.dropped;
            self.dropped += outflow.dropped;
            served += outflow.served;
            servable += capacity * length.as_secs_f64();
            self.now = next;
            self.cloud.finish_boots(next);
        }

        let (count, capacity) = self.cloud.serving();
        let (capacity, backlog) = (capacity.max(self.core_rate), self.queue.backlog());
        let queue_memory = (1.0 - IDLE_MEMORY - CONNECTION_MEMORY) * backlog / QUEUE_SECONDS;
        Reading {
            backlog,
            cpu: if servable > 0.0 { served / servable } else { 1.0 },
            memory: (IDLE_MEMORY + (CONNECTION_MEMORY * rate + queue_memory) / capacity).min(1.0),
            connections: CONNECTIONS_PER_CORE * rate / self.core_rate / count.max(1) as f64,
            ..reading
        }
    }

    /// Serves what still waits, so that the end of a run hides no misses.
    fn drain(&mut self) -> Outflow {
        let (now, capacity) = (self.now.as_secs_f64(), self.cloud.serving().1.max(self.core_rate));
        self.queue.flow(now..now + self.queue.backlog() / capacity, 0.0, capacity, f64::INFINITY)
    }
}
