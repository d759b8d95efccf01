//! Topics, and the tasks that run in them.

use std::mem;
use std::sync::Arc;

use crate::claim::{Claim, Slot};
use crate::credit::{Account, Accounted, CreditQueue, Stagger};
use crate::meter::{Meter, Usage};
use crate::share::Share;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use crate::time::Nanos;

/// The ring that ranks a topic's tasks. It is small because every topic has one, and it can be
/// because tasks have equal credit, so their debts are a few turns at most.
const TASK_LEVELS: usize = if cfg!(crossbeam_loom) { 4 } else { 16 };
const TASK_LEVELS_PER_CREDIT: usize = 2;

/// A set of tasks with a share of the workers' time. Clones are handles to the same topic.
///
/// Its tasks divide that time equally, and those that have used little of it lately go first.
pub struct Topic<J>(pub(crate) Arc<TopicState<J>>);

pub(crate) struct TopicState<J> {
    pub(crate) share: AtomicU32,
    pub(crate) removed: AtomicBool,
    pub(crate) meter: Meter,
    account: Account,
    pub(crate) stagger: Stagger,
    pub(crate) tasks: CreditQueue<Runnable<J>>,
    /// Tasks in `tasks`. The topic is in the scheduler's queue, or in the hands of the one worker
    /// that is choosing among them, exactly while this is above zero.
    runnable: AtomicUsize,
    /// Time given to light tasks since a heavy one last had a turn. Races only misplace a turn.
    light_streak: AtomicU64,
}

/// A job that runs in turns, on one worker at a time. Clones are handles to the same task.
pub struct Task<J>(pub(crate) Arc<Slot<TaskState<J>>>);

pub(crate) struct TaskState<J> {
    pub(crate) job: J,
    pub(crate) topic: Topic<J>,
    pub(crate) account: Account,
    pub(crate) runnable_since: Nanos,
    /// Whether its last turn was part of a flood.
    pub(crate) is_bulk: bool,
    /// Whether its topic's meter counts it as having work.
    busy: bool,
}

/// A task on its way through a queue and a turn.
pub(crate) type Runnable<J> = Claim<TaskState<J>>;

impl<J> Topic<J> {
    pub(crate) fn new(share: Share, account: Account, stagger: Stagger, period: Nanos) -> Self {
        Self(Arc::new(TopicState {
            share: AtomicU32::new(share.0),
            removed: AtomicBool::new(false),
            meter: Meter::new(period),
            account,
            stagger,
            tasks: CreditQueue::new(TASK_LEVELS, TASK_LEVELS_PER_CREDIT),
            runnable: AtomicUsize::new(0),
            light_streak: AtomicU64::new(0),
        }))
    }

    /// Makes a task of `job`. It has no turn until it is woken.
    pub fn task(&self, job: J) -> Task<J> {
        let (topic, account) = (self.clone(), self.0.tasks.open_account());
        Task(Slot::new(TaskState {
            job,
            topic,
            account,
            runnable_since: 0,
            is_bulk: false,
            busy: false,
        }))
    }

    /// Its share of the workers' time.
    pub fn share(&self) -> Share {
        Share(self.0.share.load(Relaxed))
    }

    /// Whether it has been removed from its scheduler.
    pub fn is_removed(&self) -> bool {
        self.0.removed.load(Relaxed)
    }

    /// Whether any of its tasks is waiting for a turn.
    pub fn has_waiting_tasks(&self) -> bool {
        self.0.runnable.load(Relaxed) > 0
    }

    /// [`Usage::conforming`], without the other figures.
    pub fn is_conforming(&self, now: Nanos) -> bool {
        self.0.meter.is_conforming(now)
    }

    /// Its figures, as of `now`.
    pub fn usage(&self, now: Nanos) -> Usage {
        self.0.meter.usage(now)
    }

    /// Queues a task. If this returns true, the caller must queue the topic.
    pub(crate) fn put(&self, task: Runnable<J>) -> bool {
        if task.is_bulk {
            self.0.tasks.forfeit(&task.account);
        }
        self.0.tasks.put(task);
        // Counted after the PUT, so that whoever sees the count in `get` finds a task.
        self.0.runnable.fetch_add(1, AcqRel) == 0
    }

    /// Takes the next task, and says whether the caller must queue the topic again. Only the
    /// worker that took the topic from the scheduler's queue may call this.
    pub(crate) fn get(&self) -> (Runnable<J>, bool) {
        let task = self.0.tasks.get().expect("a queued topic has a runnable task");
        (task, self.0.runnable.fetch_sub(1, AcqRel) > 1)
    }

    /// Takes `cost` from the account of one of its tasks, whose full credit is `credit`.
    pub(crate) fn charge_task(&self, account: &Account, cost: Nanos, credit: f64) {
        let TopicState { tasks, runnable, light_streak, .. } = &*self.0;
        let mut streak = 0;
        if tasks.ranks_best(account) {
            streak = light_streak.load(Relaxed).saturating_add(cost);
        }
        tasks.charge(account, cost, credit);
        // Tasks that are new or have just moved here bring credit with them, so a stream of them
        // would put off the restore that the heavy ones are waiting for, for ever.
        if streak as f64 > credit * (runnable.load(Relaxed) + 1) as f64 {
            tasks.restore_one_level();
            streak = 0;
        }
        light_streak.store(streak, Relaxed);
    }
}

impl<J> TaskState<J> {
    pub(crate) fn become_runnable(&mut self, now: Nanos) {
        self.runnable_since = now;
        if !mem::replace(&mut self.busy, true) {
            self.topic.0.meter.task_got_work(now);
        }
    }

    pub(crate) fn become_idle(&mut self, now: Nanos) {
        if mem::take(&mut self.busy) {
            self.topic.0.meter.task_ran_out_of_work(now);
        }
    }
}

impl<J> Drop for TaskState<J> {
    fn drop(&mut self) {
        // It is still busy if its turn was dropped.
        self.become_idle(self.runnable_since);
    }
}

impl<J> Accounted for Topic<J> {
    fn account(&self) -> &Account {
        &self.0.account
    }
}

impl<J> Accounted for Runnable<J> {
    fn account(&self) -> &Account {
        &self.account
    }
}

impl<J> Clone for Topic<J> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<J> PartialEq for Topic<J> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<J> Clone for Task<J> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<J> PartialEq for Task<J> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
