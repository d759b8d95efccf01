//! Simulated workers that drive the real scheduler.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

use tempo_core::time::Nanos;
use tempo_core::{Next, Scheduler, Settings, Share, Task, Topic, Turn};

/// A task's job is its place in [`Machine::sources`].
pub type Id = usize;

/// A task and the events that it gets. Each event takes one turn.
pub struct Source {
    task: Task<Id>,
    cost: RangeInclusive<Nanos>,
    /// `None` for a flood, whose next event arrives as the last one ends.
    interval: Option<Nanos>,
    /// When each unfinished event arrived.
    backlog: VecDeque<Nanos>,
    /// Worker time that it has had in the latest run.
    pub time: Nanos,
    /// How long each event of the latest run waited for its turn.
    pub waits: Vec<Nanos>,
}

pub struct Machine {
    pub scheduler: Scheduler<Id>,
    pub sources: Vec<Source>,
    pub now: Nanos,
    workers: usize,
    arrivals: BinaryHeap<Reverse<(Nanos, Id)>>,
    /// Sources with a backlog.
    busy: usize,
    rng: fastrand::Rng,
}

impl Machine {
    pub fn new(workers: usize, seed: u64) -> Self {
        let settings =
            Settings { workers: NonZeroUsize::new(workers).unwrap(), ..Settings::default() };
        Self {
            scheduler: Scheduler::new(settings),
            sources: Vec::new(),
            now: 0,
            workers,
            arrivals: BinaryHeap::new(),
            busy: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn topic(&self, percent: f64) -> Topic<Id> {
        self.scheduler.add_topic(Share::percent(percent).unwrap()).unwrap()
    }

    /// Adds a task that always has work.
    pub fn flood(&mut self, topic: &Topic<Id>, cost: RangeInclusive<Nanos>) -> Id {
        self.add(topic, cost, None)
    }

    /// Adds a task that gets an event every `interval`.
    pub fn steady(&mut self, topic: &Topic<Id>, cost: Nanos, interval: Nanos) -> Id {
        self.add(topic, cost..=cost, Some(interval))
    }

    /// Gives a task no more events, after one that may be on its way.
    pub fn silence(&mut self, id: Id) {
        self.sources[id].interval = Some(Nanos::MAX / 2);
    }

    /// The percentage of the latest run's work that was done for `ids`.
    pub fn percent_of(&self, ids: &[Id]) -> f64 {
        let all: Nanos = self.sources.iter().map(|source| source.time).sum();
        100.0 * ids.iter().map(|&id| self.sources[id].time).sum::<Nanos>() as f64 / all as f64
    }

    pub fn longest_wait(&self, id: Id) -> Nanos {
        *self.sources[id].waits.iter().max().expect("the task has had no turn")
    }

    /// Begins turns for `duration`, and lets the last ones end. Every run checks that no worker
    /// idles while a task waits, and that no task has two workers.
    pub fn run(&mut self, duration: Nanos) {
        for source in &mut self.sources {
            source.time = 0;
            source.waits.clear();
        }
        let end = self.now + duration;
        let worker = self.scheduler.worker();
        let mut running: Vec<(Nanos, Id, Turn<Id>)> = Vec::new();
        while self.now < end || !running.is_empty() {
            self.deliver_arrivals();
            while self.now < end && running.len() < self.workers {
                let Some(mut turn) = worker.next_turn(self.now) else {
                    assert_eq!(self.busy, running.len(), "a worker idles while there is work");
                    break;
                };
                let id = *turn.job();
                assert!(running.iter().all(|other| other.1 != id), "a task has two workers");
                running.push((self.now + self.begin_event(id), id, turn));
            }
            let next_arrival = self.arrivals.peek().map(|arrival| arrival.0.0);
            let turn_ends = running.iter().map(|turn| turn.0);
            let run_ends = (self.now < end).then_some(end);
            self.now = turn_ends.chain(next_arrival).chain(run_ends).min().unwrap();
            if let Some(over) = running.iter().position(|turn| turn.0 == self.now) {
                let (_, id, turn) = running.swap_remove(over);
                turn.finish(self.end_event(id), self.now);
            }
        }
    }

    fn add(&mut self, topic: &Topic<Id>, cost: RangeInclusive<Nanos>, every: Option<Nanos>) -> Id {
        let id = self.sources.len();
        let (task, backlog, waits) = (topic.task(id), VecDeque::new(), Vec::new());
        self.sources.push(Source { task, cost, interval: every, backlog, time: 0, waits });
        let phase = self.rng.u64(..every.unwrap_or(1));
        self.arrivals.push(Reverse((self.now + phase, id)));
        id
    }

    fn deliver_arrivals(&mut self) {
        while let Some(&Reverse((at, id))) = self.arrivals.peek()
            && at <= self.now
        {
            self.arrivals.pop();
            let source = &mut self.sources[id];
            self.arrivals.extend(source.interval.map(|interval| Reverse((at + interval, id))));
            source.backlog.push_back(at);
            if source.backlog.len() == 1 {
                self.busy += 1;
                self.scheduler.wake(&source.task, at);
            }
        }
    }

    /// Returns what the event costs.
    fn begin_event(&mut self, id: Id) -> Nanos {
        let source = &mut self.sources[id];
        let cost = self.rng.u64(source.cost.clone());
        source.time += cost;
        source.waits.push(self.now - source.backlog[0]);
        cost
    }

    fn end_event(&mut self, id: Id) -> Next {
        let source = &mut self.sources[id];
        source.backlog.pop_front();
        if source.interval.is_none() {
            source.backlog.push_back(self.now);
        }
        if source.backlog.is_empty() {
            self.busy -= 1;
            return Next::Wait;
        }
        Next::Again
    }
}
