//! `max_rate` beside what a topic really reaches with the machine to itself.

use anyhow::{Context, Result};
use tempo_admission::{Load, Shape, quantile};
use tempo_load::{Stream, Workload};

use crate::bed::{self, Bed};
use crate::traffic;

const RUNS: usize = 5;

pub fn run(bed: &Bed) -> Result<()> {
    let uniform = |shape| Shape { uniform: true, ..shape };
    let answered = |shape, size| Shape { reply_size: Some(size), ..shape };
    let shapes = [
        Shape::new(16, 1),
        Shape::new(128, 1),
        Shape::new(256, 4),
        Shape::new(1 << 10, 1),
        Shape::new(16 << 10, 1),
        Shape::new(64 << 10, 8),
        Shape::new(128, 100),
        Shape::new(2 << 10, 30),
        Shape { publishers: 8, ..Shape::new(512, 2) },
        uniform(Shape::new(16, 1)),
        uniform(Shape::new(128, 1)),
        uniform(Shape::new(256, 10)),
        answered(Shape::new(128, 1), 128),
        answered(Shape::new(256, 3), 4 << 10),
    ];
    println!("{:<44}{:>12}{:>12}{:>8}", "Topic", "max_rate", "reached", "ratio");
    for shape in shapes {
        let idle = bed.broker(Vec::new())?.context("an empty broker was refused")?;
        let verdict = idle.check_topic(&bed::topic(0, Load { shape, rate: 1.0 }));
        let max_rate = verdict.max_rate.context("a rate got no max_rate")? as f64;
        drop(idle);
        let runs: Result<Vec<f64>> = (0..RUNS).map(|_| reach(bed, shape)).collect();
        let reached = quantile(runs?, 0.5).context("there were no runs")?;
        let ratio = max_rate / reached * 100.0;
        println!("{:<44}{max_rate:>12.0}{reached:>12.0}{ratio:>7.0}%", describe(shape));
    }
    Ok(())
}

fn reach(bed: &Bed, shape: Shape) -> Result<f64> {
    let broker = bed.broker(vec![bed::share(0, 98.0)])?.context("the share was refused")?;
    let flood = Stream { lossy: true, ..traffic::flood(0, shape) };
    let (outcome, _) = bed.drive(&broker, &Workload::new([flood]))?;
    Ok(outcome.streams[0].throughput.context("messages were disordered")? / shape.fanout as f64)
}

pub fn describe(Shape { size, fanout, publishers, reply_size, uniform, .. }: Shape) -> String {
    let replies = reply_size.map_or(String::new(), |size| format!(", replies of {size} B"));
    let uniform = if uniform { ", uniform" } else { "" };
    format!("{size} B, {publishers} to {fanout}{replies}{uniform}")
}
