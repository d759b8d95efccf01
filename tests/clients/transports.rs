//! The official clients over TLS and WebSocket.

use std::process::Command;

use async_nats::ConnectOptions;
use futures_util::StreamExt;

use crate::support::{PATIENCE, Pki, Process, Server};

const WEBSOCKET: &str = "[websocket]\nport = -1\nhandshake_timeout = '30s'\n";

fn run(client: &mut Command, args: &[&str]) {
    client.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients"));
    assert!(Process::spawn(client.args(args)).wait().success());
}

fn in_both_orders(client: fn() -> Command) {
    let pki = Pki::new();
    for (setting, first) in [("", ""), ("handshake_first = true", "first")] {
        let server = Server::tempo().config(&(pki.tls_table() + setting)).start();
        let (url, ca) = (format!("tls://localhost:{}", server.addr().port()), pki.file("ca.pem"));
        for scenario in ["publish_subscribe", "request_reply"] {
            run(&mut client(), &[scenario, &url, ca.to_str().unwrap(), first]);
        }
    }
}

#[test]
#[ignore = "needs Python and nats-py; run scripts/test"]
fn python_over_tls() {
    in_both_orders(crate::python);
}

#[test]
#[ignore = "needs Node and @nats-io/transport-node; run scripts/test"]
fn node_over_tls() {
    in_both_orders(crate::node);
}

#[test]
#[ignore = "needs Node and @nats-io/transport-node; run scripts/test"]
fn node_over_websocket() {
    let server = Server::tempo().config(WEBSOCKET).start();
    for scenario in ["publish_subscribe", "request_reply", "drain"] {
        let mut node = crate::node();
        // Before version 22, Node has a WebSocket only on request.
        run(
            node.env("NODE_OPTIONS", "--experimental-websocket"),
            &[scenario, &server.websocket_url()],
        );
    }
}

async fn echo(options: ConnectOptions, url: String) {
    let exchange = async {
        // Longer than the test may take, so that it fails if the client waits for a second INFO.
        let client = options.connection_timeout(2 * PATIENCE).connect(url).await.unwrap();
        let mut subscriber = client.subscribe("a").await.unwrap();
        for size in [0, 128, 1 << 20] {
            client.publish("a", vec![b'x'; size].into()).await.unwrap();
            assert!(subscriber.next().await.unwrap().payload == vec![b'x'; size]);
        }
    };
    tokio::time::timeout(PATIENCE, exchange).await.unwrap();
}

#[tokio::test]
async fn rust_over_each() {
    let pki = Pki::new();
    let trusting = || ConnectOptions::new().add_root_certificates(pki.file("ca.pem"));
    let server = Server::tempo().config(&(pki.tls_table() + WEBSOCKET)).start();
    echo(trusting(), server.url()).await;
    echo(trusting(), server.websocket_url()).await;
    let server = Server::tempo().config(&(pki.tls_table() + "handshake_first = true")).start();
    echo(trusting().tls_first(), server.url()).await;
    let server = Server::tempo().config(WEBSOCKET).start();
    echo(ConnectOptions::new(), server.websocket_url()).await;
}
