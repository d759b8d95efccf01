//! Users that change while the broker runs.

use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::json;
use tempfile::NamedTempFile;

use crate::permissions::{denied, publish};
use crate::support::{PATIENCE, Server, Signal};
use crate::{Client, PASSWORD};

fn user(name: &str, rest: &str) -> String {
    format!("[[user]]\nname = '{name}'\n{rest}\n")
}

fn log_in(server: &Server, name: &str, password: &str) -> (Client, Vec<String>) {
    let mut client = Client::greeted(server);
    let answer = client.log_in(json!({"user": name, "pass": password}));
    (client, answer)
}

#[test]
fn a_reload_closes_only_the_clients_whose_logins_are_gone() {
    let secret = NamedTempFile::new().unwrap();
    fs::write(&secret, "old").unwrap();
    let plain = |name| user(name, "password = 'old'");
    let rotated = user("rotated", &format!("password = {{ file = {:?} }}", secret.path()));
    let before = [plain("kept"), plain("removed"), rotated.clone()].concat();
    let mut server = Server::tempo().config(&before).start();
    let [mut kept, others @ ..] =
        ["kept", "removed", "rotated"].map(|name| log_in(&server, name, "old").0);
    let welcome = kept.say("SUB news 1\n");

    fs::write(&secret, "new").unwrap();
    server.rewrite_config(&[plain("kept"), plain("added"), rotated].concat());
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
    log_in(&server, "added", "old").0.say("PUB news 0\n\n");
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

/// The user `free` may do anything, and `bound` has these `rights`.
fn pair(rights: &str) -> String {
    let login = format!("password = '{PASSWORD}'");
    user("free", &login) + &user("bound", &format!("{login}\n{rights}"))
}

fn change(server: &mut Server, config: &str) {
    let reloads = |server: &Server| server.log().matches("Reloaded ").count();
    let (before, began) = (reloads(server), Instant::now());
    server.rewrite_config(config);
    server.signal(Signal::HUP);
    while reloads(server) == before {
        assert!(began.elapsed() < PATIENCE, "{}", server.log());
        thread::sleep(Duration::from_millis(2));
    }
}

fn narrow(mut server: Server, narrowed: &str) -> (Server, Client, Client) {
    let [mut free, mut bound] = ["free", "bound"].map(|it| Client::of(it, &server));
    bound.say("SUB in.* 1\nSUB in.secret 2\nSUB gone q 3\nPUB out 0\n\n");
    free.say(&publish(&["in.secret"]));
    assert_eq!(bound.say("").len(), 2);

    change(&mut server, narrowed);
    free.say(&publish(&["in.secret", "gone", "in.a"]));
    let mut heard = bound.say(&publish(&["out"]));
    heard.sort();
    let refusals = [
        r#"Publish to "out""#,
        r#"Subscription to "gone" using queue "q" (sid "3")"#,
        r#"Subscription to "in.secret" (sid "2")"#,
    ];
    assert_eq!(heard, [&refusals.map(denied)[..], &["MSG in.a 1 0".to_owned()]].concat());
    (server, free, bound)
}

#[test]
fn rights_narrow_and_widen_on_an_open_connection() {
    let narrowed = "publish.deny = ['out']\nsubscribe = { allow = ['in.>'], deny = ['in.secret'] }";
    let (mut server, _, mut bound) =
        narrow(Server::tempo().config(&pair("")).start(), &pair(narrowed));
    change(&mut server, &pair(""));
    assert_eq!(bound.say(&publish(&["out", "gone", "in.secret"])), ["MSG in.secret 1 0"]);
}

#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn rights_narrow_as_in_nats_server() {
    let pair = |rights: &str| {
        format!(
            "authorization {{ users = [
                {{ user: free, password: '{PASSWORD}' }}
                {{ user: bound, password: '{PASSWORD}', permissions: {{ {rights} }} }}
            ] }}"
        )
    };
    let narrowed = "publish: { deny: out }, subscribe: { allow: 'in.>', deny: 'in.secret' }";
    narrow(Server::nats().config(&pair("publish: '>'")).start(), &pair(narrowed));
}

#[test]
fn subscriptions_that_take_many_turns_to_remove_hear_nothing_meanwhile() {
    const MANY: usize = 20_000;
    let mut server = Server::tempo().config(&pair("")).start();
    let [mut free, mut bound] = ["free", "bound"].map(|it| Client::of(it, &server));
    bound.say(&String::from_iter((0..MANY).map(|sid| format!("SUB a.{sid} {sid}\n"))));
    change(&mut server, &pair("subscribe.allow = ['a.7']"));
    free.say(&publish(&["a.9999", "a.7"]));
    let (messages, errors): (Vec<_>, Vec<_>) =
        bound.say("").into_iter().partition(|it| it.starts_with("MSG"));
    assert_eq!((&messages[..], errors.len()), (&["MSG a.7 7 0".to_owned()][..], MANY - 1));
}

#[test]
fn administration_and_responses_come_and_go() {
    let mut server = Server::tempo().config(&pair("publish.allow = []")).start();
    let [mut free, mut bound] = ["free", "bound"].map(|it| Client::of(it, &server));
    bound.say("SUB ask 1\n");
    change(&mut server, &pair("admin = true\nallow_responses = true"));
    free.say("PUB ask first 0\n\nPUB ask second 0\n\n");
    let heard = bound.say("SUB $TEMPO.events.> 2\nPUB first 0\n\n");
    assert_eq!(heard, ["MSG ask 1 first 0", "MSG ask 1 second 0"]);

    change(&mut server, &pair("publish.allow = []"));
    let refusals = [r#"Subscription to "$TEMPO.events.>" (sid "2")"#, r#"Publish to "second""#];
    assert_eq!(bound.say(&publish(&["second"])), refusals.map(denied));
}
