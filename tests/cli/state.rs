//! Saved topics, across crashes and between brokers.

use std::fs;

use tempfile::TempDir;

use crate::support::Server;
use crate::*;

fn add(server: &Server, name: &str) -> Value {
    Run::start(&mut topic(server, &format!("add {name} {name}.> --share 1 --json"))).json()
}

/// A broker that was given its port, and that has saved nothing.
fn on_a_fixed_port(launch: Launch) -> Server {
    let mut server = launch.start();
    server.restart();
    server
}

#[test]
fn an_answered_change_survives_kill_9_and_a_new_port() {
    let folder = TempDir::new().unwrap();
    let mut server = serve_from(&folder).start();
    for name in ["a", "b", "c"] {
        assert_eq!(add(&server, name)["saved"], true);
    }
    Run::start(&mut topic(&server, "remove b")).output();
    server.kill();
    assert_eq!(topic_names(&serve_from(&folder).start()), ["a", "c"]);
}

#[test]
fn kill_9_in_the_middle_of_saving_loses_nothing_that_was_answered() {
    let folder = TempDir::new().unwrap();
    let mut answered = Vec::new();
    for round in 1..=5 {
        let mut server = serve_from(&folder).start();
        let mut client = subscriber(&server, "answers");
        for number in 0..100 {
            let name = format!("t{round}-{number}");
            let body = format!(r#"{{"name":"{name}","subjects":["{name}"],"share":0.01}}"#);
            let frame = format!("PUB $TEMPO.topic.add answers {}\r\n{body}\r\n", body.len());
            client.get_mut().write_all(frame.as_bytes()).unwrap();
        }
        let answers = client.lines().map(Result::unwrap).filter(|line| line.starts_with('{'));
        for (number, answer) in answers.take(round * 3).enumerate() {
            assert!(answer.contains(r#""admitted":true"#), "{answer}");
            answered.push(format!("t{round}-{number}"));
        }
        server.kill();
    }
    let names = topic_names(&serve_from(&folder).start());
    assert!(answered.iter().all(|name| names.contains(name)), "{names:?}");
}

#[test]
fn brokers_on_ports_of_their_own_share_a_folder() {
    let folder = TempDir::new().unwrap();
    let mut servers = ["a", "b"].map(|name| (name, on_a_fixed_port(serve_from(&folder))));
    for (name, server) in &servers {
        add(server, name);
    }
    for (name, server) in &mut servers {
        server.restart();
        assert_eq!(topic_names(server), [*name]);
    }
    let newcomer = serve_from(&folder).start();
    assert!(topic_names(&newcomer).is_empty());
    assert!(newcomer.log().contains("is for another address"));
}

#[test]
fn a_second_broker_on_the_same_state_is_refused() {
    let folder = TempDir::new().unwrap();
    let first = serve_from(&folder).start();
    let mut second = tempo(&["serve", "-p", "-1", "--state-dir"]);
    assert_fails_in_one_line(second.arg(folder.path()), "another broker keeps its topics there");
    assert_eq!(add(&first, "a")["saved"], true);
}

#[test]
fn the_default_folder_is_written_only_for_a_topic_on_a_fixed_port() {
    let mut server = Server::tempo().start();
    let answer = add(&server, "fleeting");
    assert_eq!(answer["saved"], false);
    assert!(answer["reason"].as_str().unwrap().contains("--state-dir"), "{answer}");

    server.restart();
    assert!(!server.default_state_dir().exists());
    assert_eq!(add(&server, "lasting")["saved"], true);
    server.restart();
    assert_eq!(topic_names(&server), ["lasting"]);
}

#[test]
fn the_default_folders_calibration_holds_on_any_port() {
    let server = Server::tempo().args(["--workers", "2"]).start();
    let mut check = topic(&server, "check a a --rate 1000 --size 64");
    assert_fails_in_one_line(&mut check, "run `tempo calibrate`");
    fs::rename(calibrated_folder().path(), server.default_state_dir()).unwrap();
    Run::start(&mut check).output();
}

#[test]
fn a_calibration_for_other_workers_is_logged_and_stops_no_shares() {
    let folder = calibrated_folder();
    let launch = Server::tempo().args(["--workers", "3", "--state-dir"]).args([folder.path()]);
    let server = launch.start();
    assert!(server.log().contains("with 2 workers, but this is"));
    add(&server, "a");
    assert_fails_in_one_line(&mut topic(&server, "add b b --rate 1 --size 1"), "with 3 workers");
}

#[test]
fn a_truncated_topics_file_is_named_and_left_as_it_is() {
    let folder = TempDir::new().unwrap();
    add(&serve_from(&folder).start(), "a");
    let file = folder.path().join("topics-127.0.0.1-0.json");
    let truncated = fs::read(&file).unwrap()[..60].to_vec();
    fs::write(&file, &truncated).unwrap();

    let mut serve = tempo(&["serve", "-p", "-1", "--state-dir"]);
    let words = format!("{}: it is truncated", file.display());
    assert_fails_in_one_line(serve.arg(folder.path()), &words);
    assert_eq!(fs::read(&file).unwrap(), truncated);
}
