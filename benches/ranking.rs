//! How long a 5% topic waits beside a 95% flood, when topics are ranked by the credit that they
//! have left, as in the paper, and by the fraction left, as in Tempo. The clock is virtual, so the
//! figures are the same on any machine.
//!
//! ```text
//! cargo bench --bench ranking
//! ```

use std::collections::VecDeque;

use tempo_core::time::{Nanos, nanos};
use tempo_core::{Next, Scheduler, Settings, Share, Task, Worker};

/// The two topics, as indices into the arrays below.
const FLOOD: usize = 0;
const QUIET: usize = 1;
const PERCENT: [u32; 2] = [95, 5];
const COST: [Nanos; 2] = [50_000, 10_000];
const EVENTS: usize = 100_000;

trait Ranking {
    /// Serves one event. The flood always has one, and the other topic has `quiet_backlog`.
    /// Returns the topic that was served.
    fn serve(&mut self, quiet_backlog: usize, now: Nanos) -> usize;
}

/// The paper's rule: serve the topic with the most credit, and restore all credit when no topic
/// that has work has any.
#[derive(Default)]
struct Absolute {
    credit: [i64; 2],
}

impl Ranking for Absolute {
    fn serve(&mut self, quiet_backlog: usize, _: Nanos) -> usize {
        loop {
            let quiet_leads = quiet_backlog > 0 && self.credit[QUIET] > self.credit[FLOOD];
            let topic = if quiet_leads { QUIET } else { FLOOD };
            if self.credit[topic] > 0 {
                self.credit[topic] -= COST[topic] as i64;
                return topic;
            }
            let period = nanos(Settings::default().period) as i64;
            self.credit = PERCENT.map(|percent| period * i64::from(percent) / 100);
        }
    }
}

/// The shipped scheduler.
struct Fraction {
    worker: Worker<usize>,
    tasks: [Task<usize>; 2],
}

impl Fraction {
    fn new() -> Self {
        let scheduler = Scheduler::new(Settings::default());
        let tasks = [FLOOD, QUIET].map(|topic| {
            let share = Share::percent(PERCENT[topic].into()).expect("the share is in range");
            scheduler.add_topic(share).expect("the shares fit").task(topic)
        });
        scheduler.wake(&tasks[FLOOD], 0);
        Self { worker: scheduler.worker(), tasks }
    }
}

impl Ranking for Fraction {
    fn serve(&mut self, quiet_backlog: usize, now: Nanos) -> usize {
        if quiet_backlog > 0 {
            self.worker.wake(&self.tasks[QUIET], now);
        }
        let mut turn = self.worker.next_turn(now).expect("the flood has work");
        let topic = *turn.job();
        turn.finish(if topic == FLOOD { Next::Again } else { Next::Wait }, now + COST[topic]);
        topic
    }
}

/// The sorted waits of the quiet topic's events, which arrive at random and use `load` of its share.
fn waits(mut ranking: impl Ranking, load: f64) -> Vec<Nanos> {
    let mean_gap = COST[QUIET] as f64 * 100.0 / f64::from(PERCENT[QUIET]) / load;
    let mut rng = fastrand::Rng::with_seed(0);
    let (mut now, mut next_arrival) = (0, 0);
    let (mut backlog, mut waits) = (VecDeque::new(), Vec::new());
    while waits.len() < EVENTS {
        while next_arrival <= now {
            backlog.push_back(next_arrival);
            next_arrival += (-mean_gap * (1.0 - rng.f64()).ln()) as Nanos;
        }
        let topic = ranking.serve(backlog.len(), now);
        if topic == QUIET {
            waits.extend(backlog.pop_front().map(|arrived| now - arrived));
        }
        now += COST[topic];
    }
    waits.sort_unstable();
    waits
}

fn main() {
    println!("Waiting time in µs of a 5% topic beside a 95% flood of 50 µs turns\n");
    println!("share used  ranking by         median     p99     max");
    for load in [0.1, 0.5, 0.8] {
        let absolute = ("absolute credit", waits(Absolute::default(), load));
        for (name, waits) in [absolute, ("fraction left", waits(Fraction::new(), load))] {
            let [median, p99, max] = [50, 99, 100].map(|p| waits[(EVENTS - 1) * p / 100] / 1_000);
            println!("{:>9}%  {name:<17}{median:>8}{p99:>8}{max:>8}", load * 100.0);
        }
    }
}
