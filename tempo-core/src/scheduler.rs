//! The scheduler: its topics, their shares, and the queue that its workers share.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::credit::{Accounted, CreditQueue, Stagger};
use crate::gate::Gate;
use crate::share::{Allotted, Share, ShareError};
use crate::sleepers::Sleepers;
use crate::sync::Mutex;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::Relaxed;
use crate::time::{Nanos, nanos};
use crate::topic::{Runnable, Task, Topic};
use crate::worker::Worker;

/// The ring that ranks topics reaches 31 periods ahead. A topic deeper in debt is filed again
/// once in that time.
const LEVELS: usize = if cfg!(crossbeam_loom) { 4 } else { 512 };
const LEVELS_PER_CREDIT: usize = if cfg!(crossbeam_loom) { 2 } else { 8 };

/// How a [`Scheduler`] hands out time.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many workers will run. A topic's credit is its share of all their time in a period.
    pub workers: NonZeroUsize,
    /// The time over which credit is handed out.
    pub period: Duration,
    /// How far one task may get ahead of the others in its topic: a few turns.
    pub task_credit: Duration,
    /// The most that one turn is charged, so that a worker preempted by the kernel does not ruin
    /// a small topic. Keep turns shorter than this, or shares will be off.
    pub max_charge: Duration,
}

impl Default for Settings {
    /// One worker, and times that suit turns of tens of microseconds.
    fn default() -> Self {
        Self {
            workers: NonZeroUsize::MIN,
            period: Duration::from_millis(2),
            task_credit: Duration::from_micros(200),
            max_charge: Duration::from_micros(500),
        }
    }
}

/// Divides the time of any number of workers among topics. Clones are handles to the same one.
///
/// - Topics that all have work get time in proportion to their shares, up to one worker for each
///   runnable task. What one leaves unused goes to the others.
/// - A topic that stays inside its share normally waits one turn, and at most a period plus one
///   turn for each competing topic.
///
/// Credit does not pile up beyond a period's. So a topic whose turns cost more than that, and which
/// needs a worker for each of its tasks nearly all the time, can fall some percent short.
///
/// Choosing a turn takes no lock. One topic is out of reach, though, for the moment in which a
/// worker picks among its tasks, and stays so if the kernel preempts that worker just then.
pub struct Scheduler<J>(pub(crate) Arc<Shared<J>>);

pub(crate) struct Shared<J> {
    pub(crate) topics: CreditQueue<Topic<J>>,
    pub(crate) sleepers: Sleepers,
    allotted: Mutex<Allotted>,
    /// Closed by `stop`. Senders of events pass through it.
    pub(crate) gate: CachePadded<Gate>,
    topics_made: AtomicUsize,
    workers_made: AtomicUsize,
    period: Nanos,
    /// All the workers' time in one period.
    capacity: f64,
    pub(crate) task_credit: f64,
    pub(crate) max_charge: Nanos,
}

impl<J> Scheduler<J> {
    /// A scheduler with no topics.
    ///
    /// # Panics
    ///
    /// If the period or the task credit is zero.
    pub fn new(settings: Settings) -> Self {
        let (period, task_credit) = (nanos(settings.period), nanos(settings.task_credit));
        assert!(period > 0 && task_credit > 0, "the period and the task credit must not be zero");
        Self(Arc::new(Shared {
            topics: CreditQueue::new(LEVELS, LEVELS_PER_CREDIT),
            sleepers: Sleepers::default(),
            allotted: Mutex::default(),
            gate: CachePadded::default(),
            topics_made: AtomicUsize::new(0),
            workers_made: AtomicUsize::new(0),
            period,
            capacity: period as f64 * settings.workers.get() as f64,
            task_credit: task_credit as f64,
            max_charge: nanos(settings.max_charge),
        }))
    }

