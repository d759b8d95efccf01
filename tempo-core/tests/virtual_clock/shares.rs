//! How time divides among topics.

use std::ops::RangeInclusive;

use tempo_core::time::Nanos;
use tempo_core::{Share, ShareError};

use crate::machine::{Id, Machine};
use crate::{MS, PERIOD, SECOND, TURN, US, assert_within_1_percent, random_shares};

/// A topic whose tasks always have work.
struct Flood {
    percent: f64,
    tasks: usize,
    cost: RangeInclusive<Nanos>,
}

/// The weighted max-min fair percentages, when a task can use one worker at most.
fn fair_percentages(floods: &[Flood], workers: usize) -> Vec<f64> {
    let cap = |flood: &Flood| 100.0 * flood.tasks as f64 / workers as f64;
    let mut by_headroom: Vec<_> = floods.iter().enumerate().collect();
    by_headroom.sort_by(|(_, a), (_, b)| (cap(a) / a.percent).total_cmp(&(cap(b) / b.percent)));

    let mut fair = vec![0.0; floods.len()];
    let (mut time_left, mut shares_left) = (100.0, floods.iter().map(|f| f.percent).sum::<f64>());
    for (index, flood) in by_headroom {
        fair[index] = cap(flood).min(time_left * flood.percent / shares_left);
        time_left -= fair[index];
        shares_left -= flood.percent;
    }
    fair
}

/// Checks that every topic gets its fair time within 1%, and returns the largest error.
fn check_shares(floods: &[Flood], workers: usize, seed: u64) -> f64 {
    let fair = fair_percentages(floods, workers);
    let mut machine = Machine::new(workers, seed);
    let mut add = |flood: &Flood| -> Vec<Id> {
        let topic = machine.topic(flood.percent);
        (0..flood.tasks).map(|_| machine.flood(&topic, flood.cost.clone())).collect()
    };
    let tasks: Vec<_> = floods.iter().map(&mut add).collect();

    // A topic can be ahead by two turns on each worker, or by one credit: keep that under 1%.
    let time_for_a_turn_each = |(flood, fair): (&Flood, &f64)| {
        let turns = flood.cost.end() * flood.tasks.min(workers) as u64;
        (turns as f64 / workers as f64 * 100.0 / fair) as Nanos
    };
    let slowest = floods.iter().zip(&fair).map(time_for_a_turn_each).max().unwrap();
    let duration = 300 * slowest.max(2 * PERIOD);
    machine.run(duration);

    let error = |(index, ids): (usize, &Vec<Id>)| {
        let time: Nanos = ids.iter().map(|&id| machine.sources[id].time).sum();
        let (got, fair) = (100.0 * time as f64 / (duration * workers as u64) as f64, fair[index]);
        let error = (got / fair - 1.0).abs();
        assert!(error <= 0.01, "seed {seed}, {workers} workers: topic {index} {got}%, not {fair}%");
        error
    };
    tasks.iter().enumerate().map(error).fold(0.0, f64::max)
}

fn check_random_shares(topics: usize, spread: f64, workers: usize, seed: u64) -> f64 {
    let mut rng = fastrand::Rng::with_seed(seed);
    // The run grows with both numbers.
    let most_tasks = if topics < 100 { 4 } else { 2 };
    let total = if rng.bool() { 100.0 } else { 10.0 + 90.0 * rng.f64() };
    let floods: Vec<_> = random_shares(&mut rng, topics, total, spread)
        .into_iter()
        .map(|percent| Flood {
            percent,
            tasks: rng.usize(1..=most_tasks),
            cost: 5 * US..=rng.u64(5 * US..=100 * US),
        })
        .collect();
    check_shares(&floods, workers, seed)
}

#[test]
fn a_few_topics_get_their_shares() {
    let check =
        |seed: u64| check_random_shares(2 + seed as usize % 11, 100.0, 1 << (seed % 4), seed);
    println!("worst error: {:.3}%", 100.0 * (0..44).map(check).fold(0.0, f64::max));
}

#[test]
fn a_thousand_topics_get_their_shares_of_one_worker() {
    println!("worst error: {:.3}%", 100.0 * check_random_shares(1_000, 4.0, 1, 1));
}

#[test]
fn a_thousand_topics_get_their_shares_of_four_workers() {
    println!("worst error: {:.3}%", 100.0 * check_random_shares(1_000, 2.0, 4, 2));
}

/// A crowd of equals could come due all at once, and a topic with few tasks cannot catch up in a rush.
#[test]
fn a_large_topic_keeps_its_share_beside_a_crowd_of_small_ones() {
    for (workers, tasks) in [(1, 1), (2, 2), (2, 1), (4, 2)] {
        let mut floods = vec![Flood { percent: 40.0, tasks, cost: TURN..=TURN }];
        floods.extend((0..500).map(|_| Flood { percent: 0.12, tasks: 1, cost: TURN..=TURN }));
        println!("worst error: {:.3}%", 100.0 * check_shares(&floods, workers, 3));
    }
}

#[test]
fn more_tasks_buy_no_more_share() {
    for workers in [1, 2, 4] {
        let few = Flood { percent: 72.0, tasks: workers, cost: TURN..=TURN };
        let many = Flood { percent: 24.0, tasks: 200, cost: TURN..=4 * TURN };
        check_shares(&[few, many], workers, 4);
    }
}

