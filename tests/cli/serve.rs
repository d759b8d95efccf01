//! `tempo serve`.

use std::io::BufRead;
use std::net::{Ipv4Addr, TcpListener};

use crate::support::{Process, Server, Signal, TEMPO};
use crate::{NO_STATE, Run, assert_fails_in_one_line, assert_wrong_argument, subscriber, tempo};

/// With 1,000 bytes in each, far more messages than the kernel's socket buffers hold.
const BACKLOG: usize = 30_000;

const PATIENT_LIMITS: &str = "[limits]\nshutdown_deadline = '10m'\nwrite_deadline = '10m'";

fn publish_backlog(server: &Server) {
    let (body, count) = ("x".repeat(1000), BACKLOG.to_string());
    Run::start(&mut tempo(&["pub", "backlog", &body, "-n", &count, "-s", &server.url()])).output();
}

#[test]
fn a_signal_delivers_what_was_accepted_to_a_subscriber_that_is_behind() {
    for (signal, name) in [(Signal::TERM, "SIGTERM"), (Signal::INT, "SIGINT")] {
        let mut server = Server::tempo().config(PATIENT_LIMITS).start();
        let behind = subscriber(&server, "backlog");
        publish_backlog(&server);

        server.signal(signal);
        server.wait_for_log(&format!("Received {name}"));
        let bodies = behind.lines().map(Result::unwrap).filter(|line| line.len() == 1000);
        assert_eq!(bodies.count(), BACKLOG);
        assert!(server.wait().success());
    }
}

#[test]
fn a_subscriber_that_never_reads_delays_the_exit_only_until_the_deadline() {
    let limits = "[limits]\nshutdown_deadline = '100ms'\nwrite_deadline = '10m'";
    let mut server = Server::tempo().config(limits).start();
    let _stuck = subscriber(&server, "backlog");
    publish_backlog(&server);

    server.signal(Signal::TERM);
    assert!(server.wait().success());
}

#[test]
fn a_second_signal_exits_at_once() {
    let mut server = Server::tempo().config(PATIENT_LIMITS).start();
    let _stuck = subscriber(&server, "backlog");
    publish_backlog(&server);

    server.signal(Signal::INT);
    server.wait_for_log("Received SIGINT");
    server.signal(Signal::INT);
    assert_eq!(server.wait().code(), Some(1));
}

#[test]
fn a_signal_right_after_the_ready_line_is_handled() {
    let mut server = Server::tempo().start();
    server.signal(Signal::TERM);
    assert!(server.wait().success());
}

#[test]
fn options_override_the_file() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let file = format!("host = '::1'\nport = {}", taken.local_addr().unwrap().port());
    let server = Server::tempo().config(&file).args(["--net", "localhost", "-D"]).start();
    assert_eq!(server.addr().ip(), Ipv4Addr::LOCALHOST);
    assert_ne!(server.addr(), taken.local_addr().unwrap());
    assert!(server.log().contains("DEBUG"));
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = taken.local_addr().unwrap();
    let mut command = tempo(&["serve", "-p", &addr.port().to_string()]);
    assert_fails_in_one_line(&mut command, &addr.to_string());
    assert_fails_in_one_line(&mut command, "in use");
}

#[test]
fn a_file_that_is_missing_or_wrong_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = tempo(&["serve", "-p", "-1", "-c", "my.toml"]);
    command.current_dir(&directory);
    assert_fails_in_one_line(&mut command, "cannot read my.toml: No such file");

    std::fs::write(directory.path().join("my.toml"), "[limits]\nmemroy = 1").unwrap();
    assert_fails_in_one_line(&mut command, "my.toml: line 2: unknown field `memroy`, expected");
}

#[test]
fn options_obey_the_rules_of_the_file() {
    assert_fails_in_one_line(&mut tempo(&["serve", "-t", "-a", "0.0.0.0"]), "loopback");
    assert_fails_in_one_line(&mut tempo(&["serve", "-t", "--workers", "5000"]), "1 to 1024");
    assert_wrong_argument(&mut tempo(&["serve", "-t", "-p", "-2"]), "-1 for any free one");
}

#[test]
fn checking_the_example_file_prints_its_shares() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/tempo.toml");
    let report = Run::start(&mut tempo(&["serve", "-t", "--config", example])).text();
    assert!(report.contains(" 20%  orders: orders.>\n"), "{report}");
    assert!(report.ends_with(" 47.5%  unreserved\n"), "{report}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_limit_on_open_files_is_raised() {
    let script = r#"ulimit -Sn 64 && exec "$0" serve -p -1"#;
    let mut shell = std::process::Command::new("sh");
    let server = Process::spawn(shell.args(["-c", script, TEMPO]).env("XDG_STATE_HOME", NO_STATE));
    server.wait_for_log("Server is ready");

    let limits = std::fs::read_to_string(format!("/proc/{}/limits", server.id())).unwrap();
    let mut values = limits.split_once("Max open files").unwrap().1.split_whitespace();
    assert_eq!(values.next(), values.next(), "{limits}");
}
