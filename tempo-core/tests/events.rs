//! The events interface, on real threads.
#![cfg(not(crossbeam_loom))]

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use tempo_core::{Events, Flow, Scheduler, SendError, Sender, Settings, Share};

const WORKERS: usize = 3;

/// One flow's count of events handled. Each event holds it, so its owners show what is alive.
type Handled = Arc<AtomicU64>;
/// An event's number in its flow, and that flow's count.
type Event = (u64, Handled);

fn scheduler<E>() -> Scheduler<Events<E>> {
    Scheduler::new(Settings { workers: NonZeroUsize::new(WORKERS).unwrap(), ..Settings::default() })
}

fn share(percent: f64) -> Share {
    Share::percent(percent).unwrap()
}

fn check_order((number, handled): Event) {
    assert_eq!(handled.fetch_add(1, Relaxed), number);
}

/// Returns the flow's count and the number of events accepted.
fn send_until_closed(sender: Sender<Event>, handled: Handled) -> (Handled, u64) {
    let mut accepted = 0;
    loop {
        match sender.send((accepted, Arc::clone(&handled))) {
            Ok(()) => accepted += 1,
            Err(SendError::Full(_)) => thread::yield_now(),
            Err(SendError::Closed(_)) => return (handled, accepted),
        }
    }
}

#[test]
fn accepted_events_are_handled_in_order_while_topics_come_change_and_go() {
    let scheduler = scheduler();
    let flows: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..WORKERS).map(|_| scope.spawn(|| scheduler.work(check_order))).collect();
        let mut senders = Vec::new();
        let mut open = |topic: &_| {
            let (sender, handled) = (scheduler.flow(topic, 256), Handled::default());
            let watched = Arc::clone(&handled);
            senders.push(scope.spawn(move || send_until_closed(sender, handled)));
            while watched.load(Relaxed) < 500 && !workers.iter().any(|w| w.is_finished()) {
                thread::sleep(Duration::from_micros(200));
            }
        };
        let lasting = scheduler.add_topic(share(50.0)).unwrap();
        (0..2).for_each(|_| open(&lasting));
        for percent in 1..=12 {
            let passing = scheduler.add_topic(share(50.0)).unwrap();
            open(&passing);
            scheduler.set_share(&lasting, share(f64::from(percent) * 3.5)).unwrap();
            open(&passing);
            scheduler.remove_topic(&passing);
        }
        scheduler.stop();
        senders.into_iter().map(|sender| sender.join().unwrap()).collect()
    });
    for (handled, accepted) in flows {
        assert_eq!((handled.load(Relaxed), Arc::strong_count(&handled)), (accepted, 1));
    }
}

#[test]
fn workers_that_park_between_events_miss_none() {
    let scheduler = scheduler();
    let sender = scheduler.flow(&scheduler.add_topic(share(1.0)).unwrap(), 1);
    let (echo, echoes) = mpsc::channel();
    let all_came_back = thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| scheduler.work(|number| echo.send(number).unwrap()));
        }
        let all_came_back = (0..2_000).all(|number| {
            sender.send(number).is_ok() && echoes.recv_timeout(Duration::from_mins(1)) == Ok(number)
        });
        scheduler.stop();
        all_came_back
    });
    assert!(all_came_back);
}

#[test]
fn a_refused_event_comes_back_with_the_reason() {
    let scheduler = scheduler();
    let topics = [50.0; 2].map(|percent| scheduler.add_topic(share(percent)).unwrap());
    let [first, second] = topics.each_ref().map(|topic| scheduler.flow(topic, 1));
    assert_eq!([first.send(1), first.send(2)], [Ok(()), Err(SendError::Full(2))]);
    scheduler.remove_topic(&topics[0]);
    assert_eq!(first.send(3), Err(SendError::Closed(3)));
    scheduler.stop();
    assert_eq!(second.send(4), Err(SendError::Closed(4)));
}

#[test]
fn events_never_handled_are_dropped_with_the_scheduler() {
    let (scheduler, event) = (scheduler(), Arc::new(()));
    let topic = scheduler.add_topic(share(50.0)).unwrap();
    for sender in [scheduler.flow(&topic, 8), scheduler.flow(&topic, 8)] {
        (0..3).for_each(|_| sender.send(Arc::clone(&event)).unwrap());
    }
    assert_eq!(Arc::strong_count(&event), 7);
    drop(scheduler);
    assert_eq!(Arc::strong_count(&event), 1);
}

#[test]
fn a_flow_is_bounded_by_weight_but_takes_any_one_event() {
    let flow = Flow::new(10);
    assert_eq!(
        [flow.push('a', 6), flow.push('b', 5), flow.push('c', 4)],
        [Ok(()), Err('b'), Ok(())]
    );
    assert_eq!([flow.pop(), flow.pop(), flow.pop()], [Some('a'), Some('c'), None]);
    assert_eq!([flow.push('d', usize::MAX), flow.push('e', 1)], [Ok(()), Err('e')]);
    assert_eq!(flow.weight(), usize::MAX);
}
