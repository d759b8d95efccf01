//! The flow, the FIFO under it, and the quantized queue.

use std::iter::from_fn;
use std::sync::Arc;

use tempo_core::{Flow, QuantizedQueue};

use crate::{Plain, check, spawn};

#[test]
fn a_consumer_sees_events_whole_and_in_order() {
    check(3, || {
        let flow = Arc::new(Flow::new(2));
        let producer = spawn(&flow, |flow| {
            (1..=2).for_each(|event| assert!(flow.push(Plain::new(event), 1).is_ok()));
        });
        let mut seen: Vec<_> = (0..2).filter_map(|_| Some(flow.pop()?.get())).collect();
        producer.join().unwrap();
        seen.extend(from_fn(|| Some(flow.pop()?.get())));
        assert_eq!((seen, flow.weight()), (vec![1, 2], 0));
    });
}

#[test]
fn racing_producers_lose_nothing() {
    check(3, || {
        let flow = Arc::new(Flow::new(2));
        let other = spawn(&flow, |flow| assert!(flow.push(Plain::new(1), 1).is_ok()));
        assert!(flow.push(Plain::new(2), 1).is_ok());
        let first = flow.pop().expect("a push has returned").get();
        other.join().unwrap();
        assert_eq!(flow.pop().unwrap().get(), 3 - first);
        assert!(flow.pop().is_none());
    });
}

#[test]
fn racing_consumers_take_an_event_each() {
    check(3, || {
        let flow = Arc::new(Flow::new(2));
        (1..=2).for_each(|event| flow.push(event, 1).unwrap());
        let other = spawn(&flow, |flow| flow.pop());
        let mut taken = [flow.pop(), other.join().unwrap()];
        taken.sort();
        assert_eq!((taken, flow.pop()), ([Some(1), Some(2)], None));
    });
}

#[test]
fn only_one_producer_gets_the_last_place() {
    check(3, || {
        let flow = Arc::new(Flow::new(1));
        let other = spawn(&flow, |flow| flow.push(1, 1).is_ok());
        assert_ne!(flow.push(2, 1).is_ok(), other.join().unwrap());
    });
}

#[test]
fn every_element_put_is_returned_once() {
    check(2, || {
        let queue = Arc::new(QuantizedQueue::new(2));
        let put_and_get = |queue: Arc<QuantizedQueue<_>>, level| {
            queue.put(level, Plain::new(level as u32));
            queue.get().map(|(_, element)| element.get())
        };
        let other = spawn(&queue, move |queue| put_and_get(queue, 0));
        let taken = [put_and_get(queue.clone(), 1), other.join().unwrap()];
        let left = from_fn(|| Some(queue.get()?.1.get()));
        let mut all: Vec<_> = taken.into_iter().flatten().chain(left).collect();
        all.sort();
        assert_eq!(all, [0, 1]);
    });
}

/// Level 0 is empty but still marked, so a GET clears its bit while a PUT sets it.
#[test]
fn clearing_a_bit_hides_no_element() {
    check(3, || {
        let queue = Arc::new(QuantizedQueue::new(2));
        queue.put(0, "gone");
        queue.get();
        queue.put(1, "later");
        queue.put(1, "later");

        let clearer = spawn(&queue, |queue| queue.get().unwrap().1);
        queue.put(0, "sooner");
        let mine = queue.get().unwrap().1;
        // The other GET is the only excuse for passing over it.
        assert_ne!(mine, clearer.join().unwrap());
    });
}
