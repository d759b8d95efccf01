//! A made-up machine, for tests that need a calibration and cannot wait for one.

use crate::{Load, Observation, Offer, Sample, Shape, Transport, Trial, Work};

/// What a flood's turn moves.
const TURN_BYTES: f64 = 256e3;

/// What `count` trials would measure on it, give or take 5%. They are the same every time.
pub fn samples(workers: usize, count: usize) -> Vec<Sample> {
    (0..count as u64).map(|seed| sample(workers, seed, Transport::PLAIN)).collect()
}

/// The same for `count` trials over each of the other transports.
pub fn layered_samples(workers: usize, count: usize) -> Vec<Sample> {
    let over = |transport| (0..count as u64).map(move |seed| sample(workers, !seed, transport));
    Transport::LAYERED.into_iter().flat_map(over).collect()
}

/// The worker seconds that a message takes there, when there is a backlog to batch.
pub fn cost(shape: Shape) -> f64 {
    time(&work(shape, 1.0, true), shape.transport)
}

fn sample(workers: usize, seed: u64, transport: Transport) -> Sample {
    let mut random = fastrand::Rng::with_seed(!seed);
    let observe = |&Offer { shape, weight, rate }: &Offer| {
        let is_saturated = rate.is_none();
        let rate = rate.unwrap_or((weight * workers as f64).min(1.0) / cost(shape));
        let work = work(shape, rate, is_saturated);
        let time = time(&work, transport) * (0.95 + 0.1 * random.f64());
        Observation { load: Load { shape, rate }, share: weight * 98.0, work, time, is_saturated }
    };
    let topics = Trial::random(seed).over(transport).topics.iter().map(observe).collect();
    Sample { topics, workers: workers as f64 }
}

fn work(shape: Shape, rate: f64, is_batched: bool) -> Work {
    let one = shape.work();
    let batch = if is_batched { (TURN_BYTES / one.copied_bytes).max(1.0) } else { 1.0 };
    Work {
        messages: one.messages * rate,
        bytes: one.bytes * rate,
        batches: one.batches * rate / if shape.uniform { batch } else { 1.0 },
        copies: one.copies * rate,
        copied_bytes: one.copied_bytes * rate,
        turns: one.turns * rate / batch,
        writes: one.writes * rate / batch,
    }
}

fn time(work: &Work, Transport { tls, websocket }: Transport) -> f64 {
    let encryption = 0.3 * (work.published_bytes() + work.copied_bytes) + 1_000.0 * work.writes;
    let framing = 0.1 * work.published_bytes() + 0.05 * work.copied_bytes + 400.0 * work.writes;
    let nanos = 10.0 * work.messages
        + 50.0 * work.batches
        + 0.1 * work.bytes
        + 3.0 * work.copies
        + 0.1 * work.copied_bytes
        + 2_000.0 * work.turns
        + 3_000.0 * work.writes;
    (nanos + f64::from(tls) * encryption + f64::from(websocket) * framing) * 1e-9
}
