//! What a topic reports about itself.

use tempo_core::Topic;
use tempo_core::time::{Nanos, nanos};

use crate::machine::{Id, Machine};
use crate::{MS, PERIOD, SECOND, TURN, US};

/// Whether it is conforming, and whether it is stable.
fn verdicts(machine: &Machine, topic: &Topic<Id>) -> (bool, bool) {
    let usage = topic.usage(machine.now);
    assert_eq!(usage.conforming, topic.is_conforming(machine.now));
    (usage.conforming, usage.stable)
}

#[test]
fn time_turns_and_waits_are_exact() {
    let mut machine = Machine::new(2, 0);
    let topics = [40.0, 30.0, 20.0, 0.5].map(|percent| machine.topic(percent));
    for topic in &topics {
        machine.flood(topic, US..=TURN);
    }
    machine.run(100 * MS);
    for (id, topic) in topics.iter().enumerate() {
        let (usage, source) = (topic.usage(machine.now), &machine.sources[id]);
        assert_eq!(nanos(usage.time_used), source.time);
        assert_eq!(usage.turns, source.waits.len() as u64);
        assert_eq!(nanos(usage.time_waited), source.waits.iter().sum::<Nanos>());
        assert_eq!(nanos(usage.longest_wait), machine.longest_wait(id));
    }
}

#[test]
fn a_topic_inside_its_share_stays_conforming_and_stable_beside_a_flood() {
    let mut machine = Machine::new(1, 1);
    let (quiet, loud) = (machine.topic(20.0), machine.topic(80.0));
    machine.steady(&quiet, 18 * US, 100 * US);
    machine.flood(&loud, TURN..=TURN);
    for _ in 0..100 {
        machine.run(PERIOD);
        assert_eq!(verdicts(&machine, &quiet), (true, true));
    }
    assert_eq!(verdicts(&machine, &loud), (false, false));
}

#[test]
fn a_topic_that_lives_on_spare_time_is_stable_but_not_conforming() {
    let mut machine = Machine::new(1, 2);
    let topic = machine.topic(10.0);
    machine.steady(&topic, 12 * US, 100 * US);
    machine.run(SECOND);
    assert_eq!(verdicts(&machine, &topic), (false, true));
}

#[test]
fn the_verdicts_recover_after_a_flood() {
    let mut machine = Machine::new(1, 3);
    let topic = machine.topic(10.0);
    let flood = machine.flood(&topic, TURN..=TURN);
    machine.run(SECOND);
    machine.silence(flood);
    machine.run(24 * PERIOD);
    assert_eq!(verdicts(&machine, &topic), (false, false));
    machine.run(2 * PERIOD);
    assert_eq!(verdicts(&machine, &topic), (true, true));
}

#[test]
fn a_light_task_does_not_hide_a_heavy_one_on_another_worker() {
    let mut machine = Machine::new(2, 4);
    let topic = machine.topic(100.0);
    machine.flood(&topic, TURN..=TURN);
    machine.steady(&topic, US, 100 * US);
    machine.run(100 * MS);
    assert!(!topic.usage(machine.now).stable);
}
