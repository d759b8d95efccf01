//! Runs a broker inside a program, with a share reserved for orders.
//!
//! ```sh
//! cargo run --example embedded
//! ```

use anyhow::{Context, Result};
use futures_util::StreamExt;
use tempo_broker::{Broker, Config, TopicConfig};

fn main() -> Result<()> {
    let broker = Broker::start(Config {
        port: 0, // any free one
        topics: vec![TopicConfig::new("orders", ["orders.>"], 20.0)],
        ..Config::default()
    })?;
    println!("The broker is at {}", broker.url());

    place_an_order(&broker.url())?;

    println!("{:#?}", broker.shutdown());
    Ok(())
}

/// The broker has its own threads. Only this client needs tokio.
#[tokio::main(flavor = "current_thread")]
async fn place_an_order(url: &str) -> Result<()> {
    let client = async_nats::connect(url).await?;
    let mut orders = client.subscribe("orders.>").await?;
    client.publish("orders.eu.created", "3 metronomes".into()).await?;

    let order = orders.next().await.context("the subscription ended")?;
    println!("{}: {}", order.subject, String::from_utf8_lossy(&order.payload));
    Ok(())
}
