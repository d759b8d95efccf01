//! Users that change while the broker runs.

use std::fs;

use serde_json::json;
use tempfile::NamedTempFile;

use crate::Client;
use crate::support::{Server, Signal};

fn user(name: &str, rest: &str) -> String {
    format!("[[user]]\nname = '{name}'\n{rest}\n")
}

fn log_in(server: &Server, name: &str, password: &str) -> (Client, Vec<String>) {
    let mut client = Client::greeted(server);
    let answer = client.log_in(json!({"user": name, "pass": password}));
    (client, answer)
}

#[test]
fn a_reload_closes_only_the_clients_whose_users_have_changed() {
    let secret = NamedTempFile::new().unwrap();
    fs::write(&secret, "old").unwrap();
    let plain = |name| user(name, "password = 'old'");
    let rotated = user("rotated", &format!("password = {{ file = {:?} }}", secret.path()));
    let before = [plain("kept"), plain("removed"), plain("narrowed"), rotated.clone()].concat();
    let mut server = Server::tempo().config(&before).start();
    let [mut kept, others @ ..] =
        ["kept", "removed", "narrowed", "rotated"].map(|name| log_in(&server, name, "old").0);
    let welcome = kept.say("SUB news 1\n");

    fs::write(&secret, "new").unwrap();
    let narrowed = plain("narrowed") + "subscribe.deny = ['news']\n";
    server.rewrite_config(&[plain("kept"), plain("added"), narrowed, rotated].concat());
    server.signal(Signal::HUP);
    server.wait_for_log("Reloaded");

    for mut client in others {
        assert_eq!(client.line(), None);
    }
    for (name, password, is_let_in) in [
        ("added", "old", true),
        ("rotated", "new", true),
        ("rotated", "old", false),
        ("removed", "old", false),
    ] {
        assert_eq!(log_in(&server, name, password).1 == welcome, is_let_in, "{name} {password}");
    }
    let (mut narrowed, _) = log_in(&server, "narrowed", "old");
    assert_eq!(narrowed.say("SUB * 1\nPUB news 0\n\n"), welcome);
    assert_eq!(kept.line().unwrap(), "MSG news 1 0");
}

#[test]
fn a_reload_that_would_open_the_broker_or_lacks_a_secret_changes_nothing() {
    let mut server = Server::tempo().config(&user("a", "password = 'old'")).start();
    let (mut client, welcome) = log_in(&server, "a", "old");
    let unset = user("a", "password = { env = 'TEMPO_TEST_UNSET' }");
    for (text, why) in [("", "need a restart"), (&unset[..], "is not set")] {
        server.rewrite_config(text);
        server.signal(Signal::HUP);
        server.wait_for_log(why);
        assert_eq!(client.say("SUB news 1\n"), welcome);
        assert_eq!(log_in(&server, "a", "old").1, welcome);
    }
}
