//! `tempo topic`.

use serde_json::Value;

use crate::support::Server;
use crate::*;

#[test]
fn topics_are_checked_added_listed_and_removed() {
    let folder = calibrated_folder();
    let server = serve_from(&folder).start();
    let run = |line| Run::start(&mut topic(&server, line)).text();

    let checked = run("check prices prices.* --rate 200_000 --size 256 --fanout 4");
    assert!(checked.starts_with(r#"Topic "prices" would be admitted: it fits"#), "{checked}");
    assert!(checked.contains("The highest rate that fits is "), "{checked}");
    assert!(topic_names(&server).is_empty());

    run("add prices prices.* --rate 200000 --size 256 --fanout 4");
    let added = run("add orders orders.> refunds.* --share 20%");
    assert_eq!(added, "Topic \"orders\" is admitted: it fits with a share of 20%\n");
    let list = run("list");
    let rows: Vec<Vec<_>> = list.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[1], ["orders", "20%", "-", "-", "-", "-", "yes", "orders.>", "refunds.*"]);
    assert_eq!(rows[2][2..4], ["200,000/s", "200,000/s"]);
    assert_eq!(rows[3][0], "unreserved");

    run("remove orders");
    assert_eq!(topic_names(&server), ["prices"]);
}

#[test]
fn every_option_reaches_the_broker() {
    let folder = calibrated_folder();
    let server = serve_from(&folder).start();
    for line in [
        "add a a --share 3 --rate 10 --size 1KiB --fanout 2 --publishers 3 --reply-size 40",
        "add b b --rate 0.5 --size 0 --uniform --no-replies --when-slow drop-oldest",
        "add c --tls c --rate 1 --size 1 --websocket=false",
    ] {
        Run::start(&mut topic(&server, line)).output();
    }
    let list = Run::start(&mut topic(&server, "list --json")).json();
    let fields = |index: usize, keys: &str| {
        Value::from_iter(keys.split(' ').map(|key| list["topics"][index][key].clone())).to_string()
    };
    let first = fields(0, "min_share rate size fanout publishers reply_size replies");
    assert_eq!(first, "[3.0,10.0,1024,2,3,40,true]");
    assert_eq!(fields(1, "rate uniform replies when_slow"), r#"[0.5,true,false,"drop-oldest"]"#);
    assert_eq!(fields(2, "tls websocket"), "[true,false]");
}

#[test]
fn a_refusal_fails_with_its_reason() {
    let folder = calibrated_folder();
    let server = serve_from(&folder).start();
    for (line, words) in [
        ("add a a --rate 1e10 --size 256", "the highest rate that fits is"),
        ("check a a --share 99", "would be refused"),
        ("add a a --rate 1 --size big", r#"found the string "big""#),
        ("add a a..b --share 1", "empty token"),
        ("remove a", "no topic called"),
    ] {
        assert_fails_in_one_line(&mut topic(&server, line), words);
    }
    assert_wrong_argument(&mut topic(&server, "add a a"), "--share");
    assert_wrong_argument(&mut topic(&server, "add a a --rate 1"), "--size");

    let json = Run::start(&mut topic(&server, "add a a --rate 1e10 --size 256 --json"));
    let verdict: Value = serde_json::from_str(&json.text_of_failure()).unwrap();
    assert!(verdict["admitted"] == false && verdict["max_rate"].as_u64() > Some(0), "{verdict}");
}

#[test]
fn ten_thousand_topics_are_listed_in_messages_that_clients_accept() {
    let entry = |n| format!("[[topic]]\nname = 't{n}'\nsubjects = ['t{n}.>']\nshare = 0.001\n");
    let config: String = (0..10_000).map(entry).collect();
    let server = Server::tempo().config(&format!("limits.max_payload = 65536\n{config}")).start();
    let mut expected: Vec<_> = (0..10_000).map(|n| format!("t{n}")).collect();
    expected.sort();
    assert_eq!(topic_names(&server), expected);

    let mut first = tempo(&["request", "--raw", "$TEMPO.topic.list", "", "-s", &server.url()]);
    let page = Run::start(&mut first).output();
    assert!((60_000..=65_536).contains(&page.trim_ascii().len()), "{}", page.len());
}

#[test]
#[ignore = "needs nats-server"]
fn another_server_is_told_from_tempo() {
    assert_fails_in_one_line(&mut topic(&Server::nats().start(), "list"), "is not Tempo");
}
