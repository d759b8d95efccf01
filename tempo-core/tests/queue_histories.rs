//! The quantized queue's invariant, checked on histories recorded from real threads.
#![cfg(not(crossbeam_loom))]

use std::collections::HashMap;
use std::sync::Barrier;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use tempo_core::QuantizedQueue;

/// More than one word of the occupancy map.
const LEVELS: usize = 70;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Element {
    level: usize,
    id: u64,
}

#[derive(Clone, Copy, Debug)]
enum Call {
    Put(Element),
    Get(Option<Element>),
}

/// A call, and the readings of a shared counter before and after it.
#[derive(Clone, Copy, Debug)]
struct Record {
    began: u64,
    call: Call,
    ended: u64,
}

#[derive(Debug, PartialEq)]
enum Violation {
    Invented(Element),
    Duplicated(Element),
    Lost(Element),
    /// It was in the queue throughout a GET that returned a later level, or nothing.
    PassedOver(Element),
    /// It was in the queue throughout a GET that returned a newer element of its level.
    Overtaken(Element),
}

/// Checks a history that ends with the queue empty.
fn check(history: &[Record]) -> Result<(), Violation> {
    let mut puts = HashMap::new();
    for record in history {
        if let Call::Put(element) = record.call {
            puts.insert(element, record);
        }
    }
    let mut gets = HashMap::new();
    for record in history {
        if let Call::Get(Some(element)) = record.call {
            if puts.get(&element).is_none_or(|put| put.began > record.ended) {
                return Err(Violation::Invented(element));
            }
            if gets.insert(element, record).is_some() {
                return Err(Violation::Duplicated(element));
            }
        }
    }

    let mut by_start: Vec<_> = history.iter().collect();
    by_start.sort_by_key(|record| record.began);
    for (&element, put) in &puts {
        let taken = gets.get(&element).ok_or(Violation::Lost(element))?;
        let after_put = by_start.partition_point(|record| record.began < put.ended);
        let meanwhile = by_start[after_put..].iter().take_while(|other| other.began < taken.began);
        for other in meanwhile.filter(|other| other.ended < taken.began) {
            let Call::Get(got) = other.call else { continue };
            if got.is_none_or(|got| got.level > element.level) {
                return Err(Violation::PassedOver(element));
            }
            if got.is_some_and(|got| got.level == element.level && puts[&got].began > put.ended) {
                return Err(Violation::Overtaken(element));
            }
        }
    }
    Ok(())
}

/// Random calls on `levels` from four threads, which keep the queue short, and then a drain.
fn record_history(levels: &[usize], seed: u64) -> Vec<Record> {
    const THREADS: u64 = 4;
    let (queue, clock) = (QuantizedQueue::new(LEVELS), AtomicU64::new(0));
    let call = |put_at: Option<usize>| {
        let began = clock.fetch_add(1, SeqCst);
        let call = if let Some(level) = put_at {
            queue.put(level, began);
            Call::Put(Element { level, id: began })
        } else {
            Call::Get(queue.get().map(|(level, id)| Element { level, id }))
        };
        Record { began, call, ended: clock.fetch_add(1, SeqCst) }
    };
    let start = Barrier::new(THREADS as usize);
    let run = |thread| {
        let mut rng = fastrand::Rng::with_seed(seed * THREADS + thread);
        start.wait();
        let choose = |_| (rng.u8(..100) < 45).then(|| levels[rng.usize(..levels.len())]);
        (0..30_000).map(choose).map(call).collect::<Vec<_>>()
    };
    let mut history: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || run(thread))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    while !queue.is_empty() {
        history.push(call(None));
    }
    history
}

#[test]
fn recorded_histories_keep_the_invariant() {
    let all: Vec<_> = (0..LEVELS).collect();
    for (levels, seed) in [&[0][..], &[0, 1], &[31, 32, 69], &all].into_iter().zip(0..) {
        assert_eq!(check(&record_history(levels, seed)), Ok(()), "levels {levels:?}");
    }
}

const SOONER: Element = Element { level: 0, id: 0 };
const LATER: Element = Element { level: 1, id: 1 };

#[test]
fn the_checker_rejects_bad_histories() {
    let (put, get) = (Call::Put, |element| Call::Get(Some(element)));
    let newer = Element { id: 2, ..SOONER };
    for (calls, violation) in [
        (vec![get(SOONER), put(SOONER)], Violation::Invented(SOONER)),
        (vec![put(SOONER), get(SOONER), get(SOONER)], Violation::Duplicated(SOONER)),
        (vec![put(SOONER)], Violation::Lost(SOONER)),
        (vec![put(SOONER), Call::Get(None), get(SOONER)], Violation::PassedOver(SOONER)),
        (vec![put(SOONER), put(LATER), get(LATER), get(SOONER)], Violation::PassedOver(SOONER)),
        (vec![put(SOONER), put(newer), get(newer), get(SOONER)], Violation::Overtaken(SOONER)),
    ] {
        let in_turn = |(call, at): (Call, u64)| Record { began: 2 * at, call, ended: 2 * at + 1 };
        let history: Vec<_> = calls.into_iter().zip(0..).map(in_turn).collect();
        assert_eq!(check(&history), Err(violation));
    }
}

#[test]
fn the_checker_accepts_a_get_that_had_already_passed_the_level() {
    let history = [
        Record { began: 0, call: Call::Get(Some(LATER)), ended: 5 },
        Record { began: 1, call: Call::Put(SOONER), ended: 2 },
        Record { began: 3, call: Call::Put(LATER), ended: 4 },
        Record { began: 6, call: Call::Get(Some(SOONER)), ended: 7 },
    ];
    assert_eq!(check(&history), Ok(()));
}
