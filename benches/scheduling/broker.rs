//! The whole broker, flooded over loopback by a generator that shares its cores.
//!
//! In a plain flood the generator has about as much to do as the broker, so more workers find few
//! idle cores. The second case gives the broker far more to do for each message, and the generator
//! no more: every subject is new, and must be matched against wildcards that fail only at the end.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempo_broker::{Broker, Config};
use tempo_load::{Stream, StreamOutcome, Workload, near_misses};

use crate::case::{Case, Contender};
use crate::threads;

const PUBLISHERS: usize = 8;
const PAYLOAD: usize = 128;
/// How every subject begins.
const PREFIX: &str = "a.b.c.d.e.f";

const WARM_UP: Duration = Duration::from_millis(80);
const MEASURED: Duration = Duration::from_millis(120);
/// A guess at the time to start, connect, drain and stop.
const OVERHEAD: Duration = Duration::from_millis(60);

pub fn cases() -> [Case; 2] {
    let decoys = near_misses(PREFIX);
    [
        case(format!("{PUBLISHERS} floods of {PAYLOAD} B"), floods("flood", 1)),
        case(
            format!("{PUBLISHERS} floods past {} wildcard patterns", decoys.len()),
            Workload { decoys, ..floods(PREFIX, 1_000) },
        ),
    ]
}

fn case(about: String, workload: Workload) -> Case {
    let round =
        move |workers| delivery_rate(workers, &workload).expect("the broker's round failed");
    Case {
        part: "Broker",
        workload: about,
        steps: "messages delivered",
        threads: threads::up_to_every_core().collect(),
        contenders: vec![Contender::new("Tempo", round)],
        round_time: WARM_UP + MEASURED + OVERHEAD,
    }
}

/// Each publisher has its own subjects and its own subscriber.
fn floods(prefix: &str, subjects: u32) -> Workload {
    let flood = |index| Stream { subjects, ..Stream::flood(format!("{prefix}.{index}"), PAYLOAD) };
    Workload { warm_up: WARM_UP, duration: MEASURED, ..Workload::new((0..PUBLISHERS).map(flood)) }
}

/// Messages a second through a new broker. It is an error if any is lost or out of order.
fn delivery_rate(workers: usize, workload: &Workload) -> Result<f64> {
    let workers = NonZeroUsize::new(workers);
    let broker = Broker::start(Config { port: 0, workers, ..Config::default() })?;

    let outcome = tempo_load::run(workload, &broker.url().parse()?, |_| {})?;
    ensure!(outcome.disconnections == 0, "{} clients were disconnected", outcome.disconnections);
    let rate = |StreamOutcome { subject, lost, disordered, throughput, .. }| {
        throughput.with_context(|| format!("{subject}: {lost} lost, {disordered} out of order"))
    };
    outcome.streams.into_iter().map(rate).sum()
}
