//! The WebSocket port's handshake and frames.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

use tempo_broker::{Config, WebSocketConfig};
use tungstenite::protocol::CloseFrame;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tungstenite::{Message, WebSocket};

use crate::carrier::{read_line, upgrade};
use crate::fixture::{Fixture, KIB, PATIENCE, config, disconnections};
use crate::pki::Pki;
use crate::traffic::PER_MIB;

const REQUEST: &str = "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
    Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";

fn allowing(origins: &[&str]) -> Config {
    let allowed_origins = origins.iter().map(|&origin| origin.into()).collect();
    let websocket =
        WebSocketConfig { allowed_origins, handshake_timeout: PATIENCE, ..WebSocketConfig::new(0) };
    Config { websocket: Some(websocket), ..config(&[]) }
}

fn status(fixture: &Fixture, request: &str) -> u16 {
    let mut tcp = fixture.dial_websocket();
    tcp.write_all(request.as_bytes()).unwrap();
    read_line(&mut tcp).unwrap()["HTTP/1.1 ".len()..][..3].parse().unwrap()
}

fn greeted(fixture: &Fixture) -> WebSocket<TcpStream> {
    let mut socket = upgrade(fixture.dial_websocket());
    assert!(socket.read().unwrap().into_data().starts_with(b"INFO "));
    socket
}

fn close(code: CloseCode) -> Message {
    Message::Close(Some(CloseFrame { code, reason: "".into() }))
}

#[test]
fn a_page_gets_in_only_if_its_origin_is_allowed() {
    for (allowed, origin, expected) in [
        (&[][..], "http://a.test", 403),
        (&[], "null", 403),
        (&["https://B.test:443/"], "https://b.test", 101),
        (&["https://b.test"], "http://b.test", 403),
        (&["https://b.test"], "https://b.test:8443", 403),
        (&["https://b.test"], "https://b.test.c.test", 403),
        (&["*"], "http://c.test", 101),
    ] {
        let fixture = Fixture::start(allowing(allowed));
        assert_eq!(
            status(&fixture, &format!("{REQUEST}Origin: {origin}\r\n\r\n")),
            expected,
            "{origin}"
        );
        fixture.audit([]);
    }
}

#[test]
fn a_reload_changes_the_origins() {
    let fixture = Fixture::start(allowing(&["http://a.test"]));
    fixture.reload(&allowing(&["http://b.test"]));
    let from = |origin| status(&fixture, &format!("{REQUEST}Origin: {origin}\r\n\r\n"));
    assert_eq!([from("http://a.test"), from("http://b.test")], [403, 101]);
    fixture.audit([]);
}

#[test]
fn other_requests_get_an_http_error() {
    let fixture = Fixture::start(allowing(&[]));
    assert_eq!(status(&fixture, "GET / HTTP/1.1\r\n\r\n"), 400);
    assert_eq!(status(&fixture, "PUB a 0\r\n\r\n"), 400);
    assert_eq!(status(&fixture, &format!("{REQUEST}\r\nPUB a 0\r\n\r\n")), 400);
    assert_eq!(status(&fixture, &format!("{REQUEST}Cookie: {}", "x".repeat(20_000))), 431);
    fixture.audit([]);
}

#[test]
fn the_port_follows_tls_unless_told_otherwise() {
    let pki = Pki::new();
    for (tls, expected) in [(None, 400), (Some(false), 101)] {
        let mut config = Config { tls: Some(pki.server()), ..allowing(&[]) };
        config.websocket.as_mut().unwrap().tls = tls;
        assert_eq!(status(&Fixture::start(config), &format!("{REQUEST}\r\n")), expected);
    }
}

#[test]
fn the_port_goes_beyond_loopback_only_with_a_login_or_leave() {
    let config = Config::from_toml("[websocket]\nport = -1\nhost = '0.0.0.0'").unwrap();
    let error = config.check_access().unwrap_err().to_string();
    assert!(error.contains("host 0.0.0.0 is not a loopback address"), "{error}");
    Config { allow_anonymous: true, ..config }.check_access().unwrap();
}

