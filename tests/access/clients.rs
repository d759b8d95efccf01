//! The official clients and the client commands, with each kind of login, right and wrong.

use std::process::Command;

use async_nats::{ConnectErrorKind, ConnectOptions};
use futures_util::StreamExt;
use tempfile::NamedTempFile;

use super::support::{Process, TEMPO, tool};
use super::*;

/// Logins as a kind and its words, and whether each is good.
fn logins(key: &KeyPair) -> Vec<(Vec<String>, bool)> {
    let (seed, other_seed) = (key.seed().unwrap(), KeyPair::new_user().seed().unwrap());
    let logins: [(&[&str], _); _] = [
        (&["password", "plain", PASSWORD], true),
        (&["password", "hashed", PASSWORD], true),
        (&["password", "hashed", "s3cret"], false),
        (&["token", TOKEN], true),
        (&["token", "s3cret"], false),
        (&["nkey", &seed], true),
        (&["nkey", &other_seed], false),
    ];
    logins.map(|(words, is_good)| (words.iter().map(|&word| word.into()).collect(), is_good)).into()
}

#[tokio::test]
async fn rust() {
    let (server, key) = broker_with_every_login();
    for (words, is_good) in logins(&key) {
        let options = match &words[..] {
            [_, user, password] => {
                ConnectOptions::with_user_and_password(user.into(), password.into())
            }
            [kind, token] if kind == "token" => ConnectOptions::with_token(token.into()),
            words => ConnectOptions::with_nkey(words[1].clone()),
        };
        let outcome = options.connection_timeout(PATIENCE).connect(server.url()).await;
        if !is_good {
            assert_eq!(outcome.unwrap_err().kind(), ConnectErrorKind::AuthorizationViolation);
            continue;
        }
        let client = outcome.unwrap();
        let mut messages = client.subscribe("a").await.unwrap();
        client.publish("a", "hello".into()).await.unwrap();
        assert_eq!(messages.next().await.unwrap().payload, "hello");
    }
}

/// The script prints the message that it sent itself, or the error that kept it out.
fn run_script(client: impl Fn() -> Command) {
    let (server, key) = broker_with_every_login();
    for (words, is_good) in logins(&key) {
        let mut script = client();
        script.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients"));
        let output = script.arg(server.url()).args(&words).output().unwrap();
        let expected = if is_good { "hello" } else { "Authorization Violation" };
        assert!(
            String::from_utf8_lossy(&output.stdout).contains(expected),
            "{words:?}: {output:?}"
        );
    }
}

#[test]
#[ignore = "needs Python and nats-py; run scripts/test"]
fn python() {
    run_script(|| {
        let mut command = Command::new(tool("python/bin/python"));
        command.arg("login.py");
        command
    });
}

#[test]
#[ignore = "needs Node and @nats-io/transport-node; run scripts/test"]
fn node() {
    run_script(|| {
        let mut command = Command::new("node");
        command.arg("login.cjs").env("NODE_PATH", tool("node/node_modules"));
        command
    });
}

/// Runs a client command, and returns its error if it fails.
fn tempo(line: &str, url: &str, login: &[&str]) -> Result<(), String> {
    let output = Command::new(TEMPO).args(line.split(' ')).args(["-s", url]).args(login).output();
    let output = output.unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(!error.contains("s3cret"), "{error}");
    if output.status.success() { Ok(()) } else { Err(error.to_lowercase()) }
}

#[test]
fn commands() {
    let (server, key) = broker_with_every_login();
    let (url, seed_file) = (server.url(), NamedTempFile::new().unwrap());
    for (words, is_good) in logins(&key) {
        std::fs::write(&seed_file, format!("# A key\r\n{}\r\n", words[1])).unwrap();
        let login = match &words[..] {
            [_, user, password] => vec!["--user", user, "--pass", password],
            [kind, token] if kind == "token" => vec!["--auth", token],
            _ => vec!["--nkey", seed_file.path().to_str().unwrap()],
        };
        for line in ["pub a hello", "topic list", "request $TEMPO.topic.list {}"] {
            match tempo(line, &url, &login) {
                Ok(()) => assert!(is_good, "{line} {login:?}"),
                Err(error) => {
                    assert!(!is_good && error.contains("authorization violation"), "{error}")
                }
            }
        }
    }

    let in_url = |login: &str| format!("nats://{login}@{}", server.addr());
    let mut subscribe = Command::new(TEMPO);
    let mut subscriber = Process::spawn(subscribe.args(["sub", "a", "-n1", "-s", &in_url(TOKEN)]));
    subscriber.wait_for_log("Listening on");
    while subscriber.is_running() {
        tempo("pub a hello", &in_url("plain:s3cret%2Fp%40ss"), &[]).unwrap();
    }
    assert!(subscriber.wait().success());

    for line in ["topic add t t --share 1", "topic remove t"] {
        assert!(tempo(line, &in_url(TOKEN), &[]).unwrap_err().contains("only an administrator"));
    }
    assert!(tempo("pub a hello", "nats://u:s3cret@127.0.0.1:port", &[]).is_err());
}
