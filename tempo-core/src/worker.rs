//! A worker's side of the scheduler: take a turn, pay for it, sleep when there is none.

use std::sync::Arc;
use std::task::{Wake, Waker};

use crate::scheduler::{Scheduler, Shared};
use crate::sync::thread::{self, Thread};
use crate::sync::thread_local;
use crate::time::Nanos;
use crate::topic::{Runnable, Task, Topic};

/// A task that needs 3% of a worker still goes ahead of 250 floods.
const BULK_WEIGHT: Nanos = 8;

/// One thread's handle on a [`Scheduler`].
///
/// Work that a worker makes runnable itself wakes nobody, because that worker is about to look
/// for its next turn, and calls for help then if there is more than one. So keep calling
/// [`next_turn`](Self::next_turn), or drop the worker.
pub struct Worker<J> {
    scheduler: Scheduler<J>,
    number: usize,
}

/// One bounded piece of work on one task. End it with [`finish`](Self::finish).
#[must_use = "dropping a turn ends its task without charging it"]
pub struct Turn<'w, J> {
    shared: &'w Shared<J>,
    task: Runnable<J>,
    began: Nanos,
    excused: Nanos,
    max_charge: Nanos,
    is_bulk: bool,
    next_topic: Option<Topic<J>>,
}

/// What a task needs after its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Another turn.
    Again,
    /// Nothing until it is woken, which may have happened during the turn.
    Wait,
    /// Nothing ever again. Its job is dropped.
    Done,
}

impl<J> Worker<J> {
    pub(crate) fn new(scheduler: Scheduler<J>, number: usize) -> Self {
        Self { scheduler, number }
    }

    /// Begins a turn for the topic that has the largest fraction of its credit left.
    pub fn next_turn(&self, now: Nanos) -> Option<Turn<'_, J>> {
        let shared = &*self.scheduler.0;
        let Some(topic) = shared.topics.get() else {
            // With time to spare, what was overspent has cost nobody anything.
            shared.topics.restore();
            return None;
        };
        let (mut task, has_more) = topic.get();
        if has_more {
            // Before serving, so that other workers can take its other tasks.
            shared.topics.put(topic);
        }
        shared.call_for_help();

        task.acknowledge();
        task.topic.0.meter.turn_began(now.saturating_sub(task.runnable_since));
        let max_charge = shared.max_charge;
        Some(Turn {
            shared,
            task,
            began: now,
            excused: 0,
            max_charge,
            is_bulk: false,
            next_topic: None,
        })
    }

    /// Sees to it that `task` has a turn that begins after this call.
    pub fn wake(&self, task: &Task<J>, now: Nanos) {
        if let Some(task) = task.0.request() {
            self.scheduler.0.enqueue(task, now);
        }
    }

    /// Whether any topic is waiting for a turn.
    pub fn has_work(&self) -> bool {
        !self.scheduler.0.topics.is_empty()
    }

    /// Parks this thread until there may be work, or the scheduler stops.
    pub fn park(&self) {
        thread_local! {
            static UNPARK: Waker = Arc::new(Unpark(thread::current())).into();
        }
        UNPARK.with(|unpark| self.park_in(unpark, thread::park));
    }

    /// Like [`park`](Self::park), for a worker that also waits for something else, such as
    /// sockets. It sleeps by calling `block`, which must return once `waker` has been woken, even
    /// if that came first.
    pub fn park_in(&self, waker: &Waker, block: impl FnOnce()) {
        let stay_up = || self.has_work() || self.scheduler.is_stopped();
        self.scheduler.0.sleepers.sleep(self.number, waker, stay_up, block);
    }
}

impl<J> Drop for Worker<J> {
    fn drop(&mut self) {
        self.scheduler.0.call_for_help();
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl<J> Turn<'_, J> {
    /// The job to work on.
    pub fn job(&mut self) -> &mut J {
        &mut self.task.job
    }

    /// A handle to the task, for waking it later.
    pub fn task(&self) -> Task<J> {
        Task(Arc::clone(self.task.slot()))
    }

    /// The topic whose turn this is.
    pub fn topic(&self) -> &Topic<J> {
        &self.task.topic
    }

    /// Replaces [`Settings::max_charge`](crate::Settings::max_charge) for this turn. A caller that
    /// knows how much it did can tell a preempted turn from a long one better.
    pub fn limit_charge(&mut self, limit: Nanos) {
        self.max_charge = limit;
    }

    /// Leaves `time` out of this turn's charge, because it was spent for another topic. Pass it to
    /// [`Scheduler::charge`] once it is known for which.
    pub fn excuse(&mut self, time: Nanos) {
        self.excused = self.excused.saturating_add(time);
    }

    /// Marks the turn as part of a flood, so that its topic's light tasks stay ahead of any number of
    /// floods: among them it counts several times over, and its task saves up no credit for the next.
    pub fn mark_bulk(&mut self) {
        self.is_bulk = true;
    }

    /// Gives the task's later turns to `topic`.
    pub fn move_to(&mut self, topic: &Topic<J>) {
        self.next_topic = (topic != self.topic()).then(|| topic.clone());
    }

    /// Ends the turn, and charges the time since it began.
    pub fn finish(self, next: Next, now: Nanos) {
        let Self { shared, mut task, .. } = self;
        let cost = now.saturating_sub(self.began).saturating_sub(self.excused);
        let cost = cost.min(self.max_charge);
        shared.charge(&task.topic, cost, now);
        task.is_bulk = self.is_bulk;
        let weight = if self.is_bulk { BULK_WEIGHT } else { 1 };
        task.topic.charge_task(&task.account, cost.saturating_mul(weight), shared.task_credit);

        if next != Next::Again || self.next_topic.is_some() {
            task.become_idle(now);
        }
        if let Some(topic) = self.next_topic {
            topic.0.tasks.refill(&task.account);
            task.topic = topic;
        }
        let runnable = match next {
            Next::Again => Some(task),
            Next::Wait => task.release(),
            Next::Done => None,
        };
        if let Some(task) = runnable {
            shared.enqueue(task, now);
        }
    }
}
