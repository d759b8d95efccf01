//! The official Rust, Python and Node clients, unchanged, against the `tempo` command.
//!
//! Each goes through the same six scenarios.

#[path = "clients/browser.rs"]
mod browser;
#[path = "clients/rust.rs"]
mod rust;
mod support;
#[path = "clients/transports.rs"]
mod transports;

use std::process::Command;

use support::{Process, Server, tool};

/// Runs a scenario of the script that `client` starts, against a broker of its own.
fn run(mut client: Command, scenario: &str) {
    let mut server = Server::tempo().start();
    client.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients"));
    let mut script = Process::spawn(client.args([scenario, &server.url()]));
    if scenario == "reconnect" {
        script.wait_for_log("restart the broker");
        server.restart();
    }
    assert!(script.wait().success());
}

fn python() -> Command {
    let mut command = Command::new(tool("python/bin/python"));
    // `-E` ignores PYTHONOPTIMIZE, which would switch the script's assertions off.
    command.args(["-E", "client.py"]);
    command
}

fn node() -> Command {
    let mut command = Command::new("node");
    command.arg("client.cjs").env("NODE_PATH", tool("node/node_modules"));
    command
}

macro_rules! scenarios {
    ($($scenario:ident),*) => {
        mod python {$(
            #[test]
            #[ignore = "needs Python and nats-py; run scripts/test"]
            fn $scenario() {
                super::run(super::python(), stringify!($scenario));
            }
        )*}

        mod node {$(
            #[test]
            #[ignore = "needs Node and @nats-io/transport-node; run scripts/test"]
            fn $scenario() {
                super::run(super::node(), stringify!($scenario));
            }
        )*}
    };
}

scenarios!(publish_subscribe, request_reply, queue_groups, headers, drain, reconnect);
