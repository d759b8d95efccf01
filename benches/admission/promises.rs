//! Random configurations near the limit: do the admitted keep their rates, and are those admitted
//! that have room to spare?

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use tempo_admission::{Load, Offer, Trial};
use tempo_broker::Broker;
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
pub const WRITES_A_SECOND: f64 = 2_000.0;
const DRIVEN: Duration = Duration::from_secs(2);

/// Configurations of some kind, and those of them for which something held.
#[derive(Default)]
struct Count {
    all: usize,
    those: usize,
}

pub fn run(bed: &Bed) -> Result<()> {
    let [mut missed, mut by_driving, mut by_costs] = <[Count; 3]>::default();
    for _ in 0..CONFIGURATIONS {
        let seed = fastrand::u64(..);
        let trial = Trial::random(seed);
        let loads = loads(bed, &trial, LOADS.0 + (LOADS.1 - LOADS.0) * fastrand::f64());
        let topics = loads.iter().enumerate().map(|(index, &load)| bed::topic(index, load));
        let broker = bed.broker(topics.collect())?;
        let is_admitted = broker.is_some();
        if let Some(broker) = broker {
            let misses = misses(bed, &broker, &trial, &loads, DRIVEN)?;
            missed.add(true, !misses.is_empty());
            misses.iter().for_each(|miss| println!("Trial {seed}: {miss}"));
        }
        by_driving.add(carries_more(bed, &trial, &loads)?, is_admitted);
        by_costs.add(real_load(bed, &trial, &loads)? <= ROOMY, is_admitted);
    }
    println!("Of {CONFIGURATIONS} configurations, {} were admitted", missed.all);
    println!("Admitted, and missed a rate: {missed}");
    println!("Admitted, of those that kept up with their rates over {ROOMY}: {by_driving}");
    println!("Admitted, of those whose measured costs add up to {ROOMY} or less: {by_costs}");
    Ok(())
}

impl Count {
    fn add(&mut self, is_of_the_kind: bool, holds: bool) {
        self.all += usize::from(is_of_the_kind);
        self.those += usize::from(is_of_the_kind && holds);
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = self.those as f64 / self.all as f64 * 100.0;
        write!(f, "{} of {} ({percent:.1}%)", self.those, self.all)
    }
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

/// A broker that admits anything, with shares in proportion to the estimated needs.
fn broker_by_weights(bed: &Bed, trial: &Trial) -> Result<Broker> {
    let topics =
        trial.topics.iter().enumerate().map(|(i, offer)| bed::share(i, offer.weight * 97.0));
    bed.broker(topics.collect())?.context("the shares were refused")
}

/// Whether the broker keeps up with so much more than `loads` that they have room to spare.
fn carries_more(bed: &Bed, trial: &Trial, loads: &[Load]) -> Result<bool> {
    let more: Vec<_> = loads.iter().map(|&load| Load { rate: load.rate / ROOMY, ..load }).collect();
    Ok(misses(bed, &broker_by_weights(bed, trial)?, trial, &more, DRIVEN / 2)?.is_empty())
}

/// The part of the worker that `loads` need, by what each costs when they flood side by side.
fn real_load(bed: &Bed, trial: &Trial, loads: &[Load]) -> Result<f64> {
    let stream = |(index, offer): (usize, &Offer)| match offer.rate {
        None => Stream { lossy: true, ..traffic::flood(index, offer.shape) },
        Some(_) => Stream { lossy: true, ..paced(index, offer, loads[index]) },
    };
    let workload = Workload::new(trial.topics.iter().enumerate().map(stream));
    let workload = Workload { duration: DRIVEN / 4, ..workload };
    let (outcome, used) = bed.drive(&broker_by_weights(bed, trial)?, &workload)?;
    let needed = |((load, stream), time): ((&Load, &StreamOutcome), f64)| {
        let rate = stream.throughput.unwrap_or(0.0) / load.shape.fanout as f64;
        if rate > 0.0 { time * load.rate / rate } else { 0.0 }
    };
    Ok(loads.iter().zip(&outcome.streams).zip(used).map(needed).sum())
}

/// Drives `loads` beside a flood, and describes those that miss their rates.
fn misses(
    bed: &Bed,
    broker: &Broker,
    trial: &Trial,
    loads: &[Load],
    duration: Duration,
) -> Result<Vec<String>> {
    // What is left at the end is not waited for: falling behind shows before that.
    let stream = |(index, offer)| Stream { lossy: true, ..paced(index, offer, loads[index]) };
    let streams = trial.topics.iter().enumerate().map(stream);
    let workload = Workload::new(streams.chain([bed::unreserved_flood()]));
    let (outcome, used) = bed.drive(broker, &Workload { duration, ..workload })?;
    let (shares, has_lost) = (broker.topics(), outcome.disconnections > 0);
    let miss = |(index, (load, stream)): (usize, (&Load, &StreamOutcome))| {
        let got = stream.throughput.unwrap_or(0.0) / load.shape.fanout as f64 / load.rate;
        // A slow topic's count may be a message or two short by chance.
        let is_short = got < KEPT && (1.0 - got) * load.rate * duration.as_secs_f64() > 2.0;
        let lag = stream.latency.map_or(f64::INFINITY, |latency| latency.p99_us / 1e6);
        let is_behind = lag > duration.as_secs_f64() * (1.0 - KEPT);
        (has_lost || is_short && is_behind).then(|| {
            format!(
                "{:.0}/s of {:?}: got {:.0}%, with {:.1}% of the time for a share of {:.1}%",
                load.rate,
                load.shape,
                got * 100.0,
                used[index] * 100.0,
                shares[index].share,
            )
        })
    };
    Ok(loads.iter().zip(&outcome.streams).enumerate().filter_map(miss).collect())
}

fn paced(index: usize, offer: &Offer, load: Load) -> Stream {
    let batch = offer.rate.map_or((load.rate / WRITES_A_SECOND).ceil() as u64, |_| 1);
    Stream { pace: Pace::Rate(load.rate), batch: Some(batch), ..traffic::flood(index, load.shape) }
}
