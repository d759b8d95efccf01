//! How a scenario wants its server set up, and the same in each server's own words.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use tempo_load::Workload;

use crate::pki::Certificate;

/// The generator's user and password, where there are users.
pub const LOGIN: [&str; 2] = ["bench", "throwaway"];
/// A user whose password is hashed, and known to nobody.
pub const HASHED_USER: &str = "operator";
/// The least that is commonly advised: some 50 ms for each attempt.
const BCRYPT_COST: u32 = 10;

#[derive(Clone, Default)]
pub struct Settings {
    pub topics: Vec<Topic>,
    pub transport: Transport,
    pub users: Users,
    /// Whether there is a monitoring port, which is then read every second.
    pub monitored: bool,
    /// A budget in bytes, if not the default.
    pub memory: Option<usize>,
}

#[derive(Clone, Serialize)]
pub struct Topic {
    pub name: String,
    pub subjects: Vec<String>,
    pub share: f64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Transport {
    #[default]
    Plain,
    Tls,
    WebSocket,
    SecureWebSocket,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Users {
    #[default]
    None,
    /// The generator's, with lists of what it may and may not do.
    Restricted,
    /// The generator's and [`HASHED_USER`].
    WithHash,
}

impl Transport {
    pub fn is_secure(self) -> bool {
        matches!(self, Self::Tls | Self::SecureWebSocket)
    }

    pub fn is_websocket(self) -> bool {
        matches!(self, Self::WebSocket | Self::SecureWebSocket)
    }
}

impl Settings {
    /// Whether a run means nothing on a server that somebody else has set up.
    pub fn need_own_server(&self) -> bool {
        self.transport != Transport::Plain
            || self.users != Users::None
            || self.monitored
            || self.memory.is_some()
    }

    /// The text of Tempo's configuration file.
    pub fn for_tempo(&self, workload: &Workload, certificate: &Certificate) -> Result<String> {
        let mut config = self.common(certificate);
        config["topic"] = json!(self.topics);
        if workload.streams.iter().any(|stream| stream.lossy) {
            config["unreserved"]["when_slow"] = json!("drop-oldest");
        }
        if let Some(memory) = self.memory {
            config["limits"]["memory"] = json!(memory);
        }
        let mut users = Vec::new();
        for (name, password, mut user) in self.users.list()? {
            (user["name"], user["password"]) = (json!(name), json!(password));
            users.push(user);
        }
        if !users.is_empty() {
            config["user"] = json!(users);
        }
        Ok(toml::to_string(&config)?)
    }

    /// The text of nats-server's, which may be JSON.
    pub fn for_nats(&self, workload: &Workload, certificate: &Certificate) -> Result<String> {
        let mut config = self.common(certificate);
        match self.transport {
            Transport::WebSocket => config["websocket"]["no_tls"] = json!(true),
            Transport::SecureWebSocket => config["websocket"]["tls"] = config["tls"].clone(),
            Transport::Plain | Transport::Tls => {}
        }
        // It has no budget. The nearest thing is to divide one among the subscribers.
        if let Some(memory) = self.memory {
            let readers =
                workload.streams.iter().map(|it| it.subscribers.count + it.bystanders.count);
            config["max_pending"] = json!(memory / readers.sum::<usize>());
        }
        let user = |(name, password, permissions)| json!({"user": name, "password": password, "permissions": permissions});
        let users: Vec<Value> = self.users.list()?.into_iter().map(user).collect();
        if !users.is_empty() {
            config["authorization"]["users"] = json!(users);
        }
        Ok(format!("{config:#}"))
    }

    /// What both spell alike. Neither compresses a WebSocket by default.
    fn common(&self, certificate: &Certificate) -> Value {
        let mut config = json!({});
        if self.transport.is_secure() {
            config["tls"] =
                json!({"cert_file": certificate.cert_file, "key_file": certificate.key_file});
        }
        if self.transport.is_websocket() {
            config["websocket"] = json!({"host": "127.0.0.1", "port": -1});
        }
        if self.monitored {
            config["http_port"] = json!(-1);
        }
        config
    }
}

impl Users {
    /// Each one's name, password and permissions.
    fn list(self) -> Result<Vec<(&'static str, String, Value)>> {
        let generator = |permissions| (LOGIN[0], LOGIN[1].to_owned(), permissions);
        Ok(match self {
            Self::None => Vec::new(),
            Self::Restricted => vec![generator(permissions())],
            Self::WithHash => {
                let hash = bcrypt::hash(fastrand::u128(..).to_string(), BCRYPT_COST)?;
                vec![generator(json!({})), (HASHED_USER, hash, json!({}))]
            }
        })
    }
}

/// Those of a service with several duties. One denial overlaps the flood's wildcard subscription,
/// so that each delivery has to be checked too.
fn permissions() -> Value {
    let lists = json!({
        "allow": [
            "orders.*.created", "orders.*.cancelled", "billing.invoices.>", "inventory.*",
            "metrics.>", "audit.events", "_INBOX.>", "bench.>",
        ],
        "deny": ["bench.logs.secret", "bench.admin.>", "metrics.*.internal", "*.keys.>"],
    });
    json!({"publish": lists, "subscribe": lists})
}
