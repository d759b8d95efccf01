//! A reader's last turn in one broker, and its beginning in the next.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tempo_core::time::Nanos;

use super::{Opener, Reader, Stage};
use crate::connection::Connection;
use crate::handover::format::{self, Inbound};
use crate::job::{Context, Task};
use crate::protocol::reply;
use crate::stats::Cause;
use crate::topics::Term;
use crate::transport::Socket;

/// What a reader leaves behind.
pub(crate) struct Remains {
    pub connection: Arc<Connection>,
    pub socket: Arc<Socket>,
    /// With nothing queued, since its drains have the most of that.
    pub inbound: Inbound,
    pub unqueued: Vec<(Term, Vec<u8>)>,
}

impl Reader {
    /// It `wake`s its drains, so that they hand over too.
    pub fn hand_over(&mut self, wake: impl Fn(&Task)) -> Remains {
        let (session, is_closing) = (&self.session, matches!(self.stage, Stage::Closing(_)));
        let stage = match &mut self.stage {
            Stage::Opening(it) => {
                format::Stage::Opening { greeting: it.greeting.take().map(Into::into) }
            }
            Stage::Reading => format::Stage::Reading,
            Stage::Finishing(cause, last_word) => {
                format::Stage::Finishing(*cause, last_word.map(|it| it.to_vec().into()))
            }
            Stage::Closing(closer) => format::Stage::Finishing(closer.cause, None),
        };
        let (unqueued, pings) = session.flows.hand_over(wake);
        let inbound = Inbound {
            stage,
            options: session.options,
            has_connected: session.has_connected,
            subscriptions: if is_closing { Vec::new() } else { session.subscriptions.hand_over() },
            queued: Vec::new(),
            // PINGs that wait are read again, behind all that is queued.
            unread: [&reply::PING.repeat(pings), self.input.unapplied()].concat().into(),
        };
        let (connection, socket) =
            (Arc::clone(&session.connection), Arc::clone(&self.input.socket));
        Remains { connection, socket, inbound, unqueued }
    }

    /// With a `dismissal`, it only sees out what was accepted. A handshake gets its `timeout` anew.
    pub fn resume(
        connection: Arc<Connection>,
        socket: Arc<Socket>,
        inbound: Inbound,
        dismissal: Option<Cause>,
        timeout: Nanos,
        cx: &mut Context,
    ) -> Self {
        let mut reader = Self::new(connection, socket, None, cx);
        let session = &mut reader.session;
        (session.options, session.has_connected) = (inbound.options, inbound.has_connected);
        session.connection.wants_headers.store(inbound.options.headers, Relaxed);
        for run in inbound.queued {
            session.flows.resume(&run, &session.connection, cx);
            session.seal(cx);
        }
        if let Some(cause) = dismissal {
            reader.stage = Stage::Finishing(cause, None);
            return reader;
        }
        for subscription in &inbound.subscriptions {
            session.subscriptions.resume(&session.connection, subscription, cx);
        }
        reader.input.begin_with(inbound.unread.into_vec(), cx);
        reader.stage = match inbound.stage {
            format::Stage::Opening { greeting } => {
                let greeting = greeting.map(|line| line.into_vec());
                Stage::Opening(Box::new(Opener { greeting, deadline: cx.now + timeout }))
            }
            format::Stage::Reading => Stage::Reading,
            // Last words are otherwise constants. This keeps a line for each client caught just then.
            format::Stage::Finishing(cause, word) => {
                Stage::Finishing(cause, word.map(|it| &*it.into_vec().leak()))
            }
        };
        reader
    }
}
