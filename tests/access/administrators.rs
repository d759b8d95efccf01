//! Who may use the subjects under `$TEMPO.`.

use super::*;

const TOPIC: &str = r#"{"name":"orders","subjects":["orders"],"share":5}"#;

fn clients() -> (Server, Client, Client) {
    let config = format!("[[user]]\nname = 'guest'\npassword = '{PASSWORD}'");
    let server =
        Server::tempo().config(&config).args(["--user", "admin", "--pass", PASSWORD]).start();
    let (admin, guest) = (Client::of("admin", &server), Client::of("guest", &server));
    (server, admin, guest)
}

fn ask(client: &mut Client, verb: &str, body: &str) -> Value {
    let request = format!("PUB $TEMPO.topic.{verb} inbox {}\n{body}\n", body.len());
    client.send(&format!("SUB inbox 9\nUNSUB 9 1\n{request}"));
    while !client.line().unwrap().starts_with("MSG inbox 9") {}
    serde_json::from_str(&client.line().unwrap()).unwrap()
}

#[test]
fn others_may_ask_but_not_change() {
    let (_server, mut admin, mut guest) = clients();
    assert_eq!(ask(&mut guest, "add", TOPIC)["error"], "forbidden");
    assert_eq!(ask(&mut guest, "check", TOPIC)["admitted"], true);
    assert_eq!(ask(&mut guest, "list", "")["total"], 0);
    assert_eq!(ask(&mut admin, "add", TOPIC)["admitted"], true);
    assert_eq!(ask(&mut guest, "remove", TOPIC)["error"], "forbidden");
    assert_eq!(ask(&mut admin, "remove", TOPIC)["removed"], true);
}

#[test]
fn only_an_administrators_wildcards_see_events() {
    let (server, mut admin, mut guest) = clients();
    assert_eq!(
        guest.say("SUB *.events.* 1\nSUB *.events.> q 2\nSUB $TEMPO.> 3\n"),
        [r#"-ERR 'Permissions Violation for Subscription to "$TEMPO.>"'"#]
    );
    admin.say("SUB > q 1\n");
    let topic = TOPIC.replace('5', "98");
    ask(&mut Client::of("admin", &server), "add", &topic);
    ask(&mut Client::of("admin", &server), "add", &topic.replace("orders", "more"));
    while !admin.line().unwrap().starts_with("MSG $TEMPO.events.") {}
    assert_eq!(guest.say(""), [""; 0]);
}

#[test]
fn an_administrators_service_cannot_be_made_to_answer_the_broker() {
    let (_server, mut admin, mut guest) = clients();
    admin.say("SUB echo 1\n");
    guest.say("PUB echo $TEMPO.topic.add 0\n\nPUB echo inbox 0\n\n");
    assert_eq!(admin.say(""), ["MSG echo 1 inbox 0"]);
}

#[test]
fn the_broker_cannot_be_made_to_publish_where_the_asker_may_not() {
    let config = format!(
        "[[user]]\nname = 'guest'\npassword = '{PASSWORD}'\npublish.allow = ['$TEMPO.topic.list']"
    );
    let server =
        Server::tempo().config(&config).args(["--user", "admin", "--pass", PASSWORD]).start();
    let (mut admin, mut guest) = (Client::of("admin", &server), Client::of("guest", &server));
    admin.say("SUB inbox 1\n");
    assert_eq!(ask(&mut guest, "list", "")["total"], 0);
    assert_eq!(admin.say(""), [""; 0]);
}
