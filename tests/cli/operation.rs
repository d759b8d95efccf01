//! What an operator relies on: lame-duck mode, the log, and a broker that is out of descriptors.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::Value;

use crate::subscriber;
use crate::support::{PATIENCE, Server, Signal};

fn connect(server: &Server, script: &str) -> BufReader<TcpStream> {
    let mut stream = TcpStream::connect(server.addr()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(script.as_bytes()).unwrap();
    BufReader::new(stream)
}

#[track_caller]
fn read_until(client: &mut BufReader<TcpStream>, text: &str) {
    assert!(client.lines().any(|line| line.unwrap().contains(text)), "no {text}");
}

#[test]
fn a_lame_duck_stops_listening_and_serves_its_clients_until_they_leave() {
    let mut server = Server::tempo().config("[limits]\nlame_duck_duration = '1h'").start();
    let mut old = subscriber(&server, "news");
    let mut modern = connect(&server, "CONNECT {\"protocol\":1,\"verbose\":false}\r\nPING\r\n");
    read_until(&mut modern, "PONG");

    server.signal(Signal::USR2);
    read_until(&mut modern, r#""ldm":true"#);
    modern.get_mut().write_all(b"PUB news 2\r\nhi\r\n").unwrap();
    let first = (&mut old).lines().next().unwrap().unwrap();
    assert_eq!(first, "MSG news 1 2", "it did not ask for more INFOs");
    assert!((0..1_000).any(|_| TcpStream::connect(server.addr()).is_err()));

    drop((old, modern));
    assert!(server.wait().success());
}

#[test]
fn a_lame_duck_closes_those_that_stay() {
    let mut server = Server::tempo().config("[limits]\nlame_duck_duration = '1s'").start();
    let clients: Vec<_> = (0..5).map(|_| subscriber(&server, "news")).collect();
    server.signal(Signal::USR2);
    for mut client in clients {
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
    }
    assert!(server.wait().success());
}

#[test]
fn an_official_client_hears_of_lame_duck_mode() {
    let mut server = Server::tempo().start();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
        let options = async_nats::ConnectOptions::new().event_callback(move |event| {
            _ = tell.send(event);
            async {}
        });
        let _client = options.connect(server.url()).await.unwrap();
        server.signal(Signal::USR2);
        let hears = async { while told.recv().await != Some(async_nats::Event::LameDuckMode) {} };
        tokio::time::timeout(PATIENCE, hears).await.unwrap();
    });
}

#[test]
fn a_repeating_error_takes_few_lines_of_a_json_log() {
    let mut server = Server::tempo().args(["--log-format", "json"]).start();
    for _ in 0..200 {
        read_until(&mut connect(&server, "NONSENSE\r\n"), "-ERR");
    }
    server.signal(Signal::TERM);
    assert!(server.wait().success());

    let lines: Vec<Value> =
        server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let is_bad_input = |text: &Value| text.as_str().is_some_and(|it| it.starts_with("Bad input"));
    let written = lines.iter().filter(|line| is_bad_input(&line["message"])).count() as u64;
    let summaries = lines.iter().filter(|line| is_bad_input(&line["like"]));
    let left_out: u64 = summaries.map(|line| line["lines"].as_u64().unwrap()).sum();
    assert!(left_out > 0);
    assert_eq!(written + left_out, 200);
}

#[test]
fn a_broker_without_descriptors_serves_its_clients_and_takes_more_when_it_can() {
    let server = Server::tempo().start();
    let mut served = subscriber(&server, "news");
    let limit = Rlimit { current: Some(40), maximum: Some(40) };
    prlimit(Pid::from_raw(server.id() as i32), Resource::Nofile, limit).unwrap();
    let mut crowd: Vec<_> = (0..60).map(|_| connect(&server, "PING\r\n")).collect();
    server.wait_for_log("Cannot take new connections");

    served.get_mut().write_all(b"PUB news 2\r\nhi\r\n").unwrap();
    read_until(&mut served, "MSG news");
    let mut last = crowd.pop().unwrap();
    drop(crowd);
    read_until(&mut last, "PONG");
}
