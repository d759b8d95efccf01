//! SIGHUP.

use std::io::{BufRead, Write};

use serde_json::{Value, json};

use crate::support::{Pki, Server, Signal};
use crate::{Run, subscriber, tempo};

fn topic(name: &str, share: u32) -> String {
    format!("[[topic]]\nname = '{name}'\nsubjects = ['{name}.>']\nshare = {share}\n")
}

fn shares(server: &Server) -> Value {
    let list = Run::start(&mut tempo(&["topic", "list", "--json", "-s", &server.url()])).text();
    let list: Value = serde_json::from_str(&list).unwrap();
    list["topics"].as_array().unwrap().iter().map(|it| json!([it["name"], it["share"]])).collect()
}

/// With `a` and `b` in its file, and `added` from a request.
fn start() -> Server {
    let server = Server::tempo().config(&(topic("a", 10) + &topic("b", 10))).start();
    let add = ["topic", "add", "added", "added.*", "--share", "30", "-s", &server.url()];
    Run::start(&mut tempo(&add)).output();
    server
}

#[test]
fn the_files_topics_change_while_clients_and_added_topics_stay() {
    let mut server = start();
    let mut client = subscriber(&server, "a.x");
    server.rewrite_config(&(topic("b", 25) + &topic("c", 5)));
    server.signal(Signal::HUP);
    server.wait_for_log("Reloaded");

    assert_eq!(shares(&server), json!([["added", 30.0], ["b", 25.0], ["c", 5.0]]));
    client.get_mut().write_all(b"PUB a.x 0\r\n\r\n").unwrap();
    assert_eq!(client.lines().next().unwrap().unwrap(), "MSG a.x 1 0");
}

#[test]
fn a_bad_file_changes_nothing_and_the_log_says_why() {
    let mut server = start();
    let before = shares(&server);
    for (text, why) in [
        (topic("c", 5) + "shear = 1", "line 5"),
        ("workers = 7\n".to_owned() + &topic("c", 5), "need a restart: workers"),
        (topic("c", 80), r#"topic "added" would not fit: worker time"#),
        (topic("c", 5).replace("c.>", "*.x"), "set aside"),
        (topic("c", 5) + "rate = 10\nsize = 10", "tempo calibrate"),
    ] {
        server.rewrite_config(&text);
        server.signal(Signal::HUP);
        server.wait_for_log(why);
        assert_eq!(shares(&server), before);
    }
}

#[test]
fn a_certificate_is_renewed_even_with_no_file() {
    let (old, new) = (Pki::new(), Pki::new());
    let files = [("--tlscert", "server.pem"), ("--tlskey", "server.key")];
    let args = files.into_iter().flat_map(|(flag, name)| [flag.into(), old.file(name)]);
    let mut server = Server::tempo().args(args).start();
    for (_, name) in files {
        std::fs::copy(new.file(name), old.file(name)).unwrap();
    }
    server.signal(Signal::HUP);
    server.wait_for_log("Reloaded");
    let mut publish = tempo(&["pub", "a", "x", "-s", &format!("tls://{}", server.addr())]);
    Run::start(publish.arg("--tlsca").arg(new.file("ca.pem"))).output();
}

#[test]
fn a_broker_with_no_file_outlives_a_hangup() {
    let mut server = Server::tempo().start();
    server.signal(Signal::HUP);
    server.wait_for_log("no configuration file");
    subscriber(&server, "a");
}
