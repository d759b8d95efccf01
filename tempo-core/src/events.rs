//! The scheduler ready-made for plain events: senders on one side, a handler on the other.

use std::sync::Arc;

use crate::sync::thread;
use crate::time::{self, Nanos};
use crate::{Flow, Next, Scheduler, Task, Topic};

/// Long enough to make the cost of choosing a turn small, and short against a period.
const TURN: Nanos = 50_000;

/// The job of handling one flow's events.
pub struct Events<E>(Arc<Flow<E>>);

/// The sending end of a flow. Its events are handled in order, one at a time.
pub struct Sender<E> {
    flow: Arc<Flow<E>>,
    task: Task<Events<E>>,
    topic: Topic<Events<E>>,
    scheduler: Scheduler<Events<E>>,
}

/// Why an event was not taken. It holds the event.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError<E> {
    /// The flow is at its capacity.
    #[error("the flow is full")]
    Full(E),
    /// The topic has been removed, or the scheduler stopped.
    #[error("the flow is closed")]
    Closed(E),
}

impl<E> Sender<E> {
    /// Queues `event`, without blocking.
    pub fn send(&self, event: E) -> Result<(), SendError<E>> {
        // Workers outstay every send under way. Even a finished send may depend on one that is
        // not, which has claimed the task or the topic and has yet to queue it.
        let pass = self.scheduler.0.gate.enter();
        if pass.is_none() || self.topic.is_removed() {
            return Err(SendError::Closed(event));
        }
        self.flow.push(event, 1).map_err(SendError::Full)?;
        self.scheduler.wake_with(&self.task, time::now);
        Ok(())
    }
}

impl<E> Scheduler<Events<E>> {
    /// Opens a flow in `topic` that holds up to `capacity` events.
    pub fn flow(&self, topic: &Topic<Events<E>>, capacity: usize) -> Sender<E> {
        let flow = Arc::new(Flow::new(capacity));
        let task = topic.task(Events(Arc::clone(&flow)));
        Sender { flow, task, topic: topic.clone(), scheduler: self.clone() }
    }

    /// Makes this thread a worker that passes events to `handle`. After [`stop`](Self::stop), the
    /// workers handle every event that was accepted, and this returns.
    pub fn work(&self, mut handle: impl FnMut(E)) {
        let worker = self.worker();
        loop {
            // Read first: every event accepted is then visible to `next_turn`.
            let all_sent = self.0.gate.is_deserted();
            let began = time::now();
            let Some(mut turn) = worker.next_turn(began) else {
                if all_sent {
                    return;
                } else if self.is_stopped() {
                    thread::yield_now();
                } else {
                    worker.park();
                }
                continue;
            };
            let mut now = began;
            let next = loop {
                if now - began >= TURN {
                    break Next::Again;
                }
                let Some(event) = turn.job().0.pop() else {
                    break Next::Wait;
                };
                handle(event);
                now = time::now();
            };
            turn.finish(next, now);
        }
    }
}
