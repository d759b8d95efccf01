//! Runs a command that receives messages, on the official NATS client.

use std::error::Error;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_nats::{Client, ConnectErrorKind, Event, RequestErrorKind};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempo_broker::Verdict;
use tokio::sync::mpsc;

use super::arguments::Server;
use super::output::note;

/// async-nats drops what does not fit here. It reads at most 8 MiB before it lets the command
/// empty the queue, and that is fewer messages than this.
const QUEUE_MESSAGES: usize = 1 << 20;

/// Connects, and runs `command` until it ends or the broker reports an error.
///
/// The command and the connection share one thread. While the command is blocked on its output
/// nothing is read, so the backlog stays with the broker, which has a policy for it.
#[tokio::main(flavor = "current_thread")]
pub async fn run(server: &Server, command: impl AsyncFnOnce(Client) -> Result<()>) -> Result<()> {
    let (sender, events) = mpsc::unbounded_channel();
    let mut options = server.login.choose(&server.address)?.options()?;
    if server.insists_on_tls() {
        options = options.require_tls(true).tls_client_config(server.tls.config()?);
    }
    if server.tls.tlsfirst {
        options = options.tls_first();
    }
    let client = options
        .name("tempo")
        .subscription_capacity(QUEUE_MESSAGES)
        .event_callback(move |event| {
            // The receiver is gone only once the command has ended.
            let _ = sender.send(event);
            async {}
        })
        .connect(&server.address)
        .await
        .map_err(|error| match (error.kind(), error.source()) {
            (ConnectErrorKind::Io | ConnectErrorKind::Dns, Some(cause)) => {
                server.unreachable(cause)
            }
            _ => server.unreachable(&error),
        })?;

    tokio::select! {
        // Unconstrained, so that the command may empty its queue before more is read.
        outcome = tokio::task::unconstrained(command(client)) => outcome,
        outcome = watch(server, events) => outcome,
    }
}

async fn watch(server: &Server, mut events: mpsc::UnboundedReceiver<Event>) -> Result<()> {
    let mut interrupted = false;
    while let Some(event) = events.recv().await {
        match event {
            Event::Disconnected => {
                interrupted = true;
                note(format_args!("Lost the connection to {server}; reconnecting"));
            }
            Event::Connected if interrupted => note(format_args!("Reconnected to {server}")),
            Event::SlowConsumer(_) => {
                bail!("messages were lost: they came faster than they could be printed")
            }
            Event::ServerError(error) => {
                return Err(refusal(error.to_string().trim_start_matches("nats: ")));
            }
            _ => {}
        }
    }
    bail!("the connection to {server} was closed")
}

/// Makes a request of the broker itself.
pub async fn ask<T: DeserializeOwned>(
    client: &Client,
    server: &Server,
    subject: &str,
    body: Value,
    timeout: Duration,
) -> Result<T> {
    let limit = humantime::format_duration(timeout);
    let request = async_nats::Request::new().payload(body.to_string().into());
    let request = request.timeout(Some(timeout));
    let reply = client.send_request(subject.to_owned(), request).await;
    let reply = reply.map_err(|error| match error.kind() {
        RequestErrorKind::NoResponders => anyhow!("the broker at {server} is not Tempo"),
        RequestErrorKind::TimedOut => anyhow!("timed out: no answer within {limit}"),
        _ => anyhow!("{error}"),
    })?;
    serde_json::from_slice(&reply.payload).map_err(|error| {
        // A request that the broker cannot take at all gets a verdict, whatever it asked.
        match serde_json::from_slice::<Verdict>(&reply.payload) {
            Ok(verdict) => refusal(&verdict.reason),
            Err(_) => anyhow!("cannot understand the broker at {server}: {error}"),
        }
    })
}

/// The error for an `-ERR` from the broker.
pub fn refusal(text: &str) -> anyhow::Error {
    anyhow!("the broker refused: {text}")
}
