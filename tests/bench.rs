//! `tempo bench` and its load generator against real servers. Nothing here asserts speed.

#[path = "../src/pki.rs"]
mod pki;
mod support;

use std::net::TcpListener;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use pki::Certificate;
use serde_json::Value;
use support::{PATIENCE, Process, Server, TEMPO, tool};
use tempo_load::{Clients, Error, Pace, Phase, Reply, Spread, Storm, Stream, Workload};

fn bench(args: &[&str]) -> Output {
    Command::new(TEMPO).args(["bench", "--duration", "200ms"]).args(args).output().unwrap()
}

#[track_caller]
fn stdout(args: &[&str]) -> String {
    let output = bench(args);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs one stream of every kind at once, and checks that each got exactly what it was owed.
fn check_every_kind_of_stream(server: &tempo_load::Server) {
    let app = || Clients::named("app");
    let paced = |subject| Stream { publishers: 3.into(), ..Stream::paced(subject, 64, 2_000.0) };
    let windowed = |subject, size| Stream { pace: Pace::Window(4), ..Stream::flood(subject, size) };
    let streams_and_copies = [
        (Stream::flood("flood", 1024), 1),
        (windowed("large", 1 << 20), 1),
        (Stream { subscribers: app(), ..Stream::probe("probe", 8, 500.0) }, 1),
        (Stream { subscribers: app(), subjects: 50, size: 8..=3_000, ..paced("varied") }, 1),
        (
            Stream { subscribers: 5.into(), bystanders: 2.into(), batch: Some(7), ..paced("wide") },
            5,
        ),
        (Stream { headers: true, reply: Reply::Ignored, ..paced("headers") }, 1),
        (Stream { subscribers: 4.into(), spread: Spread::Queue, ..paced("queue") }, 1),
        (
            Stream {
                subscribers: 4.into(),
                subjects: 99,
                spread: Spread::BySubject,
                ..paced("dealt")
            },
            1,
        ),
        (Stream { reply: Reply::Sized(200), subscribers: 2.into(), ..paced("asked") }, 2),
        (Stream { reply: Reply::Sized(8), publishers: app(), ..windowed("piped", 8) }, 1),
    ];
    let workload = Workload {
        storms: vec![Storm::Subscriptions(1_000.0), Storm::Connections(100.0), Storm::Visits(20.0)],
        patience: PATIENCE,
        ..Workload::new(streams_and_copies.iter().map(|(stream, _)| stream.clone()))
    };
    let outcome = tempo_load::run(&workload, server, |_| {}).unwrap();
    assert_eq!(outcome.disconnections, 0);
    for (got, (stream, copies)) in outcome.streams.iter().zip(&streams_and_copies) {
        assert!(got.sent > 0, "{got:?}");
        assert_eq!((got.delivered, got.disordered), (got.sent * copies, 0), "{got:?}");
        assert_eq!(got.latency.is_some(), matches!(stream.pace, Pace::Rate(_)), "{got:?}");
    }
}

#[test]
fn tempo_delivers_every_kind_of_stream() {
    let server = Server::tempo().config("websocket.port = -1").start();
    for url in [server.url(), server.websocket_url()] {
        check_every_kind_of_stream(&url.parse().unwrap());
    }
}

#[test]
fn tempo_delivers_every_kind_of_stream_over_tls() {
    let folder = tempfile::tempdir().unwrap();
    let certificate = Certificate::write(folder.path()).unwrap();
    let server = with_tls(&certificate, "[websocket]\nport = -1\nhandshake_timeout = '1m'");
    for url in [format!("tls://{}", server.addr()), server.websocket_url()] {
        let server: tempo_load::Server = url.parse().unwrap();
        check_every_kind_of_stream(&server.trusting(&certificate.cert_file).unwrap());
    }
}

fn with_tls(Certificate { cert_file, key_file }: &Certificate, more: &str) -> Server {
    let tls = format!("[tls]\ncert_file = {cert_file:?}\nkey_file = {key_file:?}\ntimeout = '1m'");
    Server::tempo().config(&format!("{tls}\n{more}")).start()
}

#[test]
fn it_measures_over_tls_only_a_server_that_it_trusts() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [own, other] = folders.each_ref().map(|it| Certificate::write(it.path()).unwrap());
    let [trusted, foreign, key] =
        [&own.cert_file, &other.cert_file, &own.key_file].map(|file| file.to_str().unwrap());
    let servers =
        [with_tls(&own, "handshake_first = true"), with_tls(&own, ""), Server::tempo().start()];
    let [first, usual, plain] = servers.each_ref().map(|it| format!("tls://{}", it.addr()));
    let table = stdout(&["latency", "-s", &first, "--tlsca", trusted, "--tlsfirst"]);
    assert!(table.contains("it owed, in order"), "{table}");
    assert_mistake(&["-s", &usual], "no authority to trust");
    assert_mistake(&["-s", &usual, "--tlsca", foreign], "invalid peer certificate");
    assert_mistake(&["-s", &usual, "--tlsca", key], "holds no certificate");
    assert_mistake(&["-s", &plain, "--tlsca", trusted], "does not offer TLS");
}

