//! `tempo topic`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::Client;
use clap::{ArgGroup, Args, Subcommand};
use indicatif::HumanCount;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempo_broker::{Page, Removal, Verdict};

use super::arguments::{self, Server};
use super::output::Output;
use super::{client, topic_table};

/// Add, check, remove or list the topics of a running broker
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Topic {
    #[command(subcommand)]
    action: Action,

    /// Print the broker's answer as JSON
    #[arg(long, global = true)]
    json: bool,

    /// How long to wait for an answer
    #[arg(long, global = true, value_name = "DURATION", default_value = "10s")]
    #[arg(value_parser = arguments::timeout)]
    timeout: Duration,

    #[command(flatten)]
    server: Server,
}

const EXAMPLES: &str = "\
The exit status is 1 if the broker refuses.

Examples:
  tempo topic add orders 'orders.>' --share 20
  tempo topic check prices 'prices.*' --rate 200000 --size 256 --fanout 4
  tempo topic list
  tempo topic remove orders";

#[derive(Subcommand)]
enum Action {
    /// Add a topic, if it fits
    Add(Definition),
    /// Say whether a topic would be added, and change nothing
    Check(Definition),
    /// Remove a topic that was added at run time
    Remove {
        /// The topic's name
        name: String,
    },
    /// Print every topic, with its share and headroom
    List,
}

/// The body of a request. The broker reads and checks the values, as it does those of a file.
#[derive(Args, Serialize)]
#[command(group = ArgGroup::new("reservation").args(["share", "rate"]).required(true).multiple(true))]
struct Definition {
    /// The topic's name
    name: String,

    /// The patterns that select its messages, such as 'orders.>'
    #[arg(required = true)]
    subjects: Vec<String>,

    /// Reserve this percentage of the workers' time; beside --rate, at least this
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    share: Option<f64>,

    /// Reserve what it takes to carry this many messages a second
    #[arg(long, value_name = "N", requires = "size", value_parser = number)]
    rate: Option<f64>,

    /// The size of each message, such as 256 or 4KiB
    #[arg(long, value_name = "BYTES", requires = "rate")]
    size: Option<String>,

    /// The subscribers that get each message [default: 1]
    #[arg(long, value_name = "N", requires = "rate")]
    fanout: Option<usize>,

    /// The connections that publish [default: 1]
    #[arg(long, value_name = "N", requires = "rate")]
    publishers: Option<usize>,

    /// The size of each subscriber's reply, if the messages are requests
    #[arg(long, value_name = "BYTES", requires = "rate")]
    reply_size: Option<String>,

    /// Every message has the same subject and size
    #[arg(long, requires = "rate")]
    uniform: bool,

    /// Whether any of its clients use TLS [default: if the broker has it]
    #[arg(long, value_name = "BOOL", requires = "rate")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    tls: Option<bool>,

    /// Whether any of its clients use WebSocket [default: if the broker has a port for it]
    #[arg(long, value_name = "BOOL", requires = "rate")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    websocket: Option<bool>,

    /// Slow its publishers to at most this many messages a second
    #[arg(long, value_name = "N", value_parser = number)]
    rate_limit: Option<f64>,

    /// Slow its publishers to at most this bandwidth, such as 10MB/s
    #[arg(long, value_name = "BANDWIDTH")]
    bandwidth_limit: Option<String>,

    /// Do not carry the replies to its requests in this topic
    #[arg(long = "no-replies", action = clap::ArgAction::SetFalse)]
    replies: bool,

    /// At a subscriber's full backlog: auto, wait, disconnect or drop-oldest
    #[arg(long, value_name = "POLICY", default_value = "auto")]
    when_slow: String,
}

impl Topic {
    /// Asks the broker, prints its answer, and fails if that is no.
    pub fn run(self) -> Result<()> {
        client::run(&self.server, async |client| match &self.action {
            Action::Add(topic) => self.admit(&client, "add", topic).await,
            Action::Check(topic) => self.admit(&client, "check", topic).await,
            Action::Remove { name } => self.remove(&client, name).await,
            Action::List => self.list(&client).await,
        })
    }

    async fn admit(&self, client: &Client, verb: &str, topic: &Definition) -> Result<()> {
        let verdict: Verdict = self.ask(client, verb, json!(topic)).await?;
        let (name, reason) = (&topic.name, &verdict.reason);
        let tense = if verb == "add" { "is" } else { "would be" };
        let printed = self.print(&verdict, |output| {
            if verdict.admitted {
                output.line(format_args!("Topic {name:?} {tense} admitted: {reason}"))?;
                if let Some(most) = verdict.max_rate.map(HumanCount) {
                    output.line(format_args!("The highest rate that fits is {most} a second"))?;
                }
            }
            Ok(())
        });
        ensure!(verdict.admitted, "topic {name:?} {tense} refused: {reason}");
        printed
    }

    async fn remove(&self, client: &Client, name: &str) -> Result<()> {
        let removal: Removal = self.ask(client, "remove", json!({ "name": name })).await?;
        let printed = self.print(&removal, |output| match removal.removed {
            true => output.line(format_args!("Topic {name:?} is removed")),
            false => Ok(()),
        });
        ensure!(removal.removed, "{}", removal.reason);
        printed
    }

    async fn list(&self, client: &Client) -> Result<()> {
        let mut all: Page = self.ask(client, "list", json!({})).await?;
        while all.more
            && let Some(last) = all.topics.last()
        {
            let mut page: Page = self.ask(client, "list", json!({ "after": last.name })).await?;
            all.topics.append(&mut page.topics);
            page.topics = all.topics;
            all = page;
        }
        self.print(&all, |output| topic_table::print(output, &all.topics, all.unreserved_share))
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        client: &Client,
        verb: &str,
        body: Value,
    ) -> Result<T> {
        client::ask(client, &self.server, &format!("$TEMPO.topic.{verb}"), body, self.timeout).await
    }

    fn print(
        &self,
        answer: &impl Serialize,
        in_words: impl FnOnce(&mut Output) -> Result<()>,
    ) -> Result<()> {
        let mut output = Output::stdout();
        if self.json { output.json(answer) } else { in_words(&mut output) }?;
        output.flush()
    }
}

fn percentage(text: &str) -> Result<f64> {
    number(text.trim_end_matches('%'))
}

fn number(text: &str) -> Result<f64> {
    let number = text.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
    number.context("expected a plain number, such as 20 or 200000")
}
