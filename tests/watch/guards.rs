//! What the port refuses.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use data_encoding::BASE64;
use serde_json::{Value, json};
use tempo_broker::{Broker, Config, StartError};

use crate::support::{PATIENCE, Server};
use crate::{Watched, column};

const GUARDED: [&str; 8] =
    ["/", "/dashboard.js", "/overview", "/varz", "/connz", "/subsz", "/subscriptionsz", "/metrics"];

#[test]
fn there_is_no_port_unless_it_is_asked_for() {
    assert!(!Server::tempo().start().log().contains("http monitor"));
    let server = Server::tempo().config("http_port = -1\nhttp_host = 'localhost'").start();
    assert!(server.log().contains("Starting http monitor on 127.0.0.1:"));
}

#[test]
fn it_is_not_left_open_by_mistake() {
    let certificates = "[tls]\ncert_file = 'a'\nkey_file = 'b'\nca_file = 'c'\nverify = true";
    for (text, words) in
        [("http_host = '0.0.0.0'", "not a loopback"), (certificates, "would need no login")]
    {
        let config = Config::from_toml(&format!("port = -1\nhttp_port = -1\n{text}"));
        let error = config.map_err(StartError::from).and_then(Broker::start).err().unwrap();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn it_is_read_only() {
    let broker = Watched::tempo("");
    for path in GUARDED {
        assert_eq!(broker.ask(&format!("POST {path}"), "").status, 405, "{path}");
    }
}

#[test]
fn without_logins_a_foreign_host_name_is_refused() {
    let broker = Watched::tempo("");
    let status =
        |path, host| broker.ask(&format!("GET {path}"), &format!("Host: {host}\r\n")).status;
    for path in GUARDED {
        for foreign in ["site.example:8222", "localhost.site.example", "127.0.0.1.site.example"] {
            assert_eq!(status(path, foreign), 403, "{foreign}{path}");
        }
        for own in ["LocalHost:8222", "127.0.0.1", "[::1]:8222"] {
            assert_eq!(status(path, own), 200, "{own}{path}");
        }
    }
    assert_eq!(status("/healthz", "site.example"), 200);
}

#[test]
fn with_users_all_but_the_health_check_needs_a_login_that_may_monitor() {
    let hash = bcrypt::hash("h4shed", 4).unwrap();
    let broker = Watched::tempo(&format!(
        r#"user = [
            {{ name = "ann", password = "pa:ss-w0rd", admin = true }},
            {{ name = "bob", password = "{hash}", monitor = true }},
            {{ name = "robot", token = "t0ken", monitor = true }},
            {{ name = "cid", password = "0rdinary" }},
        ]"#
    ));
    let ask = |path: &str, login: &str| {
        broker.ask(&format!("GET {path}"), &format!("Authorization: {login}\r\n"))
    };
    let basic = |pair: &str| format!("Basic {}", BASE64.encode(pair.as_bytes()));
    for path in GUARDED {
        let anonymous = broker.get(path);
        assert!(
            anonymous.status == 401 && anonymous.head.contains("www-authenticate: Basic"),
            "{path}"
        );
        let wrong = ["ann:pa", "ann:", ":", "bob:t0ken", "eve:pa:ss-w0rd", &format!("bob:{hash}")]
            .map(basic);
        for login in
            wrong.iter().map(|it| &**it).chain(["Bearer h4shed", "Bearer", "Basic ?", "t0ken"])
        {
            assert_eq!(ask(path, login).status, 401, "{login} for {path}");
        }
        assert_eq!(ask(path, &basic("cid:0rdinary")).status, 403, "{path}");
        let right = ["ann:pa:ss-w0rd", "bob:h4shed", ":t0ken"].map(basic);
        for login in right.iter().map(|it| &**it).chain(["bearer t0ken"]) {
            assert_eq!(ask(path, login).status, 200, "{login} for {path}");
        }
    }
    assert_eq!(broker.get("/healthz").status, 200);
}

#[test]
fn users_are_named_and_secrets_are_not() {
    let broker = Watched::start(
        Server::tempo().args(["--user", "ann", "--pass", "secret-1", "--auth", "secret-2"]),
    );
    let logins = [
        r#""user":"ann","pass":"secret-1""#,
        r#""auth_token":"secret-2""#,
        r#""user":"secret-3","pass":"secret-4""#,
    ];
    let _clients = logins.map(|login| {
        let mut stream = TcpStream::connect(broker.server.addr()).unwrap();
        stream.write_all(format!("CONNECT {{{login}}}\r\nPING\r\n").as_bytes()).unwrap();
        let mut lines = BufReader::new(&stream).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == "PONG" || line.starts_with("-ERR")));
        stream
    });
    let read =
        |path: &str| broker.ask(&format!("GET {path}"), "Authorization: Bearer secret-2\r\n").body;
    let everybody = read("/connz?state=any&auth=1&subs=detail");
    let page: Value = serde_json::from_str(&everybody).unwrap();
    assert_eq!(column(&page["connections"], "authorized_user"), json!(["ann", "token", null]));
    assert_eq!(page["connections"][2]["reason"], "Authentication Failure");
    for text in GUARDED.map(read).into_iter().chain([everybody, broker.server.log()]) {
        assert!(!text.contains("secret-"), "{text}");
    }
}

#[test]
fn visitors_that_never_finish_are_closed_and_keep_nobody_out() {
    let broker = Watched::tempo("");
    let dawdle = |_| {
        let mut stream = TcpStream::connect(broker.http).unwrap();
        stream.set_read_timeout(Some(PATIENCE / 2)).unwrap();
        stream.write_all(b"GET /varz HTTP/1.1\r\n").unwrap();
        stream
    };
    let dawdlers: Vec<_> = (0..100).map(dawdle).collect();
    assert_eq!(broker.get("/healthz").status, 200);
    for mut stream in dawdlers {
        let end = stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(end, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
    }
}