/// One scenario for each way in which a server is set up.
const SET_UP: [&str; 7] = [
    "tls/128",
    "websocket/128",
    "websocket/tls",
    "permissions/varied",
    "monitoring",
    "neighbour/passwords",
    "memory/2000",
];

#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn it_sets_both_servers_up_as_each_scenario_asks() {
    let nats = tool("nats-server").display().to_string();
    let args = ["--against", &nats, "--gomaxprocs", "4", "--rounds", "1", "--json", "-"];
    let report: Value = serde_json::from_str(&stdout(&[&SET_UP[..], &args].concat())).unwrap();
    let scores = report["scenarios"].as_array().unwrap();
    assert_eq!(scores.len(), SET_UP.len());
    for entry in scores.iter().flat_map(|score| score["entries"].as_array().unwrap()) {
        let delivered = &entry["trials"][0]["outcome"]["streams"][0]["delivered"];
        assert!(delivered.as_u64() > Some(0), "{entry}");
    }
}

#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn nats_server_delivers_every_kind_of_stream() {
    let server = Server::nats().start();
    check_every_kind_of_stream(&server.url().parse().unwrap());
}

#[test]
fn a_server_that_is_killed_ends_the_run() {
    let mut server = Server::tempo().start();
    let workload = Workload { duration: PATIENCE, ..Workload::new([Stream::flood("a", 128)]) };
    let outcome = tempo_load::run(&workload, &server.url().parse().unwrap(), |phase| {
        if phase == Phase::Measuring {
            server.kill();
        }
    });
    assert!(matches!(outcome, Err(Error::Gone)), "{outcome:?}");
}

#[test]
fn it_starts_its_own_tempo_and_writes_a_table_json_and_a_chart() {
    let directory = tempfile::tempdir().unwrap();
    let [json, chart] =
        ["out.json", "out.svg"].map(|name| directory.path().join(name).display().to_string());
    let table = stdout(&[
        "protected/8",
        "throughput/1k",
        "--json",
        &json,
        "--chart",
        &chart,
        "--chart-of",
        "protected",
    ]);
    for expected in ["throughput/1k", "protected/8", "p99 latency", "it owed, in order"] {
        assert!(table.contains(expected), "{table}");
    }

    let report: Value = serde_json::from_slice(&std::fs::read(json).unwrap()).unwrap();
    let protected = &report["scenarios"][1];
    assert_eq!(protected["rows"][0]["metric"], "p99");
    let orders = &protected["entries"][0]["trials"][0]["outcome"]["streams"][0];
    assert_eq!((&orders["sent"], &orders["delivered"]), (&450.into(), &450.into()));

    let chart = std::fs::read_to_string(chart).unwrap();
    assert!(chart.starts_with("<svg") && chart.contains("8 flooders") && !chart.contains("1024 B"));
}