    /// Adds a topic, if the shares then come to at most 100%.
    pub fn add_topic(&self, share: Share) -> Result<Topic<J>, ShareError> {
        self.0.allotted.lock().exchange(None, share)?;
        let stagger = Stagger::new(self.0.topics_made.fetch_add(1, Relaxed));
        Ok(Topic::new(share, self.0.topics.open_account(), stagger, self.0.period))
    }

    /// Changes the share of one of this scheduler's topics. It still owes the time that it owed. If
    /// it is waiting, it keeps its place for that one turn.
    pub fn set_share(&self, topic: &Topic<J>, share: Share) -> Result<(), ShareError> {
        let mut allotted = self.0.allotted.lock();
        if topic.is_removed() {
            return Err(ShareError::Removed);
        }
        allotted.exchange(Some(topic.share()), share)?;
        let before = Share(topic.0.share.swap(share.0, Relaxed));
        self.0.topics.restate(topic.account(), share.as_fraction() / before.as_fraction());
        Ok(())
    }

    /// Frees the share of one of this scheduler's topics for others. Nothing is lost: its tasks
    /// are served until they finish or move, with the share that it had or 1%, whichever is more.
    pub fn remove_topic(&self, topic: &Topic<J>) {
        let mut allotted = self.0.allotted.lock();
        if !topic.0.removed.swap(true, Relaxed) {
            allotted.take_back(topic.share());
            // Each task needs a turn to get out, and at a tiny share turns are seconds apart.
            topic.0.share.fetch_max(Share::ONE_PERCENT.0, Relaxed);
            self.0.topics.refill(topic.account());
        }
    }

    /// Sees to it that `task` has a turn that begins after this call, and wakes a worker for it.
    pub fn wake(&self, task: &Task<J>, now: Nanos) {
        self.wake_with(task, || now);
    }

    /// Charges `topic` for `time` that was [excused](crate::Turn::excuse) from another's turn.
    pub fn charge(&self, topic: &Topic<J>, time: Nanos, now: Nanos) {
        self.0.charge(topic, time, now);
    }

    /// A handle for one thread to take turns with.
    pub fn worker(&self) -> Worker<J> {
        Worker::new(self.clone(), self.0.workers_made.fetch_add(1, Relaxed))
    }

    /// Wakes every worker and lets none sleep again, so that they can notice and leave.
    pub fn stop(&self) {
        self.0.gate.close();
        self.0.sleepers.wake_all();
    }

    /// Whether [`stop`](Self::stop) has been called.
    pub fn is_stopped(&self) -> bool {
        self.0.gate.is_closed()
    }

    /// Like `wake`, but asks for the time only if the task was asleep.
    pub(crate) fn wake_with(&self, task: &Task<J>, now: impl FnOnce() -> Nanos) {
        if let Some(task) = task.0.request() {
            self.0.enqueue(task, now());
            self.0.call_for_help();
        }
    }
}

impl<J> Shared<J> {
    pub(crate) fn enqueue(&self, mut task: Runnable<J>, now: Nanos) {
        task.become_runnable(now);
        let topic = task.topic.clone();
        if topic.put(task) {
            self.topics.put(topic);
        }
    }

    /// Wakes a sleeping worker if a topic is waiting.
    pub(crate) fn call_for_help(&self) {
        self.sleepers.wake_one(|| !self.topics.is_empty());
    }

    pub(crate) fn charge(&self, topic: &Topic<J>, cost: Nanos, now: Nanos) {
        let credit = topic.share().as_fraction() * self.capacity;
        self.topics.charge(topic.account(), topic.0.stagger.bill(cost, credit), credit);
        topic.0.meter.charged(cost, credit, now);
    }
}

impl<J> Drop for Shared<J> {
    fn drop(&mut self) {
        // A queued task and its topic hold each other.
        for topic in self.topics.drain() {
            topic.0.tasks.drain().for_each(drop);
        }
    }
}

impl<J> Clone for Scheduler<J> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
