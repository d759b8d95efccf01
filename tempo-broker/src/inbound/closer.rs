//! The end of a connection whose input has all been routed.

use std::sync::Arc;

use mio::net::TcpStream;
use tempo_core::time::{Nanos, nanos};
use tempo_core::{Next, rcu};

use crate::connection::Connection;
use crate::hub::Subscription;
use crate::job::{Context, cost};
use crate::stats::Cause;
use crate::topics::TopicId;

/// How often to look whether a client that is being written out has stopped reading.
const CHECK_INTERVAL: Nanos = 100_000_000;
/// Closing a socket that gets more input resets it, and the client loses what it has not received
/// yet. So it has this long to close first.
const LINGER: Nanos = 500_000_000;

pub(super) struct Closer {
    cause: Cause,
    subscriptions: Vec<Arc<Subscription>>,
    /// Whether the client has closed its side.
    has_left: bool,
    /// Set once all output has been written or given up.
    linger_until: Option<Nanos>,
}

impl Closer {
    pub fn new(cause: Cause, subscriptions: Vec<Arc<Subscription>>) -> Self {
        Self { cause, subscriptions, has_left: cause == Cause::ClientLeft, linger_until: None }
    }

    pub fn run(
        &mut self,
        connection: &Connection,
        socket: &TcpStream,
        buffer: &mut [u8],
        cx: &mut Context,
    ) -> Next {
        let shutdown = &cx.hub.shutdown;
        if self.cause == Cause::Shutdown && !shutdown.is_flushing() {
            // Others may still be publishing to it.
            return Next::Wait;
        }
        connection.output().outbox.seal();
        // Input is thrown away, so that a client that writes before it reads gets to read.
        if !self.has_left && connection.input.is_signalled() {
            let read = connection.input.read(socket, buffer);
            cx.spend(cost::SYSTEM_CALL + read.unwrap_or(0) / 2);
            self.has_left = read.is_none();
        }
        if !self.unsubscribe_some(cx) {
            return Next::Again;
        }
        let wake_at = match self.linger_until {
            Some(until) => until,
            None if self.end_output(connection, cx) => *self.linger_until.insert(cx.now + LINGER),
            None => cx.now + CHECK_INTERVAL,
        };
        if self.linger_until.is_some()
            && (self.has_left || cx.now >= wake_at || shutdown.is_aborting())
        {
            connection.spent.lock().clear();
            cx.hub.connections.write().remove(connection.slot);
            return Next::Done;
        }
        let has_input = !self.has_left && connection.input.is_signalled();
        if has_input { Next::Again } else { cx.sleep_until(wake_at) }
    }

    /// Returns whether none is left. At a shutdown the whole table goes at once instead.
    fn unsubscribe_some(&mut self, cx: &mut Context) -> bool {
        let pin = rcu::pin();
        while !cx.hub.shutdown.is_flushing()
            && let Some(subscription) = self.subscriptions.pop()
        {
            cx.hub.subscriptions.unsubscribe(&subscription, &pin);
            cx.spend(cost::SUBSCRIPTION);
            if cx.is_over() {
                return false;
            }
        }
        true
    }

    /// Closes the output if it has all been written, or never will be.
    fn end_output(&self, connection: &Connection, cx: &Context) -> bool {
        let output = connection.output();
        let stalled_for = output.outbox.backlog(TopicId::UNRESERVED, cx.now).stalled_for;
        let is_over = output.outbox.is_drained()
            || cx.hub.shutdown.is_aborting()
            || (self.cause != Cause::Shutdown
                && stalled_for >= Some(nanos(cx.hub.limits.write_deadline)));
        drop(output);
        if is_over {
            connection.disconnect(self.cause, cx);
        }
        is_over
    }
}
