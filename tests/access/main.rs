//! Logins, administrators and permissions, against the `tempo` command.

mod administrators;
mod clients;
mod logins;
mod permissions;
mod reload;
mod settings;
#[path = "../support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use nkeys::KeyPair;
use serde_json::{Value, json};
use support::{PATIENCE, Server};

const PASSWORD: &str = "s3cret/p@ss";
const TOKEN: &str = "s3cret-token";
const HASHED_TOKEN: &str = "s3cret-hashed-token";
const REFUSED: &str = "-ERR 'Authorization Violation'";

/// A broker with a user for each kind of login, and the NKey of one of them.
fn broker_with_every_login() -> (Server, KeyPair) {
    let key = KeyPair::new_user();
    let [password_hash, token_hash] =
        [PASSWORD, HASHED_TOKEN].map(|it| bcrypt::hash(it, 4).unwrap());
    let config = format!(
        "user = [
            {{ name = 'plain', password = '{PASSWORD}' }},
            {{ name = 'hashed', password = '{password_hash}' }},
            {{ name = 'token', token = '{TOKEN}' }},
            {{ name = 'hashed token', token = '{token_hash}' }},
            {{ name = 'nkey', nkey = '{}' }},
        ]",
        key.public_key()
    );
    (Server::tempo().config(&config).args(["-D"]).start(), key)
}

/// A client that speaks in lines.
struct Client {
    stream: BufReader<TcpStream>,
    info: Value,
}

impl Client {
    fn greeted(server: &Server) -> Self {
        let stream = TcpStream::connect(server.addr()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        let mut client = Self { stream: BufReader::new(stream), info: Value::Null };
        let greeting = client.line().unwrap();
        client.info = serde_json::from_str(greeting.strip_prefix("INFO ").unwrap()).unwrap();
        client
    }

    #[track_caller]
    fn of(user: &str, server: &Server) -> Self {
        let mut client = Self::greeted(server);
        assert_eq!(client.log_in(json!({ "user": user, "pass": PASSWORD })), [""; 0]);
        client
    }

    fn log_in(&mut self, mut fields: Value) -> Vec<String> {
        fields["verbose"] = false.into();
        self.say(&format!("CONNECT {fields}\n"))
    }

    fn send(&mut self, lines: &str) {
        self.stream.get_mut().write_all(lines.replace('\n', "\r\n").as_bytes()).unwrap();
    }

    /// Sends `lines` and a PING. Returns the lines that come before the PONG, or before the end.
    fn say(&mut self, lines: &str) -> Vec<String> {
        self.send(&format!("{lines}PING\n"));
        std::iter::from_fn(|| self.line()).take_while(|line| line != "PONG").collect()
    }

    /// The next line that says something, or `None` if the broker has closed the connection.
    fn line(&mut self) -> Option<String> {
        let mut lines = (&mut self.stream).lines().map(Result::unwrap);
        lines.find(|line| !line.is_empty() && line != "PING")
    }
}
