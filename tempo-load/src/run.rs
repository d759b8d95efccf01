//! A run from start to end: connect, warm up, measure, drain, and add up.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use crate::client::LOGINS_AT_ONCE;
use crate::driver::Driver;
use crate::inbox::{Stopwatch, Tally};
use crate::plan::{self, Urgency};
use crate::schedule::{Nanos, Schedule};
use crate::stamp::Stamp;
use crate::{Error, Latency, Outcome, Server, StreamOutcome, Workload, storm, system};

/// How often the conducting thread looks at the others.
const GLANCE: Duration = Duration::from_millis(20);
/// Draining ends after this many times the workload's patience, even if messages still trickle in.
const LONGEST_DRAIN: u32 = 10;
/// The use of a core from which the generator counts as saturated.
const SATURATED: f64 = 0.92;
/// What the generator's threads are called, which tells them from a server in the same process.
const THREAD_NAME: &str = "tempo-load";

/// The stages of a run, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Clients are logging in and subscribing.
    Connecting,
    /// Traffic flows, and is checked but not measured.
    WarmingUp,
    /// Traffic flows and is measured.
    Measuring,
    /// Publishing has ended, and the last messages are awaited.
    Draining,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Connecting => "connecting",
            Self::WarmingUp => "warming up",
            Self::Measuring => "measuring",
            Self::Draining => "draining",
        })
    }
}

/// Runs `workload` against `server`, and calls `progress` as each phase begins.
///
/// It uses the cores that the calling thread may use, and raises the process's limit on open files.
pub fn run(
    workload: &Workload,
    server: &Server,
    mut progress: impl FnMut(Phase),
) -> Result<Outcome, Error> {
    workload.validate()?;
    progress(Phase::Connecting);
    system::allow_many_files();
    let memory_at_first = server.pid.and_then(system::resident_bytes);
    let roles = plan::roles(workload);
    let mut clients = Vec::new();
    for group in roles.chunks(LOGINS_AT_ONCE) {
        clients.extend(server.log_in(group.iter().map(|role| &role.script))?);
    }

    let shared = &Shared::new(workload, roles.len());
    let cores = thread::available_parallelism()?.get();
    let mut crews = BTreeMap::<_, Vec<_>>::new();
    for (index, (client, role)) in clients.into_iter().zip(roles).enumerate() {
        let lane = if role.urgency() == Urgency::Bulk { index % cores } else { 0 };
        crews.entry((role.urgency(), lane)).or_default().push((client, role));
    }
    let drivers =
        crews.into_iter().map(|((urgency, _), crew)| Ok((urgency, Driver::new(shared, crew)?)));
    let drivers = drivers.collect::<Result<Vec<_>, Error>>()?;
    shared.publishing.store(drivers.len(), Relaxed);

    progress(Phase::WarmingUp);
    let priority_refused = &AtomicBool::new(false);
    let (before, after, stopwatches) = thread::scope(|scope| {
        let drive = |(urgency, driver): (Urgency, _)| {
            spawn(scope, move || {
                priority_refused.fetch_or(!system::set_urgency(urgency), Relaxed);
                shared.attempt(Driver::run(driver))
            })
        };
        let threads: Vec<_> = drivers.into_iter().rev().map(drive).collect();
        for (&storm, done) in workload.storms.iter().zip(&shared.storms) {
            spawn(scope, move || shared.attempt(storm::blow(storm, server, shared, done)));
        }
        shared.watch_until(workload.warm_up);
        progress(Phase::Measuring);
        let before = Sample::take(shared, server);
        shared.watch_until(workload.warm_up + workload.duration);
        let after = Sample::take(shared, server);
        progress(Phase::Draining);
        shared.drain();
        shared.stop.store(true, Relaxed);
        let stopwatches =
            threads.into_iter().filter_map(|thread| thread.join().expect("a driver panicked"));
        (before, after, stopwatches.collect::<Vec<_>>())
    });
    if let Some(error) = shared.failure.lock().expect("no holder panics").take() {
        return Err(error);
    }

    let interval = Interval { before, after };
    let generator = interval.loads(|sample| &sample.generator_cpu);
    let total = |loads: &[f64]| (!loads.is_empty()).then(|| loads.iter().sum::<f64>());
    Ok(Outcome {
        streams: (0..workload.streams.len())
            .map(|index| shared.outcome(index, &interval, &stopwatches))
            .collect(),
        storm_rates: (0..workload.storms.len())
            .map(|index| interval.rate(|sample| sample.storms[index]))
            .collect(),
        connections: shared.connections,
        disconnections: shared.disconnections.load(Relaxed),
        server_cpu: total(&interval.loads(|sample| &sample.server_cpu)),
        server_memory_growth: interval
            .after
            .server_memory
            .zip(memory_at_first)
            .map(|(now, then)| now.saturating_sub(then)),
        server_memory_peak: server.pid.and_then(system::peak_resident_bytes),
        generator_cpu: total(&generator),
        generator_saturated: generator.iter().any(|&load| load > SATURATED)
            || total(&generator) > Some(SATURATED * cores as f64),
        priority_refused: priority_refused.load(Relaxed),
    })
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> ScopedJoinHandle<'scope, T> {
    let thread = thread::Builder::new().name(THREAD_NAME.to_owned());
    thread.spawn_scoped(scope, work).expect("the system has a thread to spare")
}

