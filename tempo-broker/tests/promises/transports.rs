//! The promises that must hold over every transport.

use std::io::Write;
use std::thread;

use rustls::version::{TLS12, TLS13};
use tempo_broker::{Cause, Config, TlsConfig, WebSocketConfig, WhenSlow};

use crate::carrier::{Framed, Stream, encrypt, read_line, upgrade};
use crate::client::Client;
use crate::fixture::{Fixture, KIB, MIB, PATIENCE, config, disconnections};
use crate::pki::Pki;
use crate::traffic::{PER_MIB, numbers, payload};

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Tls,
    Tls12First,
    WebSocket,
    SecureWebSocket,
}

/// A broker whose clients all come one way.
struct Bed {
    fixture: Fixture,
    way: Way,
    pki: Pki,
}

impl Bed {
    fn start(way: Way, config: Config) -> Self {
        let pki = Pki::new();
        let timeout = PATIENCE;
        let tls = TlsConfig { handshake_first: way == Way::Tls12First, timeout, ..pki.server() };
        let websocket =
            Some(WebSocketConfig { handshake_timeout: timeout, ..WebSocketConfig::new(0) });
        let config = Config { tls: (way != Way::WebSocket).then_some(tls), websocket, ..config };
        Self { fixture: Fixture::start(config), way, pki }
    }

