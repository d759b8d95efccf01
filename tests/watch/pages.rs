//! `/healthz`, `/varz`, `/connz` and `/subsz`.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Server, Signal};
use crate::{PATIENT_TOPIC, PATIENT_TOPIC_NAME, Watched, column};

/// Two clients that stay, and one that has left.
fn populate(broker: &Watched) -> [TcpStream; 2] {
    let reader = broker.client("reader", "SUB a.* 1\r\nSUB b workers 2\r\nUNSUB 2 5\r\n");
    let writer =
        broker.client("writer", "PUB a.x 3\r\none\r\nPUB a.x 3\r\ntwo\r\nPUB c 1\r\n!\r\n");
    drop(broker.client("gone", "SUB z 1\r\n"));
    broker.once("/connz?state=closed", |page| page["total"] == 1);
    broker.once("/subsz?subs=1&test=z", |page| page["total"] == 0);
    [reader, writer]
}

#[test]
fn the_pages_count_what_clients_did() {
    // Messages of a reserved topic are queued at first, and the others are not.
    let broker = Watched::tempo("[[topic]]\nname = 'a'\nsubjects = ['a.*']\nshare = 10");
    let _clients = populate(&broker);

    let varz = broker.json("/varz");
    let fields =
        ["connections", "total_connections", "subscriptions", "in_msgs", "in_bytes", "out_msgs"];
    assert_eq!(fields.map(|field| varz[field].as_u64().unwrap()), [2, 3, 2, 3, 7, 2]);

    let open = &broker.json("/connz?subs=1")["connections"];
    assert_eq!(column(open, "name"), json!(["reader", "writer"]));
    assert_eq!(column(open, "in_msgs"), json!([0, 3]));
    assert_eq!(column(open, "in_bytes"), json!([0, 7]));
    assert_eq!(column(open, "out_msgs"), json!([2, 0]));
    assert_eq!(open[0]["subscriptions_list"], json!(["a.*", "b"]));

    let listed =
        json!([{ "subject": "b", "qgroup": "workers", "sid": "2", "msgs": 0, "max": 5, "cid": 1 }]);
    assert_eq!(broker.json("/subsz?subs=1&test=b")["subscriptions_list"], listed);
    assert_eq!(broker.json("/subsz?subs=1&offset=1&limit=1")["subscriptions_list"], listed);
}

#[test]
fn a_long_list_has_every_item_once() {
    let broker = Watched::tempo("");
    let frames: String = (0..300).map(|sid| format!("SUB s.{sid} {sid}\r\n")).collect();
    let _clients: Vec<_> =
        (0..200).map(|n| broker.client("", if n == 0 { &frames } else { "" })).collect();
    let sids = column(&broker.json("/subsz?subs=1")["subscriptions_list"], "sid");
    assert_eq!(sids, (0..300).map(|sid| sid.to_string()).collect::<Value>());
    assert_eq!(column(&broker.json("/connz")["connections"], "cid"), (1..=200).collect::<Value>());
}

#[test]
fn connz_says_who_pauses_whom() {
    let broker = Watched::tempo(PATIENT_TOPIC);
    let stuck = broker.client("stuck", "SUB jobs.> 1\r\n");
    broker.flood("eager", "jobs.new");
    let page = broker.once("/connz", |page| {
        page["connections"][1]["paused_by"].is_object()
            && page["connections"][0]["pausing"].is_array()
    });
    let [subscriber, publisher] = [0, 1].map(|index| &page["connections"][index]);
    assert_eq!(
        publisher["paused_by"],
        json!({ "cid": 1, "name": "stuck", "topic": PATIENT_TOPIC_NAME })
    );
    assert_eq!(subscriber["pausing"], json!([2]));
    assert!(subscriber["pending_bytes"].as_u64() > Some(0));

    drop(stuck);
    broker.once("/connz?state=any&cid=2", |page| {
        let publisher = &page["connections"][0];
        publisher["paused_by"].is_null() && publisher["paused_seconds"].as_f64() > Some(0.0)
    });
}

