//! How long a verdict and a refit take, and whether a protected topic notices.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempo_admission::{Capacity, Load, Sample, Shape, quantile};
use tempo_broker::{Broker, TopicConfig};
use tempo_load::{Stream, Workload};

use crate::bed::{self, Bed};

const TOPICS: usize = 100;
const SAMPLES: usize = 2_000;
const RUNS: usize = 7;

pub fn run(bed: &Bed) -> Result<()> {
    let samples = many_samples(bed);
    let fit = median_time(RUNS, || Capacity::fit(&samples));
    println!("A fit on {SAMPLES} samples takes {fit:.0?}");

    let folder = tempfile::tempdir()?;
    bed::save(folder.path(), samples.clone())?;
    let probed = TopicConfig::new("probe", ["probe"], 20.0);
    let topics = (1..TOPICS).map(slow_topic).chain([probed]).collect();
    let broker = bed.broker_from(folder.path(), topics)?.context("the topics were refused")?;
    let ask = || broker.check_topic(&slow_topic(0));
    ensure!(ask().admitted, "there is no room for one more");
    println!("A verdict beside {TOPICS} topics takes {:.0?}", median_time(1_001, ask));

    // The broker notices the new file and fits on it, in the thread that also does its refits.
    let disturb = |stop: &AtomicBool| {
        while !stop.load(Relaxed) {
            bed::save(folder.path(), samples.clone()).expect("the folder is still there");
            for _ in 0..100 {
                _ = black_box(ask());
                thread::sleep(Duration::from_millis(10));
            }
        }
    };
    let (mut calm, mut busy) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        busy.push(protected_p99(bed, &broker, disturb)?);
        thread::sleep(Duration::from_secs(3));
        calm.push(protected_p99(bed, &broker, |_| {})?);
    }
    let [calm, busy] = [calm, busy].map(|runs| quantile(runs, 0.5).unwrap_or(f64::NAN));
    println!(
        "A protected topic's p99 under a flood is {calm:.0} µs, and {busy:.0} µs while fitting"
    );
    Ok(())
}

/// The measured ones over and over, with new noise, so that the trees grow as on real ones.
fn many_samples(bed: &Bed) -> Vec<Sample> {
    let mut samples: Vec<_> = bed.samples.iter().cycle().take(SAMPLES).cloned().collect();
    for topic in samples.iter_mut().flat_map(|sample| &mut sample.topics) {
        topic.time *= 0.9 + 0.2 * fastrand::f64();
        topic.load.shape.size += fastrand::usize(..=topic.load.shape.size / 4);
    }
    samples
}

fn slow_topic(index: usize) -> TopicConfig {
    bed::topic(index, Load { shape: Shape::new(64 + 16 * index, 1 + index % 4), rate: 20.0 })
}

fn median_time<T>(runs: usize, work: impl Fn() -> T) -> Duration {
    let time = |_| {
        let began = Instant::now();
        black_box(work());
        began.elapsed().as_secs_f64()
    };
    Duration::from_secs_f64(quantile((0..runs).map(time), 0.5).unwrap_or(0.0))
}

fn protected_p99(
    bed: &Bed,
    broker: &Broker,
    meanwhile: impl FnOnce(&AtomicBool) + Send,
) -> Result<f64> {
    let streams = [Stream::probe("probe", 128, 1_000.0), bed::unreserved_flood()];
    let workload = Workload { duration: Duration::from_secs(4), ..Workload::new(streams) };
    let stop = AtomicBool::new(false);
    let (outcome, _) = thread::scope(|scope| {
        scope.spawn(|| meanwhile(&stop));
        let driven = bed.drive(broker, &workload);
        stop.store(true, Relaxed);
        driven
    })?;
    Ok(outcome.streams[0].latency.context("no probe arrived")?.p99_us)
}
