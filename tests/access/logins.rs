//! Each way in, and each refusal.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use data_encoding::{BASE64, BASE64URL_NOPAD};

use super::*;
use crate::support::Signal;

const TIMED_OUT: &str = "-ERR 'Authentication Timeout'";

fn signed(key: &KeyPair, by: &KeyPair, client: &Client) -> Value {
    let signature = by.sign(client.info["nonce"].as_str().unwrap().as_bytes()).unwrap();
    json!({ "nkey": key.public_key(), "sig": BASE64URL_NOPAD.encode(&signature) })
}

/// Gives a wrong password, and does not wait for the answer.
fn guess(user: &str, server: &Server) -> Client {
    let mut client = Client::greeted(server);
    client.send(&format!("CONNECT {}\nPING\n", json!({ "user": user, "pass": "wrong" })));
    client
}

#[test]
fn what_follows_a_good_login_is_applied_in_order() {
    let (server, key) = broker_with_every_login();
    let logins: [&dyn Fn(&Client) -> Value; _] = [
        &|_| json!({ "user": "plain", "pass": PASSWORD }),
        &|_| json!({ "user": "hashed", "pass": PASSWORD }),
        &|_| json!({ "auth_token": TOKEN }),
        &|_| json!({ "auth_token": HASHED_TOKEN }),
        &|client| signed(&key, &key, client),
        &|client| {
            let signature = key.sign(client.info["nonce"].as_str().unwrap().as_bytes()).unwrap();
            json!({ "nkey": key.public_key(), "sig": BASE64.encode(&signature) })
        },
    ];
    // Twice, since a hash is remembered once it has matched.
    for login in logins.iter().chain(&logins) {
        let mut client = Client::greeted(&server);
        assert_eq!(client.info["auth_required"], true);
        let heard = client.say(&format!("CONNECT {}\nSUB a 1\nPUB a 2\nhi\n", login(&client)));
        assert_eq!(heard, ["+OK", "+OK", "+OK", "MSG a 1 2", "hi"]);
    }
    assert!(!server.log().contains("s3cret"));
}

#[test]
fn wrong_credentials_are_all_refused_alike_and_nothing_is_routed() {
    let (server, key) = broker_with_every_login();
    let (stranger, mut watcher) = (KeyPair::new_user(), Client::of("hashed", &server));
    watcher.say("SUB > 1\n");
    let logins: [&dyn Fn(&Client) -> Value; _] = [
        &|_| json!({}),
        &|_| json!({ "user": "plain" }),
        &|_| json!({ "user": "plain", "pass": "s3cret" }),
        &|_| json!({ "user": "hashed", "pass": "s3cret" }),
        &|_| json!({ "user": "nobody", "pass": PASSWORD }),
        &|_| json!({ "user": "token", "pass": TOKEN }),
        &|_| json!({ "auth_token": PASSWORD }),
        &|_| json!({ "nkey": key.public_key() }),
        &|_| json!({ "nkey": key.public_key(), "sig": "é" }),
        &|client| signed(&key, &stranger, client),
        &|client| signed(&stranger, &stranger, client),
        &|client| signed(&stranger, &key, client),
        &|_| signed(&key, &key, &Client::greeted(&server)),
    ];
    for login in logins {
        let mut client = Client::greeted(&server);
        let login = login(&client);
        assert_eq!(client.say(&format!("CONNECT {login}\nPUB a 0\n\n")), [REFUSED], "{login}");
        assert_eq!(client.line(), None);
    }
    for first in ["", "PUB a 0\n\n", "SUB > 1\n", "PUB a 1000000\n", "PONG\n"] {
        assert_eq!(Client::greeted(&server).say(first), [REFUSED], "{first}");
    }
    assert_eq!(watcher.say(""), [""; 0]);
    assert_eq!(watcher.log_in(json!({ "auth_token": TOKEN })), [REFUSED]);
    server.wait_for_log("wrong or missing credentials");
    assert!(!server.log().contains("s3cret"));
}

