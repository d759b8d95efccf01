//! Answers a request through Tempo with async-nats, the official NATS client.
//!
//! Start `tempo serve`, then:
//!
//! ```sh
//! cargo run --example client              # or: -- nats://127.0.0.1:4333
//! ```

use anyhow::{Context, Result};
use async_nats::{Client, Subscriber};
use futures_util::StreamExt;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or_else(|| "nats://127.0.0.1:4222".into());
    let client = async_nats::connect(&url).await.with_context(|| format!("no broker at {url}"))?;

    // Each order goes to one member of the queue group, however many join it.
    let orders = client.queue_subscribe("orders.*.create", "clerks".into()).await?;
    tokio::spawn(confirm(client.clone(), orders));

    let reply = client.request("orders.eu.create", "3 metronomes".into()).await?;
    println!("{}", String::from_utf8_lossy(&reply.payload));
    Ok(())
}

async fn confirm(client: Client, mut orders: Subscriber) -> Result<()> {
    while let Some(order) = orders.next().await {
        if let Some(reply) = order.reply {
            let text = format!("Confirmed: {}", String::from_utf8_lossy(&order.payload));
            client.publish(reply, text.into()).await?;
        }
    }
    Ok(())
}
