//! Whom TLS lets in, and what it says to the rest.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use tempo_admission::synthetic;
use tempo_broker::{Broker, Calibration, CalibrationSource, Config, TlsConfig, TopicConfig};

use crate::carrier::{encrypt, read_line};
use crate::fixture::{Fixture, PATIENCE, config};
use crate::pki::Pki;

const TLS_REQUIRED: &str = "-ERR 'Secure Connection - TLS Required'\r\n";

fn start(tls: TlsConfig) -> Fixture {
    Fixture::start(Config { tls: Some(TlsConfig { timeout: PATIENCE, ..tls }), ..config(&[]) })
}

fn greeted(fixture: &Fixture) -> TcpStream {
    let mut tcp = fixture.dial();
    assert!(read_line(&mut tcp).unwrap().starts_with("INFO "));
    tcp
}

/// A client that has had its first PONG, and the `INFO` behind that.
fn connect(
    fixture: &Fixture,
    config: ClientConfig,
) -> io::Result<StreamOwned<ClientConnection, TcpStream>> {
    let mut stream = encrypt(greeted(fixture), config);
    stream.write_all(b"CONNECT {\"verbose\":false}\r\nPING\r\n")?;
    assert_eq!(read_line(&mut stream)?, "PONG\r\n");
    read_line(&mut stream)?;
    Ok(stream)
}

#[test]
fn a_plain_client_is_told_why_and_nothing_of_it_is_applied() {
    let fixture = start(Pki::new().server());
    let mut tcp = greeted(&fixture);
    tcp.write_all(b"CONNECT {}\r\nPUB a 1\r\nx\r\nPING\r\n").unwrap();
    assert_eq!(io::read_to_string(tcp).unwrap(), TLS_REQUIRED);
    // It finds that nothing was published.
    fixture.audit([]);
}

#[test]
fn a_handshake_has_a_time_limit() {
    let pki = Pki::new();
    let tls =
        TlsConfig { handshake_first: true, timeout: Duration::from_millis(300), ..pki.server() };
    let fixture = Fixture::start(Config { tls: Some(tls), ..config(&[]) });
    let (silent, mut hesitant) = (fixture.dial(), fixture.dial());
    hesitant.write_all(&[22, 3, 1, 2, 0, 1]).unwrap();
    assert_eq!(io::read_to_string(silent).unwrap(), TLS_REQUIRED);
    hesitant.read_to_end(&mut Vec::new()).unwrap();
    fixture.audit([]);
}

#[test]
fn an_unfinished_handshake_counts_against_the_memory() {
    let fixture = start(Pki::new().server());
    let mut tcp = greeted(&fixture);
    // Two records of 16 KiB, which begin a ClientHello of 60 KiB.
    let record = [&[22, 3, 1, 64, 0, 1, 0, 240, 0][..], &[0; (16 << 10) - 4]].concat();
    tcp.write_all(&record.repeat(2)).unwrap();
    fixture.wait_until(|stats| stats.buffered_bytes >= 32 << 10);
    drop(tcp);
    fixture.audit([]);
}

