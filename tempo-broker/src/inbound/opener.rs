//! The beginning of a connection that must shake hands before it is read.

use tempo_core::Next;
use tempo_core::time::Nanos;

use super::session::Session;
use crate::job::Context;
use crate::transport::{End, Socket};

pub(crate) struct Opener {
    /// What to say once the handshakes are over.
    pub greeting: Option<Vec<u8>>,
    pub deadline: Nanos,
}

impl Opener {
    /// Takes one step, which is one read's worth. Returns `None` once the connection is open.
    pub(super) fn run(
        &mut self,
        session: &mut Session,
        socket: &Socket,
        buffer: &mut [u8],
        cx: &mut Context,
    ) -> Result<Option<Next>, End> {
        let Session { connection, courier, .. } = session;
        let cannot_stay = socket.is_tls() && cx.hub.shutdown.handover_began().is_some();
        if cx.hub.shutdown.has_begun()
            || cannot_stay
            || connection.output().outbox.closed_for().is_some()
        {
            return Err(End::Left);
        }
        let mut is_open = false;
        connection.input.read(|| {
            let received;
            (is_open, received) = cx.as_unreserved(|| socket.shake_hands(buffer))?;
            Ok(received)
        })?;
        if is_open {
            self.greeting.iter().for_each(|line| courier.send_after_all(connection, line, cx));
            // Input may have come with the end of the handshake.
            connection.input.signal(false);
            return Ok(None);
        }
        if cx.now >= self.deadline {
            socket.give_up_handshake();
            return Err(End::Refused("its handshake timed out".into()));
        }
        let has_input = connection.input.is_signalled();
        Ok(Some(if has_input { Next::Again } else { cx.sleep_until(self.deadline) }))
    }
}