#[test]
fn a_login_must_end_in_time_and_a_line_must_end_at_all() {
    let server =
        Server::tempo().config("login_timeout = '1s'").args(["--user", "u", "--pass", PASSWORD]);
    let server = server.start();
    let mut punctual = Client::of("u", &server);
    let [mut silent, mut slow, mut endless] = [(); 3].map(|()| Client::greeted(&server));
    slow.send("CONNECT {");
    endless.send(&format!("CONNECT {}", "x".repeat(5000)));
    assert_eq!(endless.line().unwrap(), "-ERR 'maximum control line exceeded'");
    assert_eq!([silent.line().unwrap(), slow.line().unwrap()], [TIMED_OUT; 2]);
    assert_eq!(silent.line(), None);
    assert_eq!(punctual.say("SUB a 1\nPUB a 0\n\n"), ["MSG a 1 0"]);
}

#[test]
fn a_hash_that_takes_days_holds_up_neither_messages_nor_other_logins() {
    let (key, hash) = (KeyPair::new_user(), bcrypt::hash("x", 4).unwrap().replace("$04$", "$31$"));
    let config = format!(
        "login_timeout = '3s'
        user = [
            {{ name = 'slow', password = '{hash}' }},
            {{ name = 'plain', password = '{PASSWORD}' }},
            {{ name = 'nkey', nkey = '{}' }},
        ]",
        key.public_key()
    );
    let server = Server::tempo().config(&config).args(["--workers", "1"]).start();
    // Whether a user is unknown, or has a cheaper password, a refusal takes the longest hash's time.
    let waiting = ["slow", "nobody", "plain"].map(|user| guess(user, &server));
    assert_eq!(Client::of("plain", &server).say("SUB a 1\nPUB a 0\n\n"), ["MSG a 1 0"]);
    let mut signer = Client::greeted(&server);
    assert_eq!(signer.log_in(signed(&key, &key, &signer)), [""; 0]);
    assert_eq!(waiting.map(|mut client| client.line().unwrap()), [TIMED_OUT; 3]);
}

#[test]
fn a_hash_that_takes_days_does_not_hold_up_a_shutdown() {
    let hash = bcrypt::hash("x", 4).unwrap().replace("$04$", "$31$");
    let config = "login_timeout = '1h'\nlimits.shutdown_deadline = '1h'";
    let mut server = Server::tempo()
        .config(config)
        .args(["--user", "u", "--pass", &hash, "--auth", TOKEN])
        .start();
    let waiting = [(); 3].map(|()| guess("u", &server));
    assert_eq!(Client::greeted(&server).log_in(json!({ "auth_token": TOKEN })), [""; 0]);
    server.signal(Signal::TERM);
    assert!(server.wait().success());
    assert_eq!(waiting.map(|mut client| client.line().unwrap()), [TIMED_OUT; 3]);
}

#[test]
fn logins_get_through_floods_on_every_core_and_a_crowd_of_guesses() {
    let (key, hash) = (KeyPair::new_user(), bcrypt::hash(PASSWORD, 8).unwrap());
    let config = format!(
        "user = [
            {{ name = 'hashed', password = '{hash}' }},
            {{ name = 'plain', password = '{PASSWORD}' }},
            {{ name = 'nkey', nkey = '{}' }},
        ]",
        key.public_key()
    );
    let server = Server::tempo().config(&config).start();
    let (is_done, began) = (&AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        for _ in 0..2 * thread::available_parallelism().unwrap().get() {
            let mut flooder = Client::of("plain", &server);
            scope.spawn(move || {
                let frames = "PUB a 0\r\n\r\nPUB b 0\r\n\r\n".repeat(10_000);
                while !is_done.load(Relaxed) && began.elapsed() < PATIENCE {
                    flooder.stream.get_mut().write_all(frames.as_bytes()).unwrap();
                }
            });
        }
        let mut guesses = Vec::from_iter((0..300).map(|_| guess("root", &server)));
        Client::of("hashed", &server);
        let mut signer = Client::greeted(&server);
        assert_eq!(signer.log_in(signed(&key, &key, &signer)), [""; 0]);
        assert_eq!(guesses[0].line().unwrap(), REFUSED);
        is_done.store(true, Relaxed);
    });
}