#[test]
fn verify_lets_in_only_certificates_of_the_authority() {
    let (pki, stranger) = (Pki::new(), Pki::new());
    let fixture =
        start(TlsConfig { verify: true, ca_file: Some(pki.file("ca.pem")), ..pki.server() });
    assert!(read_line(&mut fixture.dial()).unwrap().contains(r#""tls_verify":true"#));
    for version in [&TLS12, &TLS13] {
        connect(&fixture, pki.client(version, Some(&pki))).unwrap();
        for issuer in [None, Some(&stranger)] {
            let error = connect(&fixture, pki.client(version, issuer)).unwrap_err();
            assert!(error.to_string().contains("fatal alert"), "{error}");
        }
    }
    fixture.audit([]);
}

#[test]
fn a_reload_reads_the_files_again_and_keeps_the_sessions() {
    let (files, old, new) = (Pki::new(), Pki::new(), Pki::new());
    let install = |from: &Pki, names: &[&str]| {
        names.iter().for_each(|name| _ = fs::copy(from.file(name), files.file(name)).unwrap());
    };
    install(&old, &["server.pem", "server.key", "ca.pem"]);
    let ca_file = Some(files.file("ca.pem"));
    let tls = TlsConfig { verify: true, ca_file, timeout: PATIENCE, ..files.server() };
    let config = Config { tls: Some(tls), ..config(&[]) };
    let fixture = Fixture::start(config.clone());
    let veteran = old.client(&TLS13, Some(&old));
    let mut session = connect(&fixture, veteran.clone()).unwrap();

    // A certificate without its key.
    install(&new, &["server.pem", "ca.pem"]);
    assert!(fixture.try_reload(&config).unwrap_err().to_string().contains("server."));
    connect(&fixture, old.client(&TLS13, Some(&old))).unwrap();

    install(&new, &["server.key"]);
    fixture.reload(&config);
    connect(&fixture, new.client(&TLS13, Some(&new))).unwrap();
    connect(&fixture, new.client(&TLS13, Some(&old))).unwrap_err();
    // It has a ticket, with which it would need no certificate.
    connect(&fixture, veteran).unwrap_err();
    session.write_all(b"PING\r\n").unwrap();
    assert_eq!(read_line(&mut session).unwrap(), "PONG\r\n");
}

#[test]
fn a_certificate_logs_in_the_user_that_it_names() {
    let pki = Pki::new();
    let tls = TlsConfig {
        verify: true,
        ca_file: Some(pki.file("ca.pem")),
        timeout: PATIENCE,
        ..pki.server()
    };
    let denied = "-ERR 'Permissions Violation for Publish to \"a\"'\r\n";
    let refused = "-ERR 'Authorization Violation'\r\n";
    let password = r#","user":"other","pass":"secret""#;
    for (name, credentials, answer) in [
        ("B.test", "", denied),
        ("spiffe://test/client", "", denied),
        ("a.test", password, denied),
        ("spiffe://test/CLIENT", "", refused),
        ("c.test", "", refused),
        ("c.test", password, "PONG\r\n"),
    ] {
        let users = format!(
            "[[user]]\nname = 'holder'\ncertificate = '{name}'\npublish.deny = ['a']\n\
             [[user]]\nname = 'other'\npassword = 'secret'"
        );
        let users = Config::from_toml(&users).unwrap().users;
        let without_tls = Config { users, login_timeout: PATIENCE, ..config(&[]) };
        assert!(
            without_tls.check_access().unwrap_err().to_string().contains("needs TLS with verify")
        );

        let fixture = Fixture::start(Config { tls: Some(tls.clone()), ..without_tls });
        let client = pki.client(&TLS13, Some(&pki));
        // The second resumes the session of the first.
        for _ in 0..2 {
            let mut stream = encrypt(greeted(&fixture), client.clone());
            let input =
                format!("CONNECT {{\"verbose\":false{credentials}}}\r\nPUB a 0\r\n\r\nPING\r\n");
            stream.write_all(input.as_bytes()).unwrap();
            assert_eq!(read_line(&mut stream).unwrap(), answer, "{name}");
        }
    }
}

#[test]
fn what_is_not_a_record_of_the_session_ends_it() {
    let pki = Pki::new();
    let fixture = start(pki.server());
    let forged = [&[23, 3, 3, 0, 40][..], &[0; 40]].concat();
    for bytes in [&b"PUB a 1\r\nx\r\n"[..], &forged, &[23, 3, 3, 255, 255]] {
        let mut stream = connect(&fixture, pki.client(&TLS13, None)).unwrap();
        stream.sock.write_all(bytes).unwrap();
        let error = read_line(&mut stream).unwrap_err();
        assert!(error.to_string().contains("fatal alert"), "{error}");
    }
    fixture.audit([]);
}

#[test]
fn a_session_survives_new_keys_and_torn_records_and_ends_in_good_order() {
    let pki = Pki::new();
    let fixture = start(pki.server());
    let mut stream = connect(&fixture, pki.client(&TLS13, None)).unwrap();
    stream.conn.refresh_traffic_keys().unwrap();
    stream.conn.writer().write_all(b"PING\r\n").unwrap();
    stream.conn.send_close_notify();
    let mut records = Vec::new();
    stream.conn.write_tls(&mut records).unwrap();
    for byte in records {
        stream.sock.write_all(&[byte]).unwrap();
        std::thread::sleep(Duration::from_millis(1));
    }
    // This would fail without the broker's own close_notify.
    assert_eq!(io::read_to_string(stream).unwrap(), "PONG\r\n");
    fixture.audit_lossless([]);
}

#[test]
fn a_bad_file_is_named() {
    let pki = Pki::new();
    fs::write(pki.file("torn.pem"), &fs::read(pki.file("server.pem")).unwrap()[..200]).unwrap();
    for (cert, key, blamed, cause) in [
        ("absent.pem", "server.key", "absent.pem", "No such file"),
        ("torn.pem", "server.key", "torn.pem", "damaged"),
        ("client.key", "server.key", "client.key", "no certificate"),
        ("server.pem", "ca.pem", "ca.pem", "no unencrypted private key"),
        ("server.pem", "client.key", "client.key", "not the key of"),
    ] {
        let tls = Some(TlsConfig::new(pki.file(cert), pki.file(key)));
        let error = Broker::start(Config { tls, ..config(&[]) }).err().unwrap().to_string();
        assert!(error.contains(&format!("{blamed} for TLS")) && error.contains(cause), "{error}");
    }
}

#[test]
fn files_may_have_a_bom_and_crlf_and_hold_both_halves() {
    let pki = Pki::new();
    let text = ["server.pem", "server.key"].map(|name| fs::read_to_string(pki.file(name)).unwrap());
    fs::write(pki.file("both"), format!("\u{feff}{}", text.concat().replace('\n', "\r\n")))
        .unwrap();
    let fixture = start(TlsConfig::new(pki.file("both"), pki.file("both")));
    connect(&fixture, pki.client(&TLS13, None)).unwrap();
}

#[test]
fn a_rate_is_priced_with_encryption_once_that_has_been_measured() {
    let (pki, plain) = (Pki::new(), config(&[]));
    let secure = Config { tls: Some(pki.server()), ..plain.clone() };
    let verdict = |config: &Config, layered| {
        let workers = config.worker_count();
        let samples = synthetic::samples(workers.get(), 20);
        let samples = [samples, synthetic::layered_samples(workers.get(), layered)].concat();
        let calibration = Calibration { machine: tempo_broker::this_machine(workers), samples };
        let calibration = CalibrationSource::Given(calibration.into());
        let broker = Broker::start(Config { calibration, ..config.clone() }).unwrap();
        broker.add_topic(TopicConfig::with_rate("a", ["a"], 100_000.0, 1024))
    };
    assert!(verdict(&secure, 8).share.unwrap() > verdict(&plain, 8).share.unwrap());
    let refusal = verdict(&secure, 0);
    assert!(!refusal.admitted && refusal.reason.contains("of TLS; run `tempo calibrate`"));
}

#[test]
fn settings_that_would_not_hold_are_mistakes() {
    let tls = "[tls]\ncert_file = 'a'\nkey_file = 'b'\n";
    let websocket = "[websocket]\nport = 8080\n";
    for (text, expected) in [
        (format!("{tls}verify = true"), "line 4: verify needs a ca_file"),
        (format!("{tls}ca_file = 'c'"), "line 4: ca_file has no effect"),
        (format!("{tls}timeout = '0s'"), "line 4: timeout is 0s"),
        (
            format!("{tls}verify = true\nca_file = 'c'\n{websocket}tls = false"),
            "line 8: tls = false",
        ),
        ("[[user]]\nname = 'a'\ncertificate = 'CN=a'".into(), "must be a DNS name or a URI"),
        (format!("{websocket}tls = true"), "line 3: tls = true needs"),
        (format!("{websocket}allowed_origins = ['a.test']"), "line 3: \"a.test\" is not an origin"),
        (format!("{websocket}allowed_origins = ['http://a.test/page']"), "is not an origin"),
    ] {
        let error = Config::from_toml(&text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
