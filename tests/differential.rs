//! Plays random protocol scripts to Tempo and to nats-server, and compares what the clients hear.
//!
//! `SEEDS=5000..6000 cargo test --test differential -- --ignored` plays other scripts than the usual.

#[path = "differential/player.rs"]
mod player;
#[path = "differential/script.rs"]
mod script;
mod support;
#[path = "differential/transcript.rs"]
mod transcript;

use std::ops::Range;

use player::play;
use script::{MAX_CONTROL_LINE, MAX_PAYLOAD, MAX_SUBSCRIPTIONS, Script};
use support::Server;
use transcript::Order;

#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn tempo_agrees_with_nats_server() {
    compare(&nats_server(), &tempo(1, ""), Order::Exact);
}

#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn tempo_agrees_with_several_workers() {
    compare(&nats_server(), &tempo(3, ""), Order::Exact);
}

#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn tempo_agrees_with_a_reserved_topic() {
    let topic = "[[topic]]\nname = 'everything'\nsubjects = ['>']\nshare = 50";
    compare(&nats_server(), &tempo(3, topic), Order::WithinTopic);
}

/// Shows that the transcripts leave out enough: what remains does not depend on chance.
#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn nats_server_agrees_with_itself() {
    compare(&nats_server(), &nats_server(), Order::Exact);
}

/// Shows that agreement means something: the scripts draw every kind of answer.
#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn the_scripts_draw_every_kind_of_answer() {
    let server = nats_server();
    let heard: String = USUAL_SEEDS
        .map(|seed| play(&Script::random(seed), server.addr(), Order::Exact).to_string())
        .collect();
    for answer in [
        "+OK",
        "PONG",
        " MSG ",
        " HMSG ",
        "NATS/1.0 503",
        "group ",
        "Invalid Subject",
        "Invalid Publish Subject",
        "maximum subscriptions exceeded",
        "Unknown Protocol Operation",
        "Maximum Payload Violation",
        "maximum control line exceeded",
        "invalid client protocol",
        "no responders requires headers support",
        "Authorization Violation",
    ] {
        assert!(heard.contains(answer), "no script draws {answer:?}");
    }
}

const USUAL_SEEDS: Range<u64> = 0..200;

fn seeds() -> Range<u64> {
    std::env::var("SEEDS").map_or(USUAL_SEEDS, |seeds| {
        let bounds = seeds.split_once("..");
        bounds
            .and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?))
            .expect("SEEDS should look like 0..1000")
    })
}

fn nats_server() -> Server {
    let config = format!(
        "max_payload: {MAX_PAYLOAD}
         max_control_line: {MAX_CONTROL_LINE}
         max_subscriptions: {MAX_SUBSCRIPTIONS}"
    );
    Server::nats().config(&config).start()
}

fn tempo(workers: usize, topics: &str) -> Server {
    let config = format!(
        "[limits]
         max_payload = {MAX_PAYLOAD}
         max_control_line = {MAX_CONTROL_LINE}
         max_subscriptions = {MAX_SUBSCRIPTIONS}
         {topics}"
    );
    Server::tempo().config(&config).args(["--workers", &workers.to_string()]).start()
}

/// Fails with the shortest script it can find on which the servers differ.
fn compare(reference: &Server, candidate: &Server, order: Order) {
    let difference = |script: &Script| {
        let [expected, actual] =
            [reference, candidate].map(|server| play(script, server.addr(), order));
        (expected != actual)
            .then(|| format!("{}\n\nin this script:\n{script}", expected.first_difference(&actual)))
    };
    for seed in seeds() {
        let mut script = Script::random(seed);
        let Some(mut report) = difference(&script) else {
            continue;
        };
        for frame in (0..script.frame_count()).rev() {
            let shorter = script.without_frame(frame);
            if let Some(shorter_report) = difference(&shorter) {
                (script, report) = (shorter, shorter_report);
            }
        }
        panic!("the servers differ on seed {seed}:\n{report}");
    }
}
