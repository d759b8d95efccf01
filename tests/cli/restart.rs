//! `tempo restart`: the same process and the same connections, with the program now on disk.

use std::fs;
use std::io::{BufRead, Write};
use std::os::unix::fs::symlink;
use std::process::Command;

use tempfile::TempDir;
use tempo_load::{Stream, Workload};

use crate::support::{PATIENCE, Pki, Process, Server, Signal, TEMPO};
use crate::{subscriber, tempo};

/// The error, if it fails.
fn restart(url: &str, options: &[&str]) -> Result<String, String> {
    let output = tempo(&["restart", "-s", url]).args(options).output().unwrap();
    let [said, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    if output.status.success() { Ok(said) } else { Err(error) }
}

#[test]
fn a_hundred_restarts_lose_nothing_and_close_nobody() {
    let mut server = Server::tempo().config("[websocket]\nport = -1").args(["-m", "-1"]).start();
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", server.id())).unwrap().count();
    let (at_first, restarts) = (descriptors(), || server.log().matches("Restarted in").count());
    std::thread::scope(|scope| {
        for (subject, url) in [("plain", server.url()), ("framed", server.websocket_url())] {
            scope.spawn(move || {
                let stream = Stream { size: 16..=4000, ..Stream::paced(subject, 16, 5000.0) };
                let workload = Workload { patience: PATIENCE, ..Workload::new([stream]) };
                while restarts() < 100 {
                    let outcome =
                        tempo_load::run(&workload, &url.parse().unwrap(), |_| {}).unwrap();
                    let stream = &outcome.streams[0];
                    assert_eq!((outcome.disconnections, stream.lost, stream.disordered), (0, 0, 0));
                    assert!(stream.delivered > 0);
                }
            });
        }
        for _ in 0..100 {
            assert!(restart(&server.url(), &[]).unwrap().starts_with("Restarted as Tempo"));
        }
    });
    assert!(descriptors() < at_first + 10);
    server.signal(Signal::TERM);
    assert!(server.wait().success());
}

#[test]
fn a_broken_program_or_file_leaves_the_old_one_serving() {
    let folder = TempDir::new().unwrap();
    let [program, config] = ["tempo", "tempo.toml"].map(|name| folder.path().join(name));
    let install = |target: &str| {
        _ = fs::remove_file(&program);
        symlink(target, &program).unwrap();
    };
    install(TEMPO);
    fs::write(&config, "").unwrap();
    let mut serve = Command::new(&program);
    serve.args(["serve", "-p", "-1", "--state-dir"]).arg(folder.path()).arg("-c").arg(&config);
    let server = Process::spawn(&mut serve);
    let url = server.wait_for_log("Listening for client connections on ");
    server.wait_for_log("Server is ready");

    for (target, why) in [("/bin/true", "did not agree"), ("/nowhere", "cannot run")] {
        install(target);
        assert!(restart(&url, &[]).unwrap_err().contains(why));
    }
    install(TEMPO);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let in_use = format!("http_port = {}", taken.local_addr().unwrap().port());
    for (text, why) in [("nonsense = 1", "nonsense"), (&in_use, "cannot listen")] {
        fs::write(&config, text).unwrap();
        assert!(restart(&url, &[]).unwrap_err().contains(why));
    }
    fs::write(&config, "workers = 3").unwrap();
    restart(&url, &[]).unwrap();
    server.wait_for_log("workers=3");
}

#[test]
fn a_frame_that_is_cut_by_a_restart_arrives_whole() {
    let server = Server::tempo().start();
    let mut client = subscriber(&server, "news");
    client.get_mut().write_all(b"PUB news 5\r\nhe").unwrap();
    restart(&server.url(), &[]).unwrap();
    client.get_mut().write_all(b"llo\r\n").unwrap();
    assert_eq!(client.lines().nth(1).unwrap().unwrap(), "hello");
}

#[test]
fn clients_on_tls_are_counted_and_closed_only_if_that_is_asked() {
    let pki = Pki::new();
    let server = Server::tempo().config(&pki.tls_table()).start();
    let (url, ca) = (format!("tls://localhost:{}", server.addr().port()), pki.file("ca.pem"));
    let trust = ["--tlsca", ca.to_str().unwrap()];
    restart(&url, &trust).unwrap();

    let listener = Process::spawn(tempo(&["sub", "news", "-s", &url]).args(trust));
    listener.wait_for_log("news");
    assert!(restart(&url, &trust).unwrap_err().contains("cannot be kept, and there are"));
    restart(&url, &[&trust[..], &["--drop-tls"]].concat()).unwrap();
    listener.wait_for_log("Reconnected");
}

#[test]
fn only_an_administrator_may_restart() {
    let server = Server::tempo().config("user = [{ name = 'ann', password = 'x' }]").start();
    let error = restart(&server.url(), &["--user", "ann", "--pass", "x"]).unwrap_err();
    assert!(error.contains("only an administrator"), "{error}");
}
