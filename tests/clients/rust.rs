//! The scenarios with async-nats.

use async_nats::{Client, ConnectOptions, Event, HeaderMap, RequestErrorKind, Subscriber};
use futures_util::StreamExt;
use tokio::sync::mpsc;

use crate::support::{PATIENCE, Server};

const COUNT: usize = 100;

/// Connects a sender and a receiver to a new broker, and gives `scenario` a limited time with them.
async fn run(scenario: impl AsyncFnOnce(Client, Client)) {
    let server = Server::tempo().start();
    let connect = async || patient().connect(server.url()).await.unwrap();
    let scenario = scenario(connect().await, connect().await);
    tokio::time::timeout(PATIENCE, scenario).await.unwrap();
}

fn patient() -> ConnectOptions {
    ConnectOptions::new().connection_timeout(PATIENCE).request_timeout(Some(PATIENCE))
}

/// Waits until the broker has acted on what was sent. This client's `flush` only writes it.
async fn round_trip(client: &Client) {
    let error = client.request("nobody", "".into()).await.unwrap_err();
    assert_eq!(error.kind(), RequestErrorKind::NoResponders);
}

fn numbers() -> Vec<String> {
    (0..COUNT).map(|number| number.to_string()).collect()
}

async fn publish_numbers(client: &Client, subject: &'static str) {
    for number in numbers() {
        client.publish(subject, number.into()).await.unwrap();
    }
    round_trip(client).await;
}

async fn payloads(subscriber: Subscriber) -> Vec<String> {
    subscriber.map(|message| String::from_utf8(message.payload.into()).unwrap()).collect().await
}

/// Drains a client, and returns all that its subscriber got.
async fn drained(client: &Client, subscriber: Subscriber) -> Vec<String> {
    // This client's `drain` does not wait for its PONG, so it would drop messages still on their way.
    round_trip(client).await;
    client.drain().await.unwrap();
    payloads(subscriber).await
}

#[tokio::test]
async fn publish_subscribe() {
    run(async |sender, receiver| {
        let mut orders = receiver.subscribe("orders.*").await.unwrap();
        orders.unsubscribe_after(COUNT as u64 + 1).await.unwrap();
        round_trip(&receiver).await;
        let largest = "x".repeat(sender.server_info().max_payload);
        sender.publish("invoices.eu", "not an order".into()).await.unwrap();
        publish_numbers(&sender, "orders.eu").await;
        sender.publish("orders.eu", largest.clone().into()).await.unwrap();
        assert!(payloads(orders).await == [numbers(), vec![largest]].concat());
    })
    .await;
}

#[tokio::test]
async fn request_reply() {
    run(async |sender, receiver| {
        let mut requests = receiver.subscribe("shout").await.unwrap();
        round_trip(&receiver).await;
        let respond = async {
            let request = requests.next().await.unwrap();
            let answer = request.payload.to_ascii_uppercase();
            receiver.publish(request.reply.unwrap(), answer.into()).await.unwrap();
        };
        let (answer, ()) = tokio::join!(sender.request("shout", "hello".into()), respond);
        assert_eq!(answer.unwrap().payload, "HELLO");
    })
    .await;
}

#[tokio::test]
async fn queue_groups() {
    run(async |sender, receiver| {
        let join =
            async |client: &Client| client.queue_subscribe("jobs", "workers".into()).await.unwrap();
        let (near, far) = (join(&sender).await, join(&receiver).await);
        round_trip(&receiver).await;
        publish_numbers(&sender, "jobs").await;
        let shares = [drained(&sender, near).await, drained(&receiver, far).await];
        assert!(shares.iter().all(|share| !share.is_empty()));
        let mut all = shares.concat();
        all.sort_by_key(|number| number.parse::<usize>().unwrap());
        assert_eq!(all, numbers());
    })
    .await;
}

#[tokio::test]
async fn headers() {
    run(async |sender, receiver| {
        let mut traced = receiver.subscribe("traced").await.unwrap();
        round_trip(&receiver).await;
        let mut sent = HeaderMap::new();
        sent.append("Trace-Id", "7");
        sent.append("Trace-Id", "8");
        sender.publish_with_headers("traced", sent.clone(), "body".into()).await.unwrap();
        let message = traced.next().await.unwrap();
        assert_eq!((message.headers, message.payload), (Some(sent), "body".into()));
    })
    .await;
}

#[tokio::test]
async fn drain() {
    run(async |sender, receiver| {
        let work = receiver.subscribe("work").await.unwrap();
        round_trip(&receiver).await;
        publish_numbers(&sender, "work").await;
        assert_eq!(drained(&receiver, work).await, numbers());
    })
    .await;
}

#[tokio::test]
async fn reconnect() {
    let mut server = Server::tempo().start();
    let (events, mut seen) = mpsc::unbounded_channel();
    let options = patient().event_callback(move |event| {
        let _ = events.send(event);
        async {}
    });
    let receiver = options.connect(server.url()).await.unwrap();
    let scenario = async {
        let mut news = receiver.subscribe("news").await.unwrap();
        round_trip(&receiver).await;
        server.restart();
        for awaited in [Event::Disconnected, Event::Connected] {
            while seen.recv().await.unwrap() != awaited {}
        }
        round_trip(&receiver).await;
        let sender = patient().connect(server.url()).await.unwrap();
        sender.publish("news", "back".into()).await.unwrap();
        assert_eq!(news.next().await.unwrap().payload, "back");
    };
    tokio::time::timeout(PATIENCE, scenario).await.unwrap();
}
