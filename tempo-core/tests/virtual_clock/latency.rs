//! How long a topic inside its share waits.

use tempo_core::time::Nanos;

use crate::machine::Machine;
use crate::{MS, PERIOD, SECOND, TURN, US, random_shares};

const LONGEST_TURN: Nanos = 100 * US;

/// The sorted waits of a topic that uses `load` of its share, while `rivals` flood the rest.
fn waits_beside(rivals: usize, load: f64, workers: usize, seed: u64) -> Vec<Nanos> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut machine = Machine::new(workers, seed);
    // At most half of what its one task could use.
    let percent = (2.0 + 48.0 * rng.f64()) / workers as f64;
    let cost = rng.u64(2 * US..=10 * US);
    let interval = cost as f64 / (load * percent / 100.0 * workers as f64);
    let quiet = machine.steady(&machine.topic(percent), cost, interval as Nanos);
    for percent in random_shares(&mut rng, rivals, 100.0 - percent, 30.0) {
        let (topic, cost) = (machine.topic(percent), rng.u64(10 * US..=LONGEST_TURN));
        for _ in 0..workers {
            machine.flood(&topic, cost / 2..=cost);
        }
    }
    machine.run(SECOND / workers as u64);
    let mut waits = machine.sources.swap_remove(quiet).waits;
    waits.sort();
    waits
}

fn cases() -> impl Iterator<Item = (usize, usize, u64)> {
    let sizes = [1, 3, 10, 100, 1_000].into_iter().flat_map(|n| [(n, 1), (n, 2), (n, 4)]);
    sizes.zip(0..).map(|((rivals, workers), seed)| (rivals, workers, seed))
}

#[test]
fn the_longest_wait_is_a_period_plus_a_turn_for_each_rival() {
    let mut worst: f64 = 0.0;
    for (rivals, workers, seed) in cases() {
        let longest = *waits_beside(rivals, 0.98, workers, seed).last().unwrap();
        let bound = PERIOD + rivals as u64 * LONGEST_TURN;
        assert!(longest <= bound, "seed {seed}: waited {longest} ns beside {rivals} rivals");
        worst = worst.max(longest as f64 / bound as f64);
    }
    println!("longest wait: {:.0}% of the bound", 100.0 * worst);
}

/// The exception is the start, when every rival has its full credit too.
#[test]
fn the_normal_wait_is_one_turn() {
    let mut worst = 0;
    for (rivals, workers, seed) in cases() {
        let waits = waits_beside(rivals, 0.5, workers, seed);
        let usual = waits[waits.len() * 9 / 10];
        assert!(usual <= LONGEST_TURN, "seed {seed}: waited {usual} ns beside {rivals} rivals");
        worst = worst.max(usual);
    }
    println!("worst 90th percentile: {worst} ns");
}

#[test]
fn a_small_topic_does_not_wait_for_a_large_one_to_spend_its_credit() {
    let mut machine = Machine::new(1, 0);
    machine.flood(&machine.topic(95.0), TURN..=TURN);
    let small = machine.steady(&machine.topic(5.0), 20 * US, MS + 1);
    machine.run(SECOND);
    assert!(machine.longest_wait(small) <= TURN);
}
