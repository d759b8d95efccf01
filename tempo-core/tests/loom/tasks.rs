//! A task's claim, and a topic's place in the queue.

use std::sync::Arc;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::Relaxed;
use tempo_core::{Next, Scheduler, Settings, Share, Task, Topic};

use crate::{Plain, check, spawn};

fn one_topic<J>() -> (Scheduler<J>, Topic<J>) {
    let scheduler = Scheduler::new(Settings::default());
    let topic = scheduler.add_topic(Share::percent(100.0).unwrap()).unwrap();
    (scheduler, topic)
}

fn take_all_turns<J>(scheduler: &Scheduler<J>, mut work: impl FnMut(&mut J)) {
    let worker = scheduler.worker();
    while let Some(mut turn) = worker.next_turn(0) {
        work(turn.job());
        turn.finish(Next::Wait, 0);
    }
}

fn wake_and_count((scheduler, task): (Scheduler<Plain>, Task<Plain>)) {
    scheduler.wake(&task, 0);
    take_all_turns(&scheduler, |turns| turns.set(turns.get() + 1));
}

#[test]
fn a_task_runs_on_one_worker_at_a_time() {
    check(2, || {
        let (scheduler, topic) = one_topic();
        let turns = Plain::new(0);
        let both = (scheduler, topic.task(turns.clone()));
        let other = spawn(&both, wake_and_count);
        wake_and_count(both.clone());
        other.join().unwrap();
        assert!(matches!(turns.get(), 1 | 2));
    });
}

#[test]
fn a_wake_is_followed_by_a_turn_that_sees_what_came_before() {
    check(3, || {
        let (scheduler, topic) = one_topic();
        let news = Arc::new(AtomicBool::new(false));
        let task = topic.task(());
        scheduler.wake(&task, 0);

        let waker = spawn(&(scheduler.clone(), news.clone()), move |(scheduler, news)| {
            news.store(true, Relaxed);
            scheduler.wake(&task, 0);
        });
        let mut seen = false;
        take_all_turns(&scheduler, |_| seen |= news.load(Relaxed));
        waker.join().unwrap();
        take_all_turns(&scheduler, |_| seen |= news.load(Relaxed));
        assert!(seen);
    });
}

#[test]
fn a_task_woken_while_its_topic_is_being_served_has_its_turn() {
    check(3, || {
        let (scheduler, topic) = one_topic();
        scheduler.wake(&topic.task(1), 0);
        let waker = spawn(&scheduler, move |scheduler| scheduler.wake(&topic.task(2), 0));
        let mut served = Vec::new();
        take_all_turns(&scheduler, |job| served.push(*job));
        waker.join().unwrap();
        take_all_turns(&scheduler, |job| served.push(*job));
        assert_eq!(served, [1, 2]);
    });
}
