//! `tempo restart`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::json;
use tempo_broker::RestartAnswer;

use super::arguments::{self, Server};
use super::client;
use super::output::Output;

/// Make a running broker replace itself with the program now on disk, and keep its clients
#[derive(Args)]
pub struct Restart {
    /// Flush and close the clients on TLS, which cannot be kept
    #[arg(long)]
    drop_tls: bool,

    /// How long to wait for the new program to serve
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = arguments::timeout)]
    timeout: Duration,

    #[command(flatten)]
    server: Server,
}

impl Restart {
    /// Returns once the new program is serving.
    pub fn run(self) -> Result<()> {
        client::run(&self.server, async |client| {
            let (before, body) =
                (client.server_info().server_id, json!({"drop_tls": self.drop_tls}));
            let mut output = Output::stdout();
            match client::ask(&client, &self.server, "$TEMPO.restart", body, self.timeout).await? {
                RestartAnswer::Refused { reason } => {
                    bail!("the broker goes on as it was: {reason}")
                }
                RestartAnswer::Restarted { version, connections, milliseconds } => {
                    output.line(format_args!(
                        "Restarted as Tempo {version} in {milliseconds:.0} ms; connections kept: {connections}"
                    ))?;
                }
                RestartAnswer::Restarting => {
                    let reconnected = async {
                        while client.server_info().server_id == before {
                            tokio::time::sleep(Duration::from_millis(10)).await;
                        }
                    };
                    let waited = tokio::time::timeout(self.timeout, reconnected).await;
                    waited.ok().context("timed out: the broker has not come back")?;
                    output.line(format_args!("Restarted"))?;
                }
            }
            output.flush()
        })
    }
}