/// What the threads of a run have in common.
pub struct Shared<'a> {
    pub workload: &'a Workload,
    /// Set by the first look at the clock, so that setting up takes none of the run's time.
    start: OnceLock<Instant>,
    /// When publishing ends.
    pub end: Nanos,
    pub tallies: Vec<Tally>,
    storms: Vec<AtomicU64>,
    connections: usize,
    pub disconnections: AtomicU64,
    /// Drivers that may still publish. Each releases its counts of messages sent as it leaves.
    pub publishing: AtomicUsize,
    pub stop: AtomicBool,
    failure: std::sync::Mutex<Option<Error>>,
}

impl<'a> Shared<'a> {
    fn new(workload: &'a Workload, connections: usize) -> Self {
        Self {
            workload,
            start: OnceLock::new(),
            end: (workload.warm_up + workload.duration).as_nanos() as Nanos,
            tallies: workload.streams.iter().map(|_| Tally::default()).collect(),
            storms: workload.storms.iter().map(|_| AtomicU64::new(0)).collect(),
            connections,
            disconnections: AtomicU64::new(0),
            publishing: AtomicUsize::new(0),
            stop: AtomicBool::new(false),
            failure: None.into(),
        }
    }

    pub fn now(&self) -> Nanos {
        self.start.get_or_init(Instant::now).elapsed().as_nanos() as Nanos
    }

    /// Deliveries of a stream that have yet to be made.
    pub fn owed(&self, index: usize) -> u64 {
        let tally = &self.tallies[index];
        let expected = tally.sent.load(Relaxed) * self.workload.streams[index].copies();
        expected.saturating_sub(tally.delivered.load(Relaxed))
    }

    /// Ends the run on an error, keeping the first.
    fn attempt<T>(&self, result: Result<T, Error>) -> Option<T> {
        let fail = |error| {
            self.failure.lock().expect("no holder panics").get_or_insert(error);
            self.stop.store(true, Relaxed);
        };
        result.map_err(fail).ok()
    }

    /// Sleeps a little, and says whether the run goes on.
    fn glance(&self, at_most: Duration) -> bool {
        thread::sleep(GLANCE.min(at_most));
        if self.disconnections.load(Relaxed) == self.connections as u64 {
            self.attempt::<()>(Err(Error::Gone));
        }
        !self.stop.load(Relaxed)
    }

    fn watch_until(&self, time: Duration) {
        while time
            .checked_sub(Duration::from_nanos(self.now()))
            .is_some_and(|left| self.glance(left))
        {}
    }

