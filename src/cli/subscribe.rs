//! `tempo sub`.

use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::{Client, Message, Subscriber};
use clap::Args;
use futures_util::{FutureExt, StreamExt};
use humantime::format_duration;

use super::arguments::{self, Server};
use super::client;
use super::output::{Output, Style, note};

/// Print the messages on a subject
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Subscribe {
    /// The subject; `*` matches one token and a final `>` the rest (quote them from the shell)
    #[arg(value_parser = arguments::pattern)]
    subject: String,

    /// Join a queue group: each message goes to one of its members
    #[arg(short, long, value_name = "GROUP")]
    queue: Option<String>,

    /// Exit after this many messages
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<NonZeroU64>,

    /// Fail if no message arrives for this long, such as 500ms or 5s
    #[arg(long, value_name = "DURATION", value_parser = arguments::timeout)]
    timeout: Option<Duration>,

    /// Print only the bodies, byte for byte, each followed by a newline
    #[arg(short, long)]
    raw: bool,

    #[command(flatten)]
    server: Server,
}

const EXAMPLES: &str = "\
Examples:
  tempo sub 'orders.>'
  tempo sub jobs --queue workers --raw | ./process-jobs
  tempo sub deploy.done --count 1 --timeout 5m";

impl Subscribe {
    /// Prints messages until the count is reached, or for ever.
    pub fn run(self) -> Result<()> {
        client::run(&self.server, async |client| {
            let mut subscriber = self.subscribe(&client).await?;
            note(format_args!("Listening on {}", self.subject));

            let style = if self.raw { Style::Raw } else { Style::Full };
            let mut output = Output::stdout();
            while let Some(message) = self.next(&mut subscriber, &mut output).await? {
                output.message(&message, style)?;
            }
            output.flush()
        })
    }

    async fn subscribe(&self, client: &Client) -> Result<Subscriber> {
        let subject = self.subject.clone();
        let mut subscriber = match self.queue.clone() {
            Some(group) => client.queue_subscribe(subject, group).await?,
            None => client.subscribe(subject).await?,
        };
        if let Some(count) = self.count {
            // The broker counts too, so that a queue group's later messages go to other members.
            subscriber.unsubscribe_after(count.get()).await?;
        }
        client.flush().await?;
        Ok(subscriber)
    }

    /// Flushes the output only before waiting, so that a burst costs few writes.
    async fn next(
        &self,
        subscriber: &mut Subscriber,
        output: &mut Output,
    ) -> Result<Option<Message>> {
        if let Some(ready) = subscriber.next().now_or_never() {
            return Ok(ready);
        }
        output.flush()?;
        let Some(limit) = self.timeout else {
            return Ok(subscriber.next().await);
        };
        let next = tokio::time::timeout(limit, subscriber.next()).await.ok();
        next.with_context(|| {
            format!("timed out: no message on {} for {}", self.subject, format_duration(limit))
        })
    }
}
