//! Publishes the broker's own messages, as unreserved traffic.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tempo_core::{Flow, Next, time};

use crate::budget::Budget;
use crate::connection::Connection;
use crate::dispatch::{Courier, Router};
use crate::hub::Hub;
use crate::job::{Context, Kind, Task};
use crate::protocol::{Options, Publish};
use crate::stats::{Counter, Intake};
use crate::topics::Topics;
use crate::worker::Scratch;

/// The bytes that may wait for the workers.
const CAPACITY: usize = 4 << 20;
/// How often a thread that has filled the queue looks for room.
const RETRY: Duration = Duration::from_millis(1);

/// The end at which a thread other than a worker hands messages in.
pub(crate) struct Outgoing {
    queue: Arc<Flow<OwnMessage>>,
    herald: Task,
    pub published: Counter,
}

/// The job of routing them.
pub(crate) struct Herald {
    queue: Arc<Flow<OwnMessage>>,
    publisher: Arc<Connection>,
    courier: Courier,
}

/// A `PUB`.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct OwnMessage {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    subject_len: usize,
    line_len: usize,
    only_for: Option<u64>,
}

impl Outgoing {
    pub fn new(topics: &Topics, buffers: &Arc<Budget>) -> Self {
        let queue = Arc::new(Flow::new(CAPACITY));
        let herald = Herald {
            queue: Arc::clone(&queue),
            publisher: Connection::of_the_broker(buffers),
            courier: Courier::default(),
        };
        let herald = topics.unreserved_task(Kind::Announce(Box::new(herald)));
        Self { queue, herald, published: Counter::default() }
    }

    pub fn publish(&self, subject: &[u8], payload: &[u8], only_for: Option<u64>, hub: &Hub) {
        self.queue(OwnMessage::new(subject, payload, only_for), hub);
    }

    pub fn is_empty(&self) -> bool {
        self.queue.weight() == 0
    }

    /// Takes out those that have not been routed.
    pub fn hand_over(&self) -> Vec<OwnMessage> {
        std::iter::from_fn(|| self.queue.pop()).collect()
    }

    pub fn queue(&self, mut frame: OwnMessage, hub: &Hub) {
        let weight = frame.bytes.len() + size_of::<OwnMessage>();
        self.published.add(1);
        hub.shutdown.source_began();
        while let Err(refused) = self.queue.push(frame, weight) {
            if hub.scheduler.is_stopped() {
                return;
            }
            frame = refused;
            thread::sleep(RETRY);
        }
        hub.scheduler.wake(&self.herald, time::now());
    }
}

impl Herald {
    pub fn run(&mut self, scratch: &mut Scratch, cx: &mut Context) -> Next {
        if !self.courier.resume(cx) {
            return Next::Again;
        }
        while !cx.is_over()
            && let Some(frame) = self.queue.pop()
        {
            self.route(&frame, scratch, cx);
            self.courier.press_on(cx);
            cx.hub.shutdown.source_ended();
        }
        let next = if cx.is_over() { Next::Again } else { Next::Wait };
        self.courier.conclude(next, false, cx)
    }

    fn route(&mut self, frame: &OwnMessage, scratch: &mut Scratch, cx: &mut Context) {
        let (message, mut intake) = (frame.message(), Intake::default());
        intake.add(&message, 1, false);
        cx.topic.count_received(&intake, &self.publisher, cx.now);
        let (options, term) = (Options::default(), cx.topic.term);
        let mut router = Router::new(&self.publisher, options, term, None, &mut scratch.desk, cx);
        if let Some(client) = frame.only_for {
            router.confine_to(client);
        }
        router.publish(&message, &frame.bytes, cx);
        router.commit(&mut self.courier, cx);
    }
}

impl OwnMessage {
    const VERB: &[u8] = b"PUB ";

    fn new(subject: &[u8], payload: &[u8], only_for: Option<u64>) -> Self {
        let size = format!(" {}\r\n", payload.len());
        Self {
            bytes: [Self::VERB, subject, size.as_bytes(), payload, b"\r\n"].concat(),
            subject_len: subject.len(),
            line_len: Self::VERB.len() + subject.len() + size.len(),
            only_for,
        }
    }

    fn message(&self) -> Publish<'_> {
        let (line, body) = self.bytes.split_at(self.line_len);
        let subject = &line[Self::VERB.len()..][..self.subject_len];
        Publish { line, subject, reply: None, header_len: None, body }
    }
}
