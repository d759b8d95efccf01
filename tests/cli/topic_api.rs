//! `$TEMPO.topic.*` and `$TEMPO.events.>`, from the official Rust client.

use std::fs;

use async_nats::{Client, Subscriber};
use futures_util::StreamExt;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{PATIENCE, Server};
use crate::{Calibration, calibrated_folder, serve_from, subscriber, topic_names};

async fn connect(server: &Server) -> Client {
    let options = async_nats::ConnectOptions::new().request_timeout(Some(PATIENCE));
    options.connect(server.url()).await.unwrap()
}

async fn ask(client: &Client, verb: &str, body: impl ToString) -> Value {
    let reply = client.request(format!("$TEMPO.topic.{verb}"), body.to_string().into()).await;
    serde_json::from_slice(&reply.unwrap().payload).unwrap()
}

async fn next_event(events: &mut Subscriber, kind: &str) -> Value {
    let subject = format!("$TEMPO.events.{kind}");
    let mut wanted = events.filter(|event| std::future::ready(*event.subject == subject));
    let message = tokio::time::timeout(PATIENCE, wanted.next()).await.unwrap().unwrap();
    let event: Value = serde_json::from_slice(&message.payload).unwrap();
    assert_eq!(event["kind"], kind);
    event
}

fn prices(name: &str, rate: u64) -> Value {
    json!({"name": name, "subjects": [name], "rate": rate, "size": 256, "publishers": 2})
}

#[tokio::test]
async fn a_client_manages_topics() {
    let folder = calibrated_folder();
    let server = serve_from(&folder).start();
    let client = connect(&server).await;

    let checked = ask(&client, "check", prices("prices", 1000)).await;
    assert!(checked["admitted"] == true && checked["max_rate"].as_u64() > Some(1000), "{checked}");
    let added = ask(&client, "add", format!("\u{feff}{}\r\n", prices("prices", 1000))).await;
    assert_eq!((&added["share"], &added["saved"]), (&checked["share"], &json!(true)));

    let list = ask(&client, "list", "").await;
    assert_eq!((&list["total"], &list["more"]), (&json!(1), &json!(false)));
    assert_eq!(list["topics"][0]["share"], added["share"]);

    assert_eq!(ask(&client, "remove", prices("prices", 1000)).await["removed"], true);
    assert_eq!(ask(&client, "remove", json!({"name": "prices"})).await["removed"], false);
}

#[tokio::test]
async fn a_request_that_makes_no_sense_is_told_why() {
    let server = Server::tempo().start();
    let client = connect(&server).await;
    let deep = format!(r#"{{"share": {}"#, "[".repeat(100_000));
    for (verb, body, words) in [
        ("add", "", "not JSON"),
        ("add", "name = 'a'", "not JSON"),
        ("add", &deep, "not JSON"),
        ("add", "7", "expected a topic"),
        ("add", r#"{"name": "a", "subjects": ["a"], "shares": 1}"#, "unknown field `shares`"),
        ("check", r#"{"name": "a", "share": 1}"#, "missing field `subjects`"),
        ("check", r#"{"name": "a", "subjects": ["a"], "rate": 1, "size": -1}"#, "found -1"),
        ("check", r#"{"name": "a", "subjects": ["a"], "rate": 1, "size": 1}"#, "tempo calibrate"),
        ("remove", r#""a""#, r#"{"name": "orders"}"#),
        ("list", r#"{"page": 2}"#, "unknown field `page`"),
        ("rename", "{}", "add, check, remove and list"),
    ] {
        let answer = ask(&client, verb, body).await;
        assert_eq!(answer["admitted"], false);
        assert!(answer["reason"].as_str().unwrap().contains(words), "{answer}");
    }
    assert!(topic_names(&server).is_empty());
}

#[tokio::test]
async fn racing_clients_are_not_given_the_same_room() {
    let folder = calibrated_folder();
    let server = serve_from(&folder).start();
    let clients = join_all((0..16).map(|_| connect(&server))).await;
    let most = ask(&clients[0], "check", prices("alone", 1)).await["max_rate"].as_u64().unwrap();

    let racers = clients.iter().enumerate();
    let adds =
        racers.map(|(n, client)| ask(client, "add", prices(&format!("t{n}"), most / 10 * 3)));
    let answers = join_all(adds).await;
    assert_eq!(answers.iter().filter(|answer| answer["admitted"] == true).count(), 3);
    assert_eq!(topic_names(&server).len(), 3);
}

#[tokio::test]
async fn refusals_and_oversized_messages_raise_events() {
    let folder = calibrated_folder();
    let server = serve_from(&folder).start();
    let client = connect(&server).await;
    let mut events = client.subscribe("$TEMPO.events.>").await.unwrap();

    let answer = ask(&client, "add", prices("flood", 10_000_000_000)).await;
    let refused = next_event(&mut events, "refused").await;
    assert_eq!(refused["topic"], "flood");
    assert_eq!(refused["refusal"]["max_rate"], answer["max_rate"]);

    assert_eq!(ask(&client, "add", prices("prices", 1000)).await["admitted"], true);
    let publish = async {
        loop {
            client.publish("prices", vec![0; 4096].into()).await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    let exceeded = tokio::select! {
        event = next_event(&mut events, "size_exceeded") => event,
        () = publish => unreachable!(),
    };
    assert!(exceeded["declared"] == 256 && exceeded["observed"].as_f64() > Some(3000.0));
    server.wait_for_log(exceeded["message"].as_str().unwrap());
}

#[tokio::test]
async fn losses_raise_an_event() {
    let server = Server::tempo().config("limits.max_pending = '1MiB'").start();
    let client = connect(&server).await;
    let mut events = client.subscribe("$TEMPO.events.dropped").await.unwrap();
    let lossy = json!({"name": "lossy", "subjects": ["a"], "share": 9, "when_slow": "drop-oldest"});
    assert_eq!(ask(&client, "add", lossy).await["admitted"], true);

    let _stuck = subscriber(&server, "a");
    for _ in 0..300 {
        client.publish("a", vec![0; 100_000].into()).await.unwrap();
    }
    let dropped = next_event(&mut events, "dropped").await;
    assert!(dropped["topic"] == "lossy" && dropped["messages"].as_u64() > Some(0), "{dropped}");
}

#[tokio::test]
async fn the_first_subscriber_hears_what_was_wrong_at_the_start() {
    let folder = calibrated_folder();
    let server = serve_from(&folder).start();
    assert_eq!(ask(&connect(&server).await, "add", prices("prices", 1000)).await["admitted"], true);
    drop(server);
    fs::remove_file(folder.path().join(Calibration::FILE_NAME)).unwrap();

    let server = serve_from(&folder).start();
    assert!(server.log().contains(r#"Topic "prices" is served but not guaranteed"#));
    let client = connect(&server).await;
    let mut events = client.subscribe("$TEMPO.events.>").await.unwrap();
    assert_eq!(next_event(&mut events, "not_guaranteed").await["topic"], "prices");

    let mut prices = client.subscribe("prices").await.unwrap();
    client.publish("prices", "served".into()).await.unwrap();
    assert_eq!(prices.next().await.unwrap().payload, "served");
}
