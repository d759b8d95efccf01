//! How a topic's time divides among its tasks.

use tempo_core::Next;

use crate::machine::Machine;
use crate::{MS, SECOND, TURN, US, assert_within_1_percent};

#[test]
fn busy_tasks_get_equal_time_whatever_their_turns_cost() {
    for workers in [1, 2] {
        let mut machine = Machine::new(workers, 0);
        let topic = machine.topic(100.0);
        let ids = [2, 10, 50, 200, 500].map(|cost| machine.flood(&topic, US..=cost * US));
        machine.run(SECOND);
        ids.iter().for_each(|&id| assert_within_1_percent(machine.percent_of(&[id]), 20.0));
    }
}

#[test]
fn a_light_task_goes_before_heavy_ones() {
    for (workers, heavy) in [(1, 1), (1, 8), (1, 64), (2, 64), (4, 64)] {
        let mut machine = Machine::new(workers, 1);
        let topic = machine.topic(100.0);
        let light = machine.steady(&topic, 5 * US, MS);
        for _ in 0..heavy {
            machine.flood(&topic, TURN / 2..=TURN);
        }
        // New tasks are light too, until they have spent their credit.
        machine.run(50 * MS);
        machine.run(SECOND);
        assert!(machine.longest_wait(light) <= TURN, "{heavy} heavy tasks, {workers} workers");
    }
}

#[test]
fn light_tasks_that_could_fill_the_topic_do_not_starve_a_heavy_one() {
    let mut machine = Machine::new(1, 2);
    let topic = machine.topic(100.0);
    let heavy = machine.flood(&topic, TURN..=TURN);
    for _ in 0..99 {
        machine.steady(&topic, 10 * US, 900 * US);
    }
    machine.run(5 * SECOND);
    assert_within_1_percent(machine.percent_of(&[heavy]), 1.0);
}

#[test]
fn a_stream_of_new_tasks_does_not_starve_a_heavy_one() {
    let machine = Machine::new(1, 3);
    let (topic, worker) = (machine.topic(100.0), machine.scheduler.worker());
    let (heavy, newcomer) = (0, 1);
    for job in [heavy, newcomer, newcomer, newcomer] {
        worker.wake(&topic.task(job), 0);
    }
    let mut last_served = 0;
    for now in (0..SECOND).step_by(TURN as usize) {
        let mut turn = worker.next_turn(now).unwrap();
        if *turn.job() == heavy {
            last_served = now;
            turn.finish(Next::Again, now + TURN);
        } else {
            worker.wake(&topic.task(newcomer), now);
            turn.finish(Next::Done, now + TURN);
        }
        assert!(now - last_served < 5 * MS);
    }
}

#[test]
fn a_light_task_goes_before_floods_even_if_it_needs_more_than_an_equal_part() {
    let machine = Machine::new(1, 4);
    let (topic, worker) = (machine.topic(100.0), machine.scheduler.worker());
    let (light, floods) = (topic.task(0), (1..=64).map(|job| topic.task(job)).collect::<Vec<_>>());
    let mut now = 0;
    for round in 0..200 {
        // The floods come in bursts, and the light task takes a twentieth of the time.
        floods.iter().for_each(|flood| worker.wake(flood, now));
        for step in 0..floods.len() {
            if step % 8 == 0 && round > 0 {
                worker.wake(&light, now);
                let mut turn = worker.next_turn(now).unwrap();
                assert_eq!(*turn.job(), 0, "round {round}, step {step}");
                now += 20 * US;
                turn.finish(Next::Wait, now);
            }
            let mut turn = worker.next_turn(now).unwrap();
            turn.mark_bulk();
            now += 50 * US;
            turn.finish(Next::Wait, now);
        }
    }
}
