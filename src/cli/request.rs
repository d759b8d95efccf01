//! `tempo request`.

use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::{HeaderMap, RequestError, RequestErrorKind};
use clap::Args;
use humantime::format_duration;

use super::arguments::{self, Outgoing, Server};
use super::client;
use super::output::{Output, Style};

/// Send a request and print the first reply
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Request {
    #[command(flatten)]
    message: Outgoing,

    /// How long to wait for a reply
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = arguments::timeout)]
    timeout: Duration,

    /// Print only the reply's body, byte for byte, followed by a newline
    #[arg(short, long)]
    raw: bool,

    #[command(flatten)]
    server: Server,
}

const EXAMPLES: &str = "\
Examples:
  tempo request prices.quote ACME
  tempo request orders.create --raw --timeout 500ms < order.json";

impl Request {
    /// Sends the requests one after another, and stops at the first that gets no reply.
    pub fn run(self) -> Result<()> {
        let body = self.message.read_body()?;
        client::run(&self.server, async |client| {
            self.message.check_size(&body, client.max_payload())?;
            let mut headers = HeaderMap::new();
            for (name, value) in self.message.headers.iter().cloned() {
                headers.append(name, value);
            }
            let style = if self.raw { Style::Raw } else { Style::Reply };
            let mut output = Output::stdout();
            for _ in 0..self.message.count.get() {
                let request = async_nats::Request::new()
                    .headers(headers.clone())
                    .payload(body.clone().into())
                    .timeout(Some(self.timeout));
                let reply = client.send_request(self.message.subject.clone(), request).await;
                output.message(&reply.map_err(|error| self.explain(&error))?, style)?;
                output.flush()?;
            }
            Ok(())
        })
    }

    fn explain(&self, error: &RequestError) -> anyhow::Error {
        let (subject, limit) = (&self.message.subject, format_duration(self.timeout));
        match error.kind() {
            RequestErrorKind::NoResponders => {
                anyhow!("no responders: nobody subscribes to {subject}")
            }
            RequestErrorKind::TimedOut => {
                anyhow!("timed out: no reply on {subject} within {limit}")
            }
            _ => anyhow!("{error}"),
        }
    }
}
