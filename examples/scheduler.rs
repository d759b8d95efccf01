//! The scheduler alone: three topics flood one worker, and its time divides by their shares,
//! whatever their events cost.
//!
//! ```text
//! cargo run --example scheduler
//! ```

use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use tempo_core::{Scheduler, Settings, Share, time};

/// Each topic's name, its share in percent, and what one of its events costs.
const TOPICS: [(&str, f64, Duration); 3] = [
    ("orders", 60.0, Duration::from_micros(5)),
    ("reports", 30.0, Duration::from_micros(200)),
    ("logs", 10.0, Duration::from_micros(20)),
];
const RUN: Duration = Duration::from_secs(1);

fn main() -> Result<(), Box<dyn Error>> {
    let scheduler = Scheduler::new(Settings::default());
    let mut topics = Vec::new();
    for (_, percent, cost) in TOPICS {
        let topic = scheduler.add_topic(Share::percent(percent)?)?;
        // Each topic alone has enough work for the whole run.
        let events = RUN.div_duration_f64(cost) as usize;
        let sender = scheduler.flow(&topic, events);
        for _ in 0..events {
            sender.send(cost)?;
        }
        topics.push(topic);
    }

    let worker = scheduler.clone();
    thread::spawn(move || worker.work(spin_for));
    thread::sleep(RUN);

    let used: Vec<Duration> =
        topics.iter().map(|topic| topic.usage(time::now()).time_used).collect();
    let total: Duration = used.iter().sum();
    println!("topic     share  event cost  time used");
    for ((name, percent, cost), used) in TOPICS.into_iter().zip(used) {
        let part = 100.0 * used.div_duration_f64(total);
        println!("{name:<8} {percent:>5}% {cost:>11?} {part:>9.1}%");
    }
    Ok(())
}

fn spin_for(cost: Duration) {
    let began = Instant::now();
    while began.elapsed() < cost {}
}
