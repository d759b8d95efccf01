//! The end of a connection whose input has all been routed.

use mio::net::TcpStream;
use tempo_core::Next;
use tempo_core::time::{Nanos, nanos};

use super::session::Session;
use crate::connection::Connection;

use crate::job::Context;
use crate::stats::Cause;
use crate::topics::TopicId;
use crate::transport::read_plain;

/// How often to look whether a client that is being written out has stopped reading.
const CHECK_INTERVAL: Nanos = 100_000_000;
/// Closing a socket that gets more input resets it, and the client loses what it has not received
/// yet. So it has this long to close first.
const LINGER: Nanos = 500_000_000;
const SLOW_LINGER: Nanos = 3_000_000_000;

pub(super) struct Closer {
    pub cause: Cause,
    /// Whether the client has closed its side.
    has_left: bool,
    /// Whether it had a backlog, and so may need long for what the kernel still holds.
    is_slow: bool,
    /// Set once all output has been written or given up.
    linger_until: Option<Nanos>,
}

impl Closer {
    pub fn new(cause: Cause) -> Self {
        Self { cause, has_left: cause == Cause::ClientLeft, is_slow: false, linger_until: None }
    }

    pub fn run(
        &mut self,
        session: &mut Session,
        socket: &TcpStream,
        buffer: &mut [u8],
        cx: &mut Context,
    ) -> Next {
        let (shutdown, connection) = (&cx.hub.shutdown, &*session.connection);
        if self.cause == Cause::Shutdown && !shutdown.is_flushing() {
            // Others may still be publishing to it.
            return Next::Wait;
        }
        connection.output().outbox.seal();
        // Input is thrown away, so that a client that writes before it reads gets to read.
        if !self.has_left && connection.input.is_signalled() {
            let read = connection.input.read(|| read_plain(socket, buffer));
            self.has_left = read.map(|received| cx.spend(received.cost)).is_err();
        }
        // At a shutdown the whole table goes at once instead.
        if !shutdown.is_flushing() && !session.subscriptions.remove_all(cx) {
            return Next::Again;
        }
        if self.linger_until.is_none() && self.end_output(connection, cx) {
            let linger = if self.is_slow { SLOW_LINGER } else { LINGER };
            self.linger_until = Some(cx.now + linger);
        }
        let wake_at = self.linger_until.unwrap_or(cx.now + CHECK_INTERVAL);
        if self.linger_until.is_some()
            && (self.has_left || cx.now >= wake_at || shutdown.is_aborting())
        {
            cx.hub.connections.write().remove(connection.slot);
            return Next::Done;
        }
        let has_input = !self.has_left && connection.input.is_signalled();
        if has_input { Next::Again } else { cx.sleep_until(wake_at) }
    }

    /// Closes the output if it has all been written, or never will be.
    fn end_output(&mut self, connection: &Connection, cx: &Context) -> bool {
        let output = connection.output();
        let stalled_for = output.outbox.backlog(TopicId::UNRESERVED, cx.now).stalled_for;
        self.is_slow |= stalled_for.is_some() && output.outbox.closed_for().is_none();
        let is_over = output.outbox.is_drained()
            || cx.hub.shutdown.is_aborting()
            || (self.cause != Cause::Shutdown
                && stalled_for >= Some(nanos(cx.limits().write_deadline)));
        drop(output);
        if is_over {
            connection.disconnect(self.cause, cx);
        }
        is_over
    }
}
