//! Random configurations near the limit: do the admitted keep their rates, and are those admitted
//! that have room to spare?

use std::time::Duration;

use anyhow::{Context, Result};
use tempo_admission::{Load, Offer, Trial};
use tempo_load::{Pace, Stream, StreamOutcome, Workload};

use crate::bed::{self, Bed};
use crate::traffic;

const CONFIGURATIONS: usize = 200;
/// The part of the estimated capacity that a configuration asks for.
const LOADS: (f64, f64) = (0.5, 1.0);
/// A configuration has 30% to spare if it really takes no more than this.
const ROOMY: f64 = 0.7;
/// A topic misses its rate if it gets less than this of it, and is behind by as much.
const KEPT: f64 = 0.98;
/// A fast topic's publishers write this often between them. A slower one's write each message.
const WRITES_A_SECOND: f64 = 2_000.0;
const DRIVEN: Duration = Duration::from_secs(2);

pub fn run(bed: &Bed) -> Result<()> {
    let (mut admitted, mut missed, mut roomy, mut roomy_admitted) = (0, 0, 0, 0);
    let count = std::env::var("N").map_or(CONFIGURATIONS, |n| n.parse().unwrap()); // EXPERIMENT
    for _ in 0..count {
        let seed = fastrand::u64(..);
        let trial = Trial::random(seed);
        let asked = LOADS.0 + (LOADS.1 - LOADS.0) * fastrand::f64();
        let loads = loads(bed, &trial, asked);
        let real = real_load(bed, &trial, &loads)?;
        let misses = drive(bed, &trial, &loads)?;
        println!(
            "DBG n {} asked {asked:.2} real {real:.2} {:?}",
            loads.len(),
            misses.as_ref().map(|m| m.len())
        );
        admitted += usize::from(misses.is_some());
        roomy += usize::from(real <= ROOMY);
        roomy_admitted += usize::from(real <= ROOMY && misses.is_some());
        if let Some(misses) = misses.filter(|misses| !misses.is_empty()) {
            missed += 1;
            println!("Trial {seed}, which takes {:.0}% of the worker, missed:", real * 100.0);
            misses.iter().for_each(|miss| println!("  {miss}"));
        }
    }
    println!(
        "Of {count} configurations, {admitted} were admitted, and {missed} of those missed a rate"
    );
    println!("{roomy} had 30% to spare, and {roomy_admitted} of those were admitted");
    Ok(())
}

/// Gives the trial's floods rates, so that by the estimate all its topics take `asked` of the time.
fn loads(bed: &Bed, trial: &Trial, asked: f64) -> Vec<Load> {
    let load = |offer: &Offer| Load { shape: offer.shape, rate: offer.rate.unwrap_or(0.0) };
    let mut loads: Vec<_> = trial.topics.iter().map(load).collect();
    let estimate = bed.capacity.estimate(&loads);
    let paced: f64 = loads.iter().zip(&estimate.costs).map(|(load, cost)| load.rate * cost).sum();
    let floods: f64 = trial.topics.iter().filter(|t| t.rate.is_none()).map(|t| t.weight).sum();
    for ((load, offer), cost) in loads.iter_mut().zip(&trial.topics).zip(estimate.costs) {
        let time = (asked * estimate.workers - paced) * offer.weight / floods;
        load.rate = offer.rate.unwrap_or(time / cost);
    }
    loads
}

/// The part of the worker that `loads` need, by what each costs when they flood side by side.
fn real_load(bed: &Bed, trial: &Trial, loads: &[Load]) -> Result<f64> {
    let offers = || trial.topics.iter().enumerate();
    let topics = offers().map(|(index, offer)| bed::share(index, offer.weight * 97.0)).collect();
    let broker = bed.broker(topics)?.context("the shares were refused")?;
    let stream = |(index, offer): (usize, &Offer)| match offer.rate {
        None => Stream { lossy: true, ..traffic::flood(index, offer.shape) },
        Some(_) => Stream { lossy: true, ..paced(index, offer, loads[index]) },
    };
    let (outcome, used) = bed::drive(&broker, &Workload::new(offers().map(stream)))?;
    let needed = |((load, stream), time): ((&Load, &StreamOutcome), f64)| {
        let rate = stream.throughput.unwrap_or(0.0) / load.shape.fanout as f64;
        if rate > 0.0 { time * load.rate / rate } else { 0.0 }
    };
    Ok(loads.iter().zip(&outcome.streams).zip(used).map(needed).sum())
}

/// Drives `loads` beside a flood, if they are admitted, and describes those that missed.
fn drive(bed: &Bed, trial: &Trial, loads: &[Load]) -> Result<Option<Vec<String>>> {
    let topics = loads.iter().enumerate().map(|(index, &load)| bed::topic(index, load)).collect();
    let Some(broker) = bed.broker(topics)? else { return Ok(None) };
    let streams = trial.topics.iter().enumerate().map(|(i, offer)| paced(i, offer, loads[i]));
    let workload = Workload::new(streams.chain([bed::unreserved_flood()]));
    let (outcome, used) = bed::drive(&broker, &Workload { duration: DRIVEN, ..workload })?;
    let shares = broker.topics();
    let miss = |(index, (load, stream)): (usize, (&Load, &StreamOutcome))| {
        let got = stream.throughput.unwrap_or(0.0) / load.shape.fanout as f64 / load.rate;
        // A slow topic's count may be a message or two short by chance.
        let is_short = got < KEPT && (1.0 - got) * load.rate * DRIVEN.as_secs_f64() > 2.0;
        let lag = stream.latency.map_or(0.0, |latency| latency.p99_us / 1e6);
        let is_behind = lag > DRIVEN.as_secs_f64() * (1.0 - KEPT);
        (stream.lost > 0 || (is_short && is_behind)).then(|| {
            format!(
                "{:.0}/s of {:?}: got {:.0}%, with {:.1}% of the time for a share of {:.1}%; lag {lag:.3} gen {:.2?}",
                load.rate,
                load.shape,
                got * 100.0,
                used[index] * 100.0,
                shares[index].share,
                outcome.generator_cpu,
            )
        })
    };
    Ok(Some(loads.iter().zip(&outcome.streams).enumerate().filter_map(miss).collect()))
}

fn paced(index: usize, offer: &Offer, load: Load) -> Stream {
    let batch = offer.rate.map_or((load.rate / WRITES_A_SECOND).ceil() as u64, |_| 1);
    Stream { pace: Pace::Rate(load.rate), batch: Some(batch), ..traffic::flood(index, load.shape) }
}