#[test]
fn connz_says_why_connections_were_closed() {
    let broker = Watched::tempo("[limits]\nmax_pending = '2MiB'\nwrite_deadline = '100ms'");
    broker.client("rude", "").write_all(b"NONSENSE\r\n").unwrap();
    let _stuck = broker.client("stuck", "SUB jobs 1\r\n");
    broker.flood("eager", "jobs");
    let page = broker.once("/connz?state=closed&subs=1", |page| page["total"] == 3);
    let [rude, stuck] = [0, 1].map(|index| &page["connections"][index]);
    assert_eq!(rude["reason"], "Protocol Violation");
    assert_eq!(rude["reason_detail"], "unknown protocol operation");
    assert!(stuck["reason"].as_str().unwrap().starts_with("Slow Consumer"), "{stuck}");
    assert_eq!(stuck["subscriptions_list"], json!(["jobs"]));
    assert!(stuck["pending_bytes"].as_u64() > Some(0));
    assert_eq!(broker.json("/varz")["slow_consumers"], 1);
}

#[test]
fn a_lame_duck_is_alive_but_not_ready() {
    let mut broker = Watched::tempo("");
    let _client = broker.client("stays", "");
    assert_eq!(broker.json("/healthz"), json!({ "status": "ok" }));
    broker.server.signal(Signal::USR2);
    broker.once("/overview", |page| page["not_ready"] == "lame duck mode");
    assert_eq!(broker.get("/healthz").status, 503);
    assert_eq!(broker.json("/healthz?live=true"), json!({ "status": "ok" }));
}

#[test]
fn a_bad_parameter_is_named() {
    let broker = Watched::tempo("");
    for query in
        ["connz?sort=x", "connz?sort=stop", "connz?limit=x", "connz?state=x", "subsz?test=*"]
    {
        let (answer, key) = (broker.get(&format!("/{query}")), query.split(['?', '=']).nth(1));
        assert!(answer.status == 400 && answer.body.starts_with(key.unwrap()), "{}", answer.body);
    }
}

#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn fields_and_queries_agree_with_nats_server() {
    let brokers = [Watched::tempo(""), Watched::start(Server::nats())];
    let _clients = brokers.each_ref().map(populate);
    let both = |path: &str| brokers.each_ref().map(|broker| broker.json(path));

    let sorts =
        ["cid", "start", "subs", "msgs_to", "msgs_from", "bytes_to", "bytes_from", "uptime"];
    let others = ["offset=1", "limit=1", "offset=9", "state=closed", "state=ANY", "limit=-1"];
    for query in
        sorts.map(|sort| format!("sort={sort}")).into_iter().chain(others.map(String::from))
    {
        let [ours, theirs] = both(&format!("/connz?{query}"));
        for field in ["name", "lang", "version", "reason", "in_msgs", "in_bytes", "subscriptions"] {
            let [ours, theirs] = [&ours, &theirs].map(|page| column(&page["connections"], field));
            assert_eq!(ours, theirs, "{field} for {query}");
        }
        for field in ["num_connections", "total", "offset", "limit"] {
            assert_eq!(ours[field], theirs[field], "{field} for {query}");
        }
    }

    let own = ["tempo", "auth_required", "max_subscriptions", "paused_seconds", "pausing_seconds"];
    for (path, part) in [
        ("/healthz", ""),
        ("/varz", ""),
        ("/connz", ""),
        ("/connz?subs=detail", "/connections/0"),
        ("/connz?state=closed&subs=1", "/connections/0"),
        ("/subsz?subs=1&test=a.x", ""),
        ("/subsz?subs=1&test=a.x", "/subscriptions_list/0"),
    ] {
        let [ours, theirs] = both(path).map(|page| page.pointer(part).unwrap().clone());
        for (field, value) in ours.as_object().unwrap().iter().filter(|it| !own.contains(&&**it.0))
        {
            let kinds = [value, &theirs[field]].map(std::mem::discriminant);
            assert_eq!(kinds[0], kinds[1], "{field} of {path}");
        }
    }
}

#[test]
fn varz_follows_a_reload_as_it_comes_into_force() {
    let mut broker = Watched::tempo("");
    let veteran = broker.client("veteran", "");
    broker.server.rewrite_config("[limits]\nmemory = '64MiB'\nmax_payload = 99\nmax_pending = 999");
    broker.server.signal(crate::support::Signal::HUP);
    broker.server.wait_for_log("Reloaded");
    let varz = broker.json("/varz");
    assert_eq!([&varz["max_payload"], &varz["tempo"]["memory_limit"]], [99, 56 << 20]);
    // That client may still send as much.
    assert_eq!(varz["max_pending"], 1 << 20);
    drop(veteran);
    broker.once("/varz", |varz| varz["max_pending"] == 999);
}