#[test]
fn a_task_gets_one_worker_at_most_and_the_rest_is_divided() {
    let floods = [(80.0, 1), (15.0, 4), (5.0, 4)];
    let floods = floods.map(|(percent, tasks)| Flood { percent, tasks, cost: TURN..=TURN });
    assert_eq!(fair_percentages(&floods, 4), [25.0, 56.25, 18.75]);
    check_shares(&floods, 4, 5);
}

#[test]
fn what_one_topic_leaves_unused_goes_to_the_others() {
    let mut machine = Machine::new(1, 6);
    let modest = machine.steady(&machine.topic(60.0), TURN, 5 * TURN);
    let floods = [30.0, 10.0].map(|percent| machine.flood(&machine.topic(percent), US..=TURN));
    machine.run(SECOND);
    for (id, percent) in [(modest, 20.0), (floods[0], 60.0), (floods[1], 20.0)] {
        assert_within_1_percent(machine.percent_of(&[id]), percent);
    }
}

/// The machine itself checks each time that a worker finds no turn.
#[test]
fn no_worker_idles_while_there_is_work() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (workers, topics) = (rng.usize(1..=8), [3, 30, 1_000][seed as usize % 3]);
        let mut machine = Machine::new(workers, seed);
        for percent in random_shares(&mut rng, topics, 100.0, 100.0) {
            // Together they offer four fifths of the machine, without regard to their shares.
            let cost = rng.u64(US..=100 * US);
            let interval = cost * topics as u64 * 5 / (4 * workers as u64);
            machine.steady(&machine.topic(percent), cost, interval);
        }
        machine.run(50 * MS);
        assert!(machine.sources.iter().any(|source| source.time > 0));
    }
}

#[test]
fn idle_credit_does_not_pile_up() {
    let mut machine = Machine::new(1, 7);
    let sleeper = machine.topic(50.0);
    let busy = machine.flood(&machine.topic(50.0), TURN..=TURN);
    machine.run(SECOND);
    machine.flood(&sleeper, TURN..=TURN);
    machine.run(SECOND);
    assert!(machine.longest_wait(busy) <= PERIOD / 2 + 4 * TURN);
    assert_within_1_percent(machine.percent_of(&[busy]), 50.0);
}

#[test]
fn time_that_nobody_else_wanted_is_not_held_against_a_topic() {
    let mut machine = Machine::new(1, 8);
    let early = machine.flood(&machine.topic(10.0), TURN..=TURN);
    machine.run(SECOND);
    machine.flood(&machine.topic(90.0), TURN..=TURN);
    machine.run(SECOND);
    assert!(machine.longest_wait(early) <= 2 * PERIOD);
    assert_within_1_percent(machine.percent_of(&[early]), 10.0);
}

#[test]
fn shares_can_be_changed_added_and_removed() {
    let share = |percent| Share::percent(percent).unwrap();
    let mut machine = Machine::new(1, 9);
    let topics = [machine.topic(79.5), machine.topic(0.5)];
    let ids = topics.each_ref().map(|topic| machine.flood(topic, US..=TURN));
    machine.run(SECOND);

    let refusal = ShareError::Oversubscribed { wanted: 60.0, left: 20.5 };
    assert_eq!(machine.scheduler.set_share(&topics[1], share(60.0)), Err(refusal));
    machine.scheduler.set_share(&topics[0], share(20.0)).unwrap();
    machine.scheduler.set_share(&topics[1], share(60.0)).unwrap();
    machine.run(2 * SECOND);
    assert_within_1_percent(machine.percent_of(&[ids[0]]), 25.0);

    machine.silence(ids[1]);
    machine.scheduler.remove_topic(&topics[1]);
    assert_eq!(machine.scheduler.set_share(&topics[1], share(1.0)), Err(ShareError::Removed));
    machine.flood(&machine.topic(80.0), US..=TURN);
    machine.run(SECOND);
    assert_within_1_percent(machine.percent_of(&[ids[0]]), 20.0);
    assert_eq!(machine.sources[ids[1]].waits.len(), 1, "its last event is still served");
}

#[test]
fn changing_a_share_again_and_again_gains_nothing() {
    for shares in [[20.0, 19.999], [20.0, 10.0]] {
        let mut machine = Machine::new(1, 9);
        let topics = [machine.topic(80.0), machine.topic(20.0)];
        let ids = topics.each_ref().map(|topic| machine.flood(topic, US..=TURN));
        let mut steady = 0.0;
        for percent in shares.into_iter().cycle().take(4000) {
            machine.scheduler.set_share(&topics[1], Share::percent(percent).unwrap()).unwrap();
            machine.run(PERIOD / 4);
            steady += machine.percent_of(&[ids[0]]) / 4000.0;
        }
        assert!(steady > 79.0, "{steady}% beside {shares:?}");
    }
}

#[test]
fn every_task_of_a_tiny_topic_soon_gets_a_turn_once_it_is_removed() {
    let mut machine = Machine::new(1, 9);
    let (large, tiny) = (machine.topic(99.0), machine.topic(0.0001));
    machine.flood(&large, US..=TURN);
    let ids = [(); 10].map(|()| machine.flood(&tiny, TURN..=TURN));
    machine.run(SECOND);
    ids.iter().for_each(|&id| machine.silence(id));
    machine.scheduler.remove_topic(&tiny);
    machine.run(SECOND / 4);
    assert_eq!(ids.map(|id| machine.sources[id].waits.len()), [1; 10]);
}

#[test]
fn a_share_is_a_percentage_above_zero() {
    for percent in [0.0, -1.0, 100.1, 1e-9, f64::NAN, f64::INFINITY] {
        assert!(matches!(Share::percent(percent), Err(ShareError::OutOfRange(_))), "{percent}");
    }
}