#[test]
fn it_measures_a_running_server() {
    let server = Server::tempo().start();
    let report = stdout(&["latency", "-s", &server.url(), "--rounds", "2", "--json", "-"]);
    let report: Value = serde_json::from_str(&report).unwrap();
    let trials = report["scenarios"][0]["entries"][0]["trials"].as_array().unwrap();
    assert_eq!(trials.len(), 2);
    assert_eq!(trials[1]["outcome"]["streams"][0]["latency"]["samples"], 200);
}

#[test]
fn it_compares_with_another_tempo() {
    let table = stdout(&["throughput/1k", "--against", TEMPO, "--rounds", "1"]);
    assert!(table.contains("ratio") && table.contains("Targets met:"), "{table}");
}

#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn it_compares_with_each_setting_of_nats_server() {
    let nats = tool("nats-server").display().to_string();
    let report = stdout(&["latency", "--against", &nats, "--rounds", "1", "--json", "-"]);
    let score = &serde_json::from_str::<Value>(&report).unwrap()["scenarios"][0];
    assert_eq!(score["entries"][1]["setting"], "GOMAXPROCS=1");
    assert_eq!(score["entries"][2]["setting"], "GOMAXPROCS=4");
    assert!(score["rows"][0]["ratio"].is_f64());
}

#[test]
fn a_profiler_is_told_the_servers_process_and_does_not_hold_up_the_end() {
    let profiler = r#"sh -c 'kill -0 $SERVER_PID && echo attached && exec sleep 600'"#;
    let args = ["bench", "latency", "-d", "1s", "--profile", profiler];
    let mut bench = Process::spawn(Command::new(TEMPO).args(args).stdout(Stdio::null()));
    bench.wait_for_log("attached");
    assert!(bench.wait().success());
}

#[test]
#[cfg(target_os = "linux")]
fn its_server_does_not_outlive_it() {
    // The profiler ends at once, after naming the server.
    let args = ["bench", "latency", "-d", "1m", "--profile", "echo server $SERVER_PID"];
    let mut bench = Process::spawn(Command::new(TEMPO).args(args));
    let server = bench.wait_for_log("server ");
    bench.kill();
    let is_alive = || {
        std::fs::read_to_string(format!("/proc/{server}/stat"))
            .is_ok_and(|stat| !stat.contains(") Z "))
    };
    let deadline = Instant::now() + PATIENCE;
    while is_alive() {
        assert!(Instant::now() < deadline, "the server still runs");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn mistakes_get_one_line() {
    // Once the listener is gone, its connection keeps anybody else from being given the port.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _held = (
        std::net::TcpStream::connect_timeout(&address, Duration::from_secs(30)),
        listener.accept(),
    );
    drop(listener);
    let absent = address.to_string();
    for (args, expected) in [
        (&["nonsense"][..], "no scenario is called \"nonsense\""),
        (&["latency", "--chart", "x.svg", "--chart-of", "protected"], "--chart-of"),
        (&["-s", &absent], "cannot connect to 127.0.0.1"),
        (&["-s", "http://127.0.0.1"], "not a NATS URL"),
        (&["tls", "-s", &absent], "tls sets up a server of its own"),
        (&["--against", "/no/such/program"], "cannot run /no/such/program"),
        (&["--against", "true"], "neither nats-server nor tempo"),
        (&["--cores", "100000"], "--cores is 100000"),
        (&["--json", "/no/such/directory/x"], "cannot write"),
    ] {
        assert_mistake(args, expected);
    }
}

#[track_caller]
fn assert_mistake(args: &[&str], expected: &str) {
    let output = bench(args);
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && output.stdout.is_empty(), "{args:?}");
    assert!(error.contains(expected) && error.lines().count() == 1, "{error}");
}
