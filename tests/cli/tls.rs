//! The commands over TLS.

use std::process::Command;

use crate::support::{Pki, Server};
use crate::{Run, assert_fails_in_one_line, tempo};

/// A command that runs among the files of `pki`.
fn client(server: &Server, pki: &Pki, line: &str) -> Command {
    let mut command = tempo(&Vec::from_iter(line.split(' ')));
    command.args(["-s", &format!("tls://{}", server.addr())]).current_dir(pki.file(""));
    command
}

fn exchange(server: &Server, pki: &Pki, options: &str) {
    let run = |line: &str| Run::start(&mut client(server, pki, &format!("{line} {options}")));
    let subscriber = run("sub a -n 1");
    subscriber.process.wait_for_log("Listening on ");
    run("pub a hello").output();
    assert_eq!(subscriber.text(), "[a] hello\n");
    assert!(run("topic list --json").json()["topics"].is_array());
    assert!(run("request $TEMPO.topic.list {}").text().contains("topics"));
}

#[test]
fn both_sides_show_certificates_and_the_clients_is_its_login() {
    let pki = Pki::new();
    let files =
        [("--tlscert", "server.pem"), ("--tlskey", "server.key"), ("--tlscacert", "ca.pem")];
    let args = files.into_iter().flat_map(|(flag, name)| [flag.into(), pki.file(name)]);
    let user = "[[user]]\nname = 'ops'\ncertificate = 'a.test'\nadmin = true";
    let server = Server::tempo().config(user).args(args).args(["--tlsverify"]).start();
    exchange(&server, &pki, "--tlsca ca.pem --tlscert client.pem --tlskey client.key");

    let stranger = Pki::new();
    for command in ["pub a x", "sub a"] {
        let fails = |pki, file, words| {
            let line = format!("{command} --tlsca {file}");
            assert_fails_in_one_line(&mut client(&server, pki, &line), words);
        };
        fails(&pki, "ca.pem", "CertificateRequired");
        fails(&pki, "absent.pem", "absent.pem");
        fails(&stranger, "ca.pem", "invalid peer certificate");
    }
}

#[test]
fn the_handshake_may_come_first() {
    let pki = Pki::new();
    let server = Server::tempo().config(&(pki.tls_table() + "handshake_first = true")).start();
    exchange(&server, &pki, "--tlsca ca.pem --tlsfirst");
}

#[test]
fn a_client_that_asks_for_tls_does_not_go_without() {
    let (pki, server) = (Pki::new(), Server::tempo().start());
    for line in ["pub a x --tlsca ca.pem", "sub a --tlsca ca.pem"] {
        assert_fails_in_one_line(&mut client(&server, &pki, line), "does not offer");
    }
}

#[test]
fn checking_a_configuration_reads_the_files_beside_it() {
    let pki = Pki::new();
    let file = pki.file("tempo.toml");
    std::fs::write(&file, "[tls]\ncert_file = 'server.pem'\nkey_file = 'server.key'").unwrap();
    let check = || tempo(&["serve", "-t", "-c", file.to_str().unwrap()]);
    Run::start(&mut check()).output();
    std::fs::remove_file(pki.file("server.key")).unwrap();
    assert_fails_in_one_line(&mut check(), "server.key");
}
