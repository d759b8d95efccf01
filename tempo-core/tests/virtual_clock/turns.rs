//! What one turn is charged, and what becomes of its task.

use std::sync::Arc;
use std::time::Duration;

use tempo_core::time::Nanos;
use tempo_core::{Next, Scheduler, Settings, Share, Topic, Worker};

use crate::{MS, PERIOD, SECOND, TURN, US};

/// Two topics of 10%, and a worker.
fn set_up<J>() -> ([Topic<J>; 2], Worker<J>) {
    let scheduler = Scheduler::new(Settings::default());
    let topics =
        [10.0; 2].map(|share| scheduler.add_topic(Share::percent(share).unwrap()).unwrap());
    (topics, scheduler.worker())
}

fn time_used<J>(topics: &[Topic<J>; 2]) -> [Nanos; 2] {
    topics.each_ref().map(|topic| topic.usage(0).time_used.as_nanos() as Nanos)
}

#[test]
fn a_preempted_turn_costs_its_topic_no_more_than_the_cap() {
    let (topics, worker) = set_up();
    worker.wake(&topics[0].task("preempted"), 0);
    worker.next_turn(0).unwrap().finish(Next::Again, SECOND);
    assert_eq!(time_used(&topics), [500 * US, 0]);

    worker.wake(&topics[1].task("rival"), SECOND);
    let mut now = SECOND;
    while let Some(mut turn) = worker.next_turn(now)
        && *turn.job() == "rival"
    {
        now += TURN;
        turn.finish(Next::Again, now);
    }
    assert!(now - SECOND <= 500 * US + TURN);
}

#[test]
fn a_turn_can_set_its_own_cap() {
    let (topics, worker) = set_up();
    worker.wake(&topics[0].task(()), 0);
    let mut turn = worker.next_turn(0).unwrap();
    turn.limit_charge(3 * MS);
    turn.finish(Next::Done, SECOND);
    assert_eq!(time_used(&topics), [3 * MS, 0]);
}

#[test]
fn excused_time_is_charged_once() {
    let scheduler = Scheduler::new(Settings::default());
    let topics = [(); 2].map(|()| scheduler.add_topic(Share::percent(50.0).unwrap()).unwrap());
    let worker = scheduler.worker();
    worker.wake(&topics[0].task(()), 0);
    let mut turn = worker.next_turn(0).unwrap();
    turn.excuse(30 * US);
    scheduler.charge(&topics[1], 30 * US, 0);
    turn.finish(Next::Done, 50 * US);
    assert_eq!(time_used(&topics), [20 * US, 30 * US]);
}

#[test]
fn a_task_that_moves_takes_its_later_turns_along() {
    let (topics, worker) = set_up();
    worker.wake(&topics[0].task(()), 0);
    let mut turn = worker.next_turn(0).unwrap();
    turn.move_to(&topics[1]);
    turn.finish(Next::Again, 10 * US);
    worker.next_turn(10 * US).unwrap().finish(Next::Again, 30 * US);
    assert_eq!(time_used(&topics), [10 * US, 20 * US]);
    assert_eq!(topics.map(|topic| topic.usage(2 * PERIOD).stable), [true, false]);
}

#[test]
fn wakes_during_a_turn_earn_one_more_turn() {
    let (topics, worker) = set_up();
    let task = topics[0].task(());
    worker.wake(&task, 0);
    let turn = worker.next_turn(0).unwrap();
    (0..3).for_each(|_| worker.wake(&task, 0));
    assert!(worker.next_turn(0).is_none());
    turn.finish(Next::Wait, 0);
    worker.next_turn(0).unwrap().finish(Next::Wait, 0);
    assert!(worker.next_turn(0).is_none());
}

#[test]
fn a_task_that_is_done_or_abandoned_drops_its_job_and_leaves_its_topic_idle() {
    for finish in [true, false] {
        let (topics, worker) = set_up();
        let job = Arc::new(());
        let task = topics[0].task(Arc::clone(&job));
        worker.wake(&task, 0);
        worker.next_turn(0).filter(|_| finish).into_iter().for_each(|t| t.finish(Next::Done, 0));
        assert_eq!(Arc::strong_count(&job), 1);
        worker.wake(&task, 0);
        assert!(worker.next_turn(0).is_none());
        assert!(topics[0].usage(SECOND).stable);
    }
}

#[test]
fn extreme_settings_and_times_do_not_overflow() {
    for period in [Duration::from_nanos(1), Duration::MAX] {
        let max_charge = Duration::MAX;
        let scheduler = Scheduler::new(Settings { period, max_charge, ..Settings::default() });
        let topic = scheduler.add_topic(Share::percent(1e-7).unwrap()).unwrap();
        let worker = scheduler.worker();
        worker.wake(&topic.task(()), Nanos::MAX);
        // The clock even runs backwards.
        for (began, ended) in [(0, Nanos::MAX), (Nanos::MAX, 0), (Nanos::MAX, Nanos::MAX)] {
            let mut turn = worker.next_turn(began).unwrap();
            (0..2).for_each(|_| {
                turn.excuse(Nanos::MAX);
                scheduler.charge(&topic, Nanos::MAX, began);
            });
            turn.finish(Next::Again, ended);
        }
        assert_eq!(topic.usage(Nanos::MAX).turns, 3);
    }
}