#[test]
fn both_ports_share_the_limit_on_connections() {
    let mut config = allowing(&[]);
    config.limits.max_connections = 1;
    let fixture = Fixture::start(config);
    let client = fixture.client();
    assert_eq!(status(&fixture, ""), 503);
    fixture.audit([client]);
}

#[test]
fn an_unfinished_request_times_out() {
    let mut config = allowing(&[]);
    config.websocket.as_mut().unwrap().handshake_timeout = Duration::from_millis(100);
    let fixture = Fixture::start(config);
    let mut tcp = fixture.dial_websocket();
    tcp.write_all(REQUEST.as_bytes()).unwrap();
    assert_eq!(io::read_to_string(tcp).unwrap(), "");
    fixture.audit([]);
}

#[test]
fn fragments_pings_and_close_are_understood() {
    let fixture = Fixture::start(allowing(&[]));
    let mut subscriber = fixture.subscriber("a");
    let mut socket = greeted(&fixture);
    let fragment = |text: &'static str, kind, is_last| {
        Message::Frame(Frame::message(text, OpCode::Data(kind), is_last))
    };
    socket
        .send(fragment("CONNECT {\"verbose\":false}\r\nPUB a 5\r\nhe", Data::Binary, false))
        .unwrap();
    socket.send(Message::Ping("there?".into())).unwrap();
    assert_eq!(socket.read().unwrap(), Message::Pong("there?".into()));
    socket.write(fragment("llo\r\n", Data::Continue, true)).unwrap();
    socket.send(close(CloseCode::Away)).unwrap();
    assert_eq!(socket.read().unwrap(), close(CloseCode::Away));
    drop(socket);

    assert_eq!(subscriber.message().payload, b"hello");
    let stats = fixture.wait_until(|stats| stats.connections == 1);
    assert_eq!(disconnections(&stats), []);
}

#[test]
fn pings_that_nobody_reads_take_no_memory_and_the_last_is_answered() {
    let fixture = Fixture::start(allowing(&[]));
    let (mut publisher, mut socket) = (fixture.client(), greeted(&fixture));
    socket.send(Message::binary("CONNECT {\"verbose\":false}\r\nSUB a 1\r\nPING\r\n")).unwrap();
    assert_eq!(socket.read().unwrap(), Message::binary("PONG\r\n"));
    publisher.publish_bulk("a", 4 * PER_MIB);
    publisher.flush();
    let before = fixture.stats().buffered_bytes;
    for _ in 0..20_000 {
        socket.send(Message::Ping(vec![0; 125].into())).unwrap();
    }
    socket.send(Message::Ping("last".into())).unwrap();
    assert!(fixture.stats().buffered_bytes < before + 128 * KIB);
    while socket.read().unwrap() != Message::Pong("last".into()) {}
}

#[test]
fn a_bad_frame_closes_its_connection_with_a_code() {
    let fixture = Fixture::start(allowing(&[]));
    for (frame, code) in [
        (&b"\x82\x06PING\r\n"[..], CloseCode::Protocol),
        (b"\xc2\x80mask", CloseCode::Protocol),
        (b"\x83\x80mask", CloseCode::Protocol),
        (b"\x80\x80mask", CloseCode::Protocol),
        (b"\x09\x80mask", CloseCode::Protocol),
        (b"\x89\xfe\x01\x00mask", CloseCode::Protocol),
        (b"\x88\x81maskx", CloseCode::Protocol),
        (b"\x82\xff\xff\xff\xff\xff\xff\xff\xff\xffmask", CloseCode::Size),
    ] {
        let mut socket = greeted(&fixture);
        socket.get_mut().write_all(frame).unwrap();
        assert_eq!(socket.read().unwrap(), close(code), "{frame:?}");
    }
    fixture.audit([]);
}
