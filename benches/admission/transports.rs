//! Each transport's predicted costs beside a flood's, and whether its highest rates are kept.

use std::time::Duration;

use anyhow::{Context, Result};
use tempo_admission::{Guess, Load, Shape, Transport, quantile};
use tempo_broker::TopicConfig;
use tempo_load::{Pace, Stream, Workload};

use crate::bed::{self, Bed};
use crate::promises::WRITES_A_SECOND;
use crate::{lone, traffic};

const SHAPES: [Shape; 6] = [
    Shape::new(16, 1),
    Shape::new(128, 1),
    Shape::new(256, 4),
    Shape::new(16 << 10, 1),
    Shape::new(2 << 10, 30),
    Shape { reply_size: Some(1 << 10), ..Shape::new(128, 1) },
];
/// What the topic gets, beside ballast: little enough for one core to generate its traffic.
const SHARE: f64 = 40.0;
const WARM_UP: Duration = Duration::from_millis(150);
const FLOODED: Duration = Duration::from_millis(350);
const PACED: Duration = Duration::from_millis(1_400);

pub fn run(bed: &Bed) -> Result<()> {
    for transport in [Transport::PLAIN].into_iter().chain(Transport::LAYERED) {
        let margin = (bed.capacity.margin(transport) - 1.0) * 100.0;
        println!("{transport}, with a margin of {margin:.0}%");
        println!(
            "  {:<36}{:>12}{:>12}{:>12}{:>8}{:>8}",
            "Topic", "predicted", "cost", "max_rate", "got", "time"
        );
        let mut errors = Vec::new();
        for shape in SHAPES.map(|shape| Shape { transport, ..shape }) {
            let predicted = bed.capacity.estimate(&[Load { shape, rate: 1.0 }]).costs[0];
            let (measured, (max_rate, got, time)) = (cost(bed, shape)?, keep_max_rate(bed, shape)?);
            errors.push(Guess { predicted, measured }.error() * 100.0);
            println!(
                "  {:<36}{:>9.0} ns{:>9.0} ns{max_rate:>12.0}{:>7.1}%{:>7.1}%",
                lone::describe(shape),
                predicted * 1e9,
                measured * 1e9,
                got / max_rate * 100.0,
                time * 100.0,
            );
        }
        let [median, worst] = [0.5, 1.0].map(|it| quantile(errors.clone(), it).unwrap_or(f64::NAN));
        println!("  The median error is {median:.0}%, and the largest {worst:.0}%");
    }
    Ok(())
}

/// The worker seconds that a message of a flood takes.
fn cost(bed: &Bed, shape: Shape) -> Result<f64> {
    let (rate, time) = carry(bed, bed::share(0, SHARE), shape, traffic::flood(0, shape), FLOODED)?;
    Ok(time / rate)
}

/// The highest rate that is admitted into the share, what arrives of it, and the time it takes.
fn keep_max_rate(bed: &Bed, shape: Shape) -> Result<(f64, f64, f64)> {
    let rest = vec![bed::share(1, 98.0 - SHARE)];
    let broker = bed.broker_over(shape.transport, rest)?.context("the share was refused")?;
    let verdict = broker.check_topic(&bed::topic(0, Load { shape, rate: 1.0 }));
    let rate = verdict.max_rate.context("a rate got no max_rate")? as f64;
    drop(broker);
    let batch = Some((rate / WRITES_A_SECOND).ceil() as u64);
    let stream = Stream { pace: Pace::Rate(rate), batch, ..traffic::flood(0, shape) };
    let (got, time) = carry(bed, bed::topic(0, Load { shape, rate }), shape, stream, PACED)?;
    Ok((rate, got, time))
}

/// Returns the rate that `stream` reaches and the part of the time that it takes, while a flood of
/// ballast has all the share that `topic` leaves.
fn carry(
    bed: &Bed,
    topic: TopicConfig,
    shape: Shape,
    stream: Stream,
    duration: Duration,
) -> Result<(f64, f64)> {
    // A little less, because rounding could keep out a topic that fits exactly.
    let ballast = TopicConfig::new("ballast", ["ballast.>"], 98.0 - SHARE - 0.01);
    let broker = bed.broker_over(shape.transport, vec![topic, ballast])?;
    let workload = Workload::new([Stream { lossy: true, ..stream }]).with_ballast(1);
    let workload = Workload { warm_up: WARM_UP, duration, ..workload };
    let (outcome, used) = bed.drive(&broker.context("the topic was refused")?, &workload)?;
    let copies = outcome.streams[0].throughput.context("messages were disordered")?;
    Ok((copies / shape.fanout as f64, used[0]))
}
