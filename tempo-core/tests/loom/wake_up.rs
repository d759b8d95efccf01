//! Parking and waking. A lost wake-up leaves a thread asleep, which loom reports as a deadlock.

use std::sync::Arc;

use tempo_core::{Events, Next, Scheduler, Sender, Settings, Share, Turn, Worker};

use crate::{check, spawn};

fn half() -> Share {
    Share::percent(50.0).unwrap()
}

fn wait_for_turn<J>(worker: &Worker<J>) -> Turn<'_, J> {
    loop {
        match worker.next_turn(0) {
            Some(turn) => return turn,
            None => worker.park(),
        }
    }
}

fn one_flow() -> (Scheduler<Events<u32>>, Arc<Sender<u32>>) {
    let scheduler = Scheduler::new(Settings::default());
    let sender = scheduler.flow(&scheduler.add_topic(half()).unwrap(), 2);
    (scheduler, Arc::new(sender))
}

fn count_events(scheduler: Scheduler<Events<u32>>) -> u32 {
    let mut handled = 0;
    scheduler.work(|_| handled += 1);
    handled
}

#[test]
fn a_sender_wakes_a_worker_that_is_parking() {
    check(3, || {
        let scheduler = Scheduler::new(Settings::default());
        let task = scheduler.add_topic(half()).unwrap().task(());
        let sender = spawn(&scheduler, move |scheduler| scheduler.wake(&task, 0));
        wait_for_turn(&scheduler.worker()).finish(Next::Done, 0);
        sender.join().unwrap();
    });
}

/// The first worker makes two tasks runnable, and then stays in its turn until the other is done.
#[test]
fn a_busy_worker_hands_the_rest_to_one_that_is_parking() {
    check(2, || {
        let scheduler = Scheduler::new(Settings::default());
        let topic = scheduler.add_topic(half()).unwrap();
        let helper = spawn(&scheduler, |scheduler| {
            wait_for_turn(&scheduler.worker()).finish(Next::Done, 0);
        });
        let worker = scheduler.worker();
        (0..2).for_each(|_| worker.wake(&topic.task(()), 0));
        let turn = wait_for_turn(&worker);
        helper.join().unwrap();
        turn.finish(Next::Done, 0);
    });
}

#[test]
fn a_worker_that_leaves_hands_its_work_on() {
    check(3, || {
        let scheduler = Scheduler::new(Settings::default());
        let task = scheduler.add_topic(half()).unwrap().task(());
        let leaver = spawn(&scheduler, move |scheduler| scheduler.worker().wake(&task, 0));
        wait_for_turn(&scheduler.worker()).finish(Next::Done, 0);
        leaver.join().unwrap();
    });
}

#[test]
fn stopping_wakes_every_worker() {
    check(2, || {
        let scheduler = Scheduler::new(Settings::default());
        let workers = [spawn(&scheduler, count_events), spawn(&scheduler, count_events)];
        scheduler.stop();
        assert_eq!(workers.map(|worker| worker.join().unwrap()), [0, 0]);
    });
}

/// The second send may find the task claimed by the first, which has yet to queue it.
#[test]
fn every_event_accepted_is_handled_despite_a_stop() {
    check(2, || {
        let (scheduler, sender) = one_flow();
        let racer = spawn(&sender, |sender| sender.send(1).is_ok());
        sender.send(2).unwrap();
        scheduler.stop();
        let handled = count_events(scheduler);
        assert_eq!(handled, 1 + u32::from(racer.join().unwrap()));
    });
}
