//! The `INFO` line that greets each client.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

/// The nats-server release whose behaviour Tempo follows. Clients switch features on by this number.
pub(crate) const NATS_VERSION: &str = "2.15.1";

/// What the broker tells clients about itself.
#[derive(Clone, Debug)]
pub struct Info {
    server_id: String,
    local: SocketAddr,
    security: Security,
}

/// What a port asks of its clients.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Security {
    pub tls_required: bool,
    pub tls_verify: bool,
}

/// Tells a client that it must log in.
#[derive(Clone, Copy, Debug)]
pub struct Challenge<'a> {
    /// What to sign, if an NKey is one of the ways.
    pub nonce: Option<&'a str>,
}

impl Info {
    /// Describes a broker that listens on `local`, under a new random identity.
    pub fn new(local: SocketAddr) -> Self {
        // Shaped like nats-server's: an N and 55 more capitals.
        let server_id =
            std::iter::once('N').chain((0..55).map(|_| fastrand::uppercase())).collect();
        Self { server_id, local, security: Security::default() }
    }

    /// The same broker, as the clients of one of its ports see it.
    pub(crate) fn at_port(&self, local: SocketAddr, security: Security) -> Self {
        Self { local, security, ..self.clone() }
    }

    pub(crate) fn server_id(&self) -> &str {
        &self.server_id
    }

    /// The whole line for one client.
    pub fn line(
        &self,
        client_id: u64,
        client_ip: IpAddr,
        max_payload: usize,
        login: Option<Challenge>,
    ) -> Vec<u8> {
        let mut fields = self.fields(client_id, client_ip, max_payload);
        if let Some(Challenge { nonce }) = login {
            fields["auth_required"] = true.into();
            if let Some(nonce) = nonce {
                fields["nonce"] = nonce.into();
            }
        }
        line(&fields)
    }

    /// The same, with the news that the broker is in lame-duck mode.
    pub fn lame_duck_line(&self, client_id: u64, client_ip: IpAddr, max_payload: usize) -> Vec<u8> {
        let mut fields = self.fields(client_id, client_ip, max_payload);
        fields["ldm"] = true.into();
        line(&fields)
    }

    fn fields(&self, client_id: u64, client_ip: IpAddr, max_payload: usize) -> Value {
        let mut fields = json!({
            "server_id": self.server_id,
            "server_name": self.server_id,
            "version": NATS_VERSION,
            "tempo_version": env!("CARGO_PKG_VERSION"),
            "proto": 1,
            // The protocol requires this field, though there is no Go version to put in it.
            "go": "",
            "host": self.local.ip(),
            "port": self.local.port(),
            "headers": true,
            "max_payload": max_payload,
            "client_id": client_id,
            "client_ip": client_ip.to_canonical(),
        });
        let Security { tls_required, tls_verify } = self.security;
        if tls_required {
            fields["tls_required"] = true.into();
            fields["tls_verify"] = tls_verify.into();
        }
        fields
    }
}

fn line(fields: &Value) -> Vec<u8> {
    format!("INFO {fields}\r\n").into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn greeting(info: &Info) -> serde_json::Value {
        let line = info.line(7, "::ffff:10.0.0.9".parse().unwrap(), 1024, None);
        let json = line.strip_prefix(b"INFO ").unwrap().strip_suffix(b"\r\n");
        serde_json::from_slice(json.unwrap()).unwrap()
    }

    #[test]
    fn describes_the_broker_and_the_client() {
        let fields = greeting(&Info::new("[::1]:4222".parse().unwrap()));
        assert_eq!(fields["host"], "::1");
        assert_eq!(fields["port"], 4222);
        assert_eq!(fields["max_payload"], 1024);
        assert_eq!(fields["client_id"], 7);
        assert_eq!(fields["client_ip"], "10.0.0.9");
    }

    #[test]
    fn each_broker_has_one_identity_of_its_own() {
        let [one, other] = [(); 2].map(|()| Info::new("127.0.0.1:4222".parse().unwrap()));
        assert_eq!(greeting(&one)["server_id"], greeting(&one)["server_id"]);
        assert_ne!(greeting(&one)["server_id"], greeting(&other)["server_id"]);
    }
}
