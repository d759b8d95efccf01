//! `tempo pub`, `sub` and `request`.

use std::io::{self, BufRead, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread;
use std::time::Instant;

use tempfile::NamedTempFile;

use crate::support::{PATIENCE, Process, Server, TEMPO};
use crate::{Run, assert_fails_in_one_line, assert_wrong_argument, subscriber, tempo};

fn client(server: &Server, args: &[&str]) -> Command {
    let mut command = tempo(args);
    command.env("NATS_URL", server.url());
    command
}

/// Repeats `publish`, since there is no telling when the broker has seen the subscription.
fn publish_until_exit(sub: &mut Process, publish: &mut Command) {
    let deadline = Instant::now() + PATIENCE;
    while sub.is_running() {
        assert!(Instant::now() < deadline, "the subscriber did not exit");
        Run::start(publish).output();
    }
}

#[test]
fn sub_prints_what_pub_sends() {
    let server = Server::tempo().start();
    let mut sub = Run::start(&mut client(&server, &["sub", "orders.>", "-n", "2"]));
    let mut publish = client(&server, &["pub", "orders.eu", "grüß \x1b[2J", "--reply", "r.1"]);
    publish.args(["-H", "B: 1:2", "-H", "A:x", "-H", "A:y"]);
    publish_until_exit(&mut sub.process, &mut publish);

    let message = "[orders.eu] grüß \\u{1b}[2J\n  reply to r.1\n  A: x\n  A: y\n  B: 1:2\n";
    assert_eq!(sub.text(), message.repeat(2));
}

#[test]
fn every_byte_passes_from_standard_input_to_raw_output() {
    let server = Server::tempo().start();
    let body: Vec<u8> = (0..=255).collect();
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(&body).unwrap();

    let mut sub = Run::start(&mut client(&server, &["sub", "bytes", "--raw", "-n", "1"]));
    let mut publish = Command::new("sh");
    publish.args(["-c", r#"exec "$0" pub bytes -s "$1" < "$2""#, TEMPO, &server.url()]);
    publish_until_exit(&mut sub.process, publish.arg(file.path()));
    assert_eq!(sub.output(), [&body[..], b"\n"].concat());
}

#[test]
fn sub_with_a_queue_group_shares_the_messages() {
    let server = Server::tempo().start();
    let member = || Run::start(&mut client(&server, &["sub", "jobs", "-q", "g", "-r", "-n", "20"]));
    let mut members = [member(), member()];
    let deadline = Instant::now() + PATIENCE;
    for job in 0.. {
        if !members.iter_mut().any(|member| member.process.is_running()) {
            break;
        }
        assert!(Instant::now() < deadline, "the members did not get 20 jobs each");
        Run::start(&mut client(&server, &["pub", "jobs", &job.to_string()])).output();
    }
    let [first, second] = members.map(Run::text);
    assert_eq!([first.lines().count(), second.lines().count()], [20, 20]);
    assert!(first.lines().all(|job| second.lines().all(|other| job != other)));
}

#[test]
fn sub_ends_quietly_when_its_pipe_is_closed() {
    let server = Server::tempo().start();
    let (_, closed) = io::pipe().unwrap();
    let mut sub = Process::spawn(client(&server, &["sub", "a"]).stdout(closed));
    publish_until_exit(&mut sub, &mut client(&server, &["pub", "a", "x"]));
    assert!(sub.wait().success());
    assert_eq!(sub.log(), "Listening on a\n");
}

#[test]
fn sub_outlives_a_restart_of_the_broker() {
    let mut server = Server::tempo().start();
    let mut sub = Run::start(&mut client(&server, &["sub", "a", "-n", "1"]));
    sub.process.wait_for_log("Listening on");
    server.restart();
    sub.process.wait_for_log("Reconnected");
    publish_until_exit(&mut sub.process, &mut client(&server, &["pub", "a", "again"]));
    assert_eq!(sub.text(), "[a] again\n");
}

#[test]
fn request_prints_each_reply() {
    let server = Server::tempo().start();
    let mut service = subscriber(&server, "quote");
    let args = ["request", "quote", "ACME", "-H", "A:b", "-n", "2", "--timeout", "30s"];
    let request = Run::start(&mut client(&server, &args));

    for price in ["41", "42"] {
        let mut lines = (&mut service).lines().map(Result::unwrap);
        let head = lines.find(|line| line.starts_with("HMSG quote 1 ")).unwrap();
        assert_eq!(lines.take(4).collect::<Vec<_>>(), ["NATS/1.0", "A: b", "", "ACME"]);
        let inbox = head.split(' ').nth(3).unwrap();
        write!(service.get_mut(), "PUB {inbox} 2\r\n{price}\r\n").unwrap();
    }
    assert_eq!(request.text(), "41\n42\n");
}

#[test]
fn silence_is_reported() {
    let server = Server::tempo().start();
    let _silent = subscriber(&server, "silent");
    for (args, words) in [
        (&["request", "nobody", "x", "--timeout", "30s"][..], "no responders"),
        (&["request", "silent", "x", "--timeout", "50ms"], "no reply on silent within 50ms"),
        (&["sub", "quiet", "--timeout", "50ms"], "no message on quiet for 50ms"),
    ] {
        assert_fails_in_one_line(&mut client(&server, args), words);
    }
}

#[test]
fn a_missing_broker_is_reported() {
    // Bound, so that nothing else can take the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let addr = socket.local_addr().unwrap();
    for command in ["pub", "sub", "request"] {
        assert_fails_in_one_line(
            &mut tempo(&[command, "a", "-s", &format!("nats://me:secret@{addr}")]),
            &format!("cannot connect to a broker at {addr}: "),
        );
    }
}

#[test]
fn what_the_broker_would_refuse_is_reported() {
    let server = Server::tempo().config("limits.max_payload = 20").start();
    Run::start(&mut client(&server, &["pub", "a", &"x".repeat(20)])).output();
    for command in ["pub", "request"] {
        let words = "21 bytes, and the broker's max_payload is 20";
        assert_fails_in_one_line(&mut client(&server, &[command, "a", &"x".repeat(21)]), words);
        assert_fails_in_one_line(&mut client(&server, &[command, "a", "xyz", "-H", "A:b"]), words);
    }
    let long_subject = "a".repeat(5000);
    for command in ["pub", "sub", "request"] {
        let words = "maximum control line exceeded";
        assert_fails_in_one_line(&mut client(&server, &[command, &long_subject]), words);
    }
}

#[test]
fn wrong_arguments_are_explained() {
    let server = Server::tempo().start();
    for (args, words) in [
        (&["pub", "a.*", "x"][..], "for subscribing"),
        (&["pub", "a 1\r\nx\r\nPUB b", "x"], "white space"),
        (&["pub", "a", "x", "--reply", "b..c"], "empty token"),
        (&["pub", "a", "x", "-H", "A"], "NAME:VALUE"),
        (&["pub", "a", "x", "-H", "A:b\r\nC:d"], "header value"),
        (&["sub", "a.>.b"], "not its last token"),
        (&["request", "a", "x", "--timeout", "5"], "such as 500ms"),
        (&["pub", "a", "x", "-s", &format!("ws://{}", server.addr())], "only nats://"),
    ] {
        assert_wrong_argument(&mut client(&server, args), words);
    }
}

#[test]
fn pub_fails_unless_the_broker_confirms() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = listener.local_addr().unwrap().to_string();
    let reads_but_never_answers = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.write_all(b"INFO {\"max_payload\":100}\r\n").unwrap();
        let mut received = String::new();
        stream.read_to_string(&mut received).unwrap();
        received
    });

    let mut publish = tempo(&["pub", "a", "x", "-s", &addr, "--timeout", "2s"]);
    assert_fails_in_one_line(&mut publish, "did not confirm the message: timed out");
    assert!(reads_but_never_answers.join().unwrap().ends_with("PUB a 1\r\nx\r\nPING\r\n"));
}