    fn client(&self) -> Client {
        let mut tcp = match self.way {
            Way::Tls | Way::Tls12First => self.fixture.dial(),
            Way::WebSocket | Way::SecureWebSocket => self.fixture.dial_websocket(),
        };
        if self.way == Way::Tls {
            assert!(read_line(&mut tcp).unwrap().contains(r#""tls_required":true"#));
        }
        let secure = |version| encrypt(tcp.try_clone().unwrap(), self.pki.client(version, None));
        let mut stream: Box<dyn Stream> = match self.way {
            Way::Tls => Box::new(secure(&TLS13)),
            Way::Tls12First => Box::new(secure(&TLS12)),
            Way::WebSocket => Box::new(Framed(upgrade(tcp.try_clone().unwrap()), <_>::default())),
            Way::SecureWebSocket => Box::new(Framed(upgrade(secure(&TLS13)), <_>::default())),
        };
        stream.write_all(b"CONNECT {\"verbose\":false}\r\nPING\r\n").unwrap();
        let verbs = [(); 2].map(|()| read_line(&mut stream).unwrap()[..4].to_owned());
        assert_eq!(verbs, if self.way == Way::Tls { ["PONG", "INFO"] } else { ["INFO", "PONG"] });
        self.fixture.client_over(tcp, stream)
    }

    fn subscriber(&self, pattern: &str) -> Client {
        let mut client = self.client();
        client.subscribe(&format!("{pattern} 1"));
        client
    }
}

/// Each is sent alone, so that nothing later can push out what a layer has kept back.
fn messages_of_every_size_arrive_by_themselves(way: Way) {
    let bed = Bed::start(way, config(&[]));
    let (mut publisher, mut subscriber) = (bed.client(), bed.subscriber("a"));
    let around = |size: usize| size - 30..size;
    let edges = [126, 16 * KIB, 32 * KIB, 64 * KIB, 128 * KIB].into_iter().flat_map(around);
    for size in edges.chain([0, 1, 300 * KIB, MIB]) {
        publisher.publish("a", &payload(size as u64, size));
        publisher.send();
        assert!(subscriber.message().payload == payload(size as u64, size), "at {size}");
    }
    bed.fixture.audit_lossless([publisher, subscriber]);
}

fn a_slow_subscriber_holds_its_publisher_back_and_loses_nothing(way: Way) {
    let mut config = config(&[]);
    (config.limits.max_pending, config.unreserved.when_slow) = (MIB, WhenSlow::Wait);
    let bed = Bed::start(way, config);
    let (mut publisher, mut subscriber) = (bed.client(), bed.subscriber("a"));
    thread::scope(|scope| {
        scope.spawn(|| publisher.publish_bulk("a", 8 * PER_MIB));
        for number in 0..8 * PER_MIB {
            assert_eq!(subscriber.dawdle(number).number(), number);
            assert!(bed.fixture.stats().buffered_bytes < 4 * MIB);
        }
    });
    bed.fixture.audit_lossless([publisher, subscriber]);
}

fn a_stuck_subscriber_is_closed_and_its_loss_counted(way: Way) {
    let mut config = config(&[]);
    (config.limits.max_pending, config.unreserved.when_slow) = (MIB, WhenSlow::Disconnect);
    let bed = Bed::start(way, config);
    let (mut publisher, subscriber) = (bed.client(), bed.subscriber("a"));
    publisher.publish_bulk("a", 8 * PER_MIB);
    publisher.flush();
    let stats = bed.fixture.audit([publisher, subscriber]);
    assert_eq!(disconnections(&stats), [("unreserved", Cause::SlowConsumer, 1)]);
}

fn a_topic_overtakes_a_backlog(way: Way) {
    let bed = Bed::start(way, config(&[("urgent", 20.0)]));
    let (mut publisher, mut subscriber) = (bed.client(), bed.subscriber(">"));
    publisher.publish_bulk("bulk", 16 * PER_MIB);
    publisher.flush();
    publisher.publish("urgent.a", b"");
    publisher.flush();
    let messages = subscriber.flush();
    let place = messages.iter().position(|message| message.subject == "urgent.a").unwrap();
    assert!((place as u64) < 2 * PER_MIB, "it came after {place} others");
    bed.fixture.audit_lossless([publisher, subscriber]);
}

/// While a backlog drains, the broker does nothing but frame, encrypt and write it.
fn a_backlogs_topic_pays_for_sending_it(way: Way) {
    let bed = Bed::start(way, config(&[("bulk", 20.0), ("quiet", 20.0)]));
    let (mut publisher, mut subscriber) = (bed.client(), bed.subscriber(">"));
    publisher.publish_bulk("bulk.a", 16 * PER_MIB);
    publisher.flush();
    let before = bed.fixture.stats();
    subscriber.expect_bulk(16 * PER_MIB);
    let after = bed.fixture.stats();
    let [bulk, quiet, unreserved] = ["bulk", "quiet", "unreserved"].map(|name| {
        after.topic(name).unwrap().usage.time_used - before.topic(name).unwrap().usage.time_used
    });
    assert!(quiet.is_zero() && bulk > 2 * unreserved, "{bulk:?}, {quiet:?} and {unreserved:?}");
    bed.fixture.audit_lossless([publisher, subscriber]);
}

fn shutdown_delivers_the_backlog(way: Way) {
    let mut config = config(&[]);
    config.limits.shutdown_deadline = PATIENCE;
    let bed = Bed::start(way, config);
    let (mut publisher, mut subscriber) = (bed.client(), bed.subscriber("a"));
    publisher.publish_bulk("a", 8 * PER_MIB);
    publisher.flush();
    drop(publisher);
    bed.fixture.shut_down(move |_| {
        assert_eq!(numbers(&subscriber.until_closed()), Vec::from_iter(0..8 * PER_MIB));
    });
}

fn a_publisher_that_leaves_at_once_is_still_heard(way: Way) {
    let bed = Bed::start(way, config(&[]));
    let (mut publisher, mut subscriber) = (bed.client(), bed.subscriber("a"));
    publisher.publish_bulk("a", PER_MIB);
    publisher.leave();
    subscriber.expect_bulk(PER_MIB);
    bed.fixture.audit_lossless([subscriber]);
}

macro_rules! every_way {
    ($($test:ident),*) => {$(
        mod $test {
            use super::Way;
            #[test] fn tls() { super::$test(Way::Tls) }
            #[test] fn tls_12_first() { super::$test(Way::Tls12First) }
            #[test] fn websocket() { super::$test(Way::WebSocket) }
            #[test] fn secure_websocket() { super::$test(Way::SecureWebSocket) }
        }
    )*};
}

every_way!(
    messages_of_every_size_arrive_by_themselves,
    a_slow_subscriber_holds_its_publisher_back_and_loses_nothing,
    a_stuck_subscriber_is_closed_and_its_loss_counted,
    a_topic_overtakes_a_backlog,
    a_backlogs_topic_pays_for_sending_it,
    shutdown_delivers_the_backlog,
    a_publisher_that_leaves_at_once_is_still_heard
);

#[test]
fn a_hand_over_flushes_and_closes_the_clients_on_tls() {
    let mut config = config(&[]);
    config.limits.shutdown_deadline = PATIENCE;
    let bed = Bed::start(Way::Tls, config.clone());
    let (mut publisher, mut subscriber) = (bed.client(), bed.subscriber("a"));
    publisher.publish_bulk("a", 8 * PER_MIB);
    publisher.flush();
    let got = thread::spawn(move || numbers(&subscriber.until_closed()));
    bed.fixture.restart(&config).wait_until(|stats| stats.connections == 0);
    assert_eq!(got.join().unwrap(), Vec::from_iter(0..8 * PER_MIB));
}
