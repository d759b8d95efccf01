//! The monitoring port, read as tools and browsers read it.

mod dashboard;
mod guards;
mod metrics;
mod pages;
#[path = "../support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::{Launch, PATIENCE, Server};

/// A broker with a monitoring port.
struct Watched {
    server: Server,
    http: SocketAddr,
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Watched {
    fn tempo(config: &str) -> Self {
        Self::start(Server::tempo().config(config))
    }

    fn start(launch: Launch) -> Self {
        let server = launch.args(["-m", "-1"]).start();
        let http = server.wait_for_log("Starting http monitor on ").parse().unwrap();
        Self { server, http }
    }

    fn ask(&self, method_and_path: &str, headers: &str) -> Answer {
        let mut stream = TcpStream::connect(self.http).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
            .write_all(format!("{method_and_path} HTTP/1.0\r\n{headers}\r\n").as_bytes())
            .unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn get(&self, path: &str) -> Answer {
        self.ask(&format!("GET {path}"), &format!("Host: {}\r\n", self.http))
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        let answer = self.get(path);
        assert_eq!(answer.status, 200, "{path}: {}", answer.body);
        serde_json::from_str(&answer.body).unwrap()
    }

    /// Asks until the page is as `wanted`.
    #[track_caller]
    fn once(&self, path: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let page = self.json(path);
            if wanted(&page) {
                return page;
            }
            assert!(Instant::now() < deadline, "{path} stays at {page:#}");
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// A client whose `frames` have taken effect, and which reads no further.
    fn client(&self, name: &str, frames: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.server.addr()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let hello = json!({ "verbose": false, "name": name, "lang": "rust", "version": "1.2" });
        stream.write_all(format!("CONNECT {hello}\r\n{frames}PING\r\n").as_bytes()).unwrap();
        assert!(BufReader::new(&stream).lines().any(|line| line.unwrap() == "PONG"));
        stream
    }

    /// Publishes up to 256 MiB in the background, or until the broker is gone.
    fn flood(&self, name: &str, subject: &str) {
        let mut stream = self.client(name, "");
        let frame = format!("PUB {subject} 65536\r\n{}\r\n", "x".repeat(65536));
        thread::spawn(move || (0..4096).try_for_each(|_| stream.write_all(frame.as_bytes())));
    }
}

/// A topic whose publishers wait for as long as a subscriber does not read.
const PATIENT_TOPIC: &str = r#"
    [limits]
    max_pending = "4MiB"
    write_deadline = "5m"
    [[topic]]
    name = '<b>"jobs\</b>'
    subjects = ["jobs.>"]
    share = 20
    when_slow = "wait"
"#;
const PATIENT_TOPIC_NAME: &str = r#"<b>"jobs\</b>"#;

/// One field of each item of a list.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
