//! Numbered messages whose contents can be checked, and floods.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::client::{Batch, Client, Message};
use crate::fixture::{Fixture, KIB, PATIENCE};

/// The size of the messages that make backlogs, and how many of them make a mebibyte.
pub const BULK: usize = 4 * KIB;
pub const PER_MIB: u64 = 256;

/// `size` bytes that begin with `number`, if there is room. The rest looks like protocol.
pub fn payload(number: u64, size: usize) -> Vec<u8> {
    let unit = [&number.to_le_bytes()[..], b"\r\nMSG a 1 0\r\n\r\nPING\r\n"].concat();
    let mut bytes = unit.repeat(size.div_ceil(unit.len()));
    bytes.truncate(size);
    bytes
}

impl Message {
    /// The number in its [`payload`], once all of that has been checked.
    pub fn number(&self) -> u64 {
        let number = u64::from_le_bytes(self.payload[..8].try_into().unwrap());
        assert!(self.payload == payload(number, self.payload.len()), "{number} is damaged");
        number
    }
}

pub fn numbers(messages: &[Message]) -> Vec<u64> {
    messages.iter().map(Message::number).collect()
}

impl Client {
    pub fn publish_bulk(&mut self, subject: &str, count: u64) {
        (0..count).for_each(|number| self.publish(subject, &payload(number, BULK)));
        self.send();
    }

    #[track_caller]
    pub fn expect_bulk(&mut self, count: u64) {
        for number in 0..count {
            assert_eq!(self.message().number(), number);
        }
    }

    /// Reads a message as a subscriber does that manages 16 MiB of bulk a second at best.
    pub fn dawdle(&mut self, messages_so_far: u64) -> Message {
        if messages_so_far.is_multiple_of(4) {
            thread::sleep(Duration::from_millis(1));
        }
        self.message()
    }
}

/// Empty messages under `topic`. They cost the broker far more than their publisher, because
/// each has another subject than the one before.
pub fn chatter(topic: &str) -> Batch {
    let mut batch = Batch::default();
    (0..8000).for_each(|n| batch.add(&format!("{topic}.{}", n % 10), None, &[], &[]));
    batch
}

pub fn bulk(subject: &str) -> Batch {
    let mut batch = Batch::default();
    (0..32).for_each(|number| batch.add(subject, None, &[], &payload(number, BULK)));
    batch
}

/// Publishers that send one batch over and over, as fast as the broker takes it.
pub struct Flood {
    is_over: Arc<AtomicBool>,
    publishers: Vec<JoinHandle<Client>>,
}

impl Flood {
    pub fn start(fixture: &Fixture, connections: usize, batch: Batch) -> Self {
        let (is_over, began) = (Arc::new(AtomicBool::new(false)), Instant::now());
        let clients: Vec<_> = (0..connections).map(|_| fixture.client()).collect();
        let spawn = |mut client: Client| {
            let (is_over, batch) = (Arc::clone(&is_over), batch.clone());
            thread::spawn(move || {
                while !is_over.load(Relaxed) && began.elapsed() < PATIENCE {
                    if !client.try_send(&batch) {
                        break;
                    }
                }
                client
            })
        };
        Self { publishers: clients.into_iter().map(spawn).collect(), is_over }
    }

    /// Lets each publisher finish the batch that it is sending.
    pub fn end(&self) {
        self.is_over.store(true, Relaxed);
    }

    /// Ends it, and returns once the broker has routed it all.
    pub fn finish(mut self) {
        self.end();
        self.publishers.drain(..).for_each(|publisher| publisher.join().unwrap().leave());
    }
}

impl Drop for Flood {
    fn drop(&mut self) {
        self.end();
    }
}
