//! Takes clients' requests to the control thread. A worker never waits for it.
//!
//! Connections are spread over trays, each with its own bound, and the trays are served in turn. So
//! a flood of requests fills one tray, and delays another's request by one of its own.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Release};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempo_core::{Flow, rcu};

use crate::connection::Connection;
use crate::protocol::Publish;

const TRAYS: usize = 64;
/// The bytes that wait in one tray: over a thousand usual requests.
const TRAY_SIZE: usize = 512 << 10;
/// What a request weighs beyond its bytes.
const OVERHEAD: usize = 256;

const BUSY: &str = r#"{"admitted":false,"error":"busy","reason":"too many requests are waiting; try again when the earlier ones have been answered"}"#;
const TOO_LARGE: &str =
    r#"{"admitted":false,"error":"too_large","reason":"a request must be under 512 KiB"}"#;

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Request {
    pub subject: Vec<u8>,
    pub reply: Option<Vec<u8>>,
    /// The asker's id, if it may not publish to `reply`. The broker must not do that for it.
    pub only_for: Option<u64>,
    pub is_over_tls: bool,
    /// The payload, without headers.
    pub body: Vec<u8>,
}

pub(crate) struct Mailbox {
    trays: [Flow<Request>; TRAYS],
    bell: SyncSender<()>,
    is_interrupted: AtomicBool,
    /// No worker takes this lock.
    taker: Mutex<Taker>,
}

struct Taker {
    bell: Receiver<()>,
    next_tray: usize,
}

impl Default for Mailbox {
    fn default() -> Self {
        let (bell, ringing) = mpsc::sync_channel(1);
        Self {
            trays: std::array::from_fn(|_| Flow::new(TRAY_SIZE)),
            bell,
            is_interrupted: AtomicBool::new(false),
            taker: Mutex::new(Taker { bell: ringing, next_tray: 0 }),
        }
    }
}

impl Mailbox {
    /// Queues a request, or returns the answer that turns it away.
    pub fn post(&self, sender: &Connection, message: &Publish) -> Result<(), &'static str> {
        let (tray, weight) = (&self.trays[sender.id() as usize % TRAYS], message.len() + OVERHEAD);
        if weight > TRAY_SIZE {
            return Err(TOO_LARGE);
        }
        // Asked first as well, so that a flood is not copied only to be refused.
        if tray.weight() + weight > TRAY_SIZE {
            return Err(BUSY);
        }
        let is_denied = |reply| {
            let pass = sender.pass.as_ref();
            pass.is_some_and(|pass| {
                pass.rights(&rcu::pin()).is_none_or(|it| !it.may_publish(reply))
            })
        };
        let request = Request {
            subject: message.subject.to_vec(),
            // The answer comes from the broker, so such a subject would let a client forge events.
            reply: message.reply.filter(|reply| !super::owns(reply)).map(<[u8]>::to_vec),
            only_for: message.reply.is_some_and(is_denied).then(|| sender.id()),
            is_over_tls: sender.is_over_tls(),
            body: message.payload().to_vec(),
        };
        tray.push(request, weight).map_err(|_| BUSY)?;
        self.ring();
        Ok(())
    }

    /// The next request, unless `timeout` or an [interruption](Self::interrupt) comes first.
    pub fn take(&self, timeout: Duration) -> Option<Request> {
        let (mut taker, began) = (self.taker.lock(), Instant::now());
        while !self.is_interrupted.swap(false, AcqRel) {
            for _ in 0..TRAYS {
                taker.next_tray = (taker.next_tray + 1) % TRAYS;
                if let Some(request) = self.trays[taker.next_tray].pop() {
                    return Some(request);
                }
            }
            taker.bell.recv_timeout(timeout.saturating_sub(began.elapsed())).ok()?;
        }
        None
    }

    /// Makes the current call of [`take`](Self::take), or else the next, return at once.
    pub fn interrupt(&self) {
        self.is_interrupted.store(true, Release);
        self.ring();
    }

    /// Takes out the requests that wait, each with its tray.
    pub fn hand_over(&self) -> Vec<(usize, Request)> {
        let trays = self.trays.iter().enumerate();
        trays
            .flat_map(|(place, tray)| std::iter::from_fn(move || Some((place, tray.pop()?))))
            .collect()
    }

    pub fn resume(&self, requests: Vec<(usize, Request)>) {
        for (place, request) in requests {
            // They fitted before, and what weighs nothing always does.
            _ = self.trays[place % TRAYS].push(request, 0);
        }
    }

    fn ring(&self) {
        // It fails only if the bell is ringing already.
        let _ = self.bell.try_send(());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Budget;

    fn post(mailbox: &Mailbox, id: u64, body: &[u8]) -> Result<(), &'static str> {
        let sender = Connection::new(id, 0, ([127, 0, 0, 1], 1).into(), None, &Budget::new(0), 0);
        let (subject, header_len) = (b"$TEMPO.topic.list", Some(1));
        mailbox.post(&sender, &Publish { line: &[], subject, reply: None, header_len, body })
    }

    #[test]
    fn a_flood_is_bounded_and_delays_another_request_by_one_of_its_own() {
        let mailbox = Mailbox::default();
        let taken = (0..TRAY_SIZE).take_while(|_| post(&mailbox, 1, b"-flood\r\n").is_ok()).count();
        assert!((1000..TRAY_SIZE / OVERHEAD).contains(&taken));
        post(&mailbox, 2, b"-other\r\n").unwrap();
        let bodies = std::iter::from_fn(|| mailbox.take(Duration::ZERO)).map(|it| it.body);
        let bodies = Vec::from_iter(bodies);
        assert_eq!((bodies.len(), &bodies[1][..]), (taken + 1, &b"other"[..]));
    }

    #[test]
    fn an_interruption_is_not_lost_and_loses_no_request() {
        let mailbox = Mailbox::default();
        post(&mailbox, 1, b"-\r\n").unwrap();
        mailbox.interrupt();
        assert!(mailbox.take(Duration::MAX).is_none());
        assert!(mailbox.take(Duration::MAX).is_some());
    }
}