    /// Waits until everything owed has arrived, or nothing more does.
    fn drain(&self) {
        while self.publishing.load(Acquire) > 0 && self.glance(GLANCE) {}
        let streams = self.workload.streams.iter().enumerate().filter(|(_, stream)| !stream.lossy);
        let owed = || streams.clone().map(|(index, _)| self.owed(index)).sum::<u64>();
        let (began, patience) = (Instant::now(), self.workload.patience);
        let (mut left, mut progressed) = (owed(), began);
        while left > 0
            && progressed.elapsed() < patience
            && began.elapsed() < patience * LONGEST_DRAIN
            && self.glance(GLANCE)
        {
            if owed() < left {
                (left, progressed) = (owed(), Instant::now());
            }
        }
    }

    fn outcome(
        &self,
        index: usize,
        interval: &Interval,
        stopwatches: &[Vec<Option<Stopwatch>>],
    ) -> StreamOutcome {
        let (stream, tally) = (&self.workload.streams[index], &self.tallies[index]);
        let (sent, delivered, lost) =
            (tally.sent.load(Relaxed), tally.delivered.load(Relaxed), self.owed(index));
        // Copies that went to different subscribers show only in the total.
        let disordered =
            tally.disordered.load(Relaxed).max(delivered.saturating_sub(sent * stream.copies()));
        let scheduled = Schedule::of(stream).map_or(0, |schedule| {
            (0..stream.publishers.count)
                .map(|publisher| schedule.count_due(Stamp::first(index, publisher), self.end))
                .sum()
        });
        let latencies =
            stopwatches.iter().filter_map(|thread| Some(thread[index].as_ref()?.latencies.clone()));
        let intact = disordered == 0 && (lost == 0 || stream.lossy);
        StreamOutcome {
            subject: stream.subject.clone(),
            sent,
            unsent: scheduled.saturating_sub(sent),
            delivered,
            lost,
            disordered,
            send_rate: interval.rate(|sample| sample.sent[index]),
            throughput: intact.then(|| interval.rate(|sample| sample.delivered[index])),
            latency: latencies.reduce(|all, more| all + more).as_ref().and_then(Latency::of),
        }
    }
}

/// Every running total at one moment.
struct Sample {
    at: Instant,
    sent: Vec<u64>,
    delivered: Vec<u64>,
    storms: Vec<u64>,
    generator_cpu: HashMap<u32, Duration>,
    server_cpu: HashMap<u32, Duration>,
    server_memory: Option<u64>,
}

impl Sample {
    fn take(shared: &Shared, server: &Server) -> Self {
        Self {
            at: Instant::now(),
            sent: shared.tallies.iter().map(|tally| tally.sent.load(Relaxed)).collect(),
            delivered: shared.tallies.iter().map(|tally| tally.delivered.load(Relaxed)).collect(),
            storms: shared.storms.iter().map(|done| done.load(Relaxed)).collect(),
            generator_cpu: system::cpu_by_thread(std::process::id(), |name| name == THREAD_NAME),
            server_cpu: server
                .pid
                .map(|pid| system::cpu_by_thread(pid, |name| name != THREAD_NAME))
                .unwrap_or_default(),
            server_memory: server.pid.and_then(system::resident_bytes),
        }
    }
}

/// The measured time.
struct Interval {
    before: Sample,
    after: Sample,
}

impl Interval {
    fn seconds(&self) -> f64 {
        (self.after.at - self.before.at).as_secs_f64()
    }

    fn rate(&self, total: impl Fn(&Sample) -> u64) -> f64 {
        (total(&self.after) - total(&self.before)) as f64 / self.seconds()
    }

    /// The part of a core that each thread used.
    fn loads(&self, cpu: impl Fn(&Sample) -> &HashMap<u32, Duration>) -> Vec<f64> {
        let earlier = |thread: &u32| cpu(&self.before).get(thread).copied().unwrap_or_default();
        let used =
            cpu(&self.after).iter().map(|(thread, total)| total.saturating_sub(earlier(thread)));
        used.map(|time| time.as_secs_f64() / self.seconds()).collect()
    }
}
