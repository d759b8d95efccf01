//! Gives a broker that has not begun to work the clients of an earlier one.

use std::net;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use bytes::Bytes;
use mio::net::TcpStream;

use super::Handover;
use super::format::{Client, Piece, Place, Purpose};
use crate::connection::Connection;
use crate::inbound::Reader;
use crate::job::{Context, Job, Kind};
use crate::outbound::{Chunk, LaneRules, call_writer};
use crate::protocol::FrameLimits;
use crate::stats::Cause;
use crate::topics::Topic;
use crate::transport::Transport;

/// `transports` are those of the new broker's ports.
pub(crate) fn unpack(handover: Handover, transports: &[Transport], cx: &mut Context) {
    let Handover { state, mut sockets } = handover;
    let (hub, table) = (cx.hub, cx.topics());
    let topics = (table.outline() == state.topics).then(|| Vec::from_iter(table.present()));
    if let Some(topics) = &topics {
        table.replies.resume(state.replies, |index| topics[index].id, cx.now);
    }
    let shared = state.shared.into_iter().map(|it| hub.buffers.hold(it.into_vec())).collect();
    let unpacker = Unpacker { transports, topics, shared };
    for (index, client) in state.clients {
        let socket = sockets[index].take().expect("each client has a socket of its own");
        unpacker.client(client, socket, cx);
    }
    hub.mailbox.resume(state.requests);
    state.own_messages.into_iter().for_each(|message| hub.outgoing.queue(message, hub));
}

impl Purpose {
    pub fn of(transport: &Transport) -> Self {
        if transport.is_websocket() { Self::WebSocket } else { Self::Clients }
    }
}

struct Unpacker<'a> {
    transports: &'a [Transport],
    /// `None` if they have changed. Then no new message may overtake a backlog, since its subject
    /// may have moved to another lane.
    topics: Option<Vec<&'a Topic>>,
    shared: Vec<Bytes>,
}

impl Unpacker<'_> {
    fn client(&self, client: Client, socket: OwnedFd, cx: &mut Context) {
        let (hub, is_websocket) = (cx.hub, client.websocket.is_some());
        let transport = self.transports.iter().find(|it| it.is_websocket() == is_websocket);
        let tcp = TcpStream::from_std(net::TcpStream::from(socket));
        let mut socket = Transport::resume(transport, tcp, client.websocket, &hub.buffers);
        let (pass, is_recognised) =
            hub.logins.resume(client.pass, client.inbound.has_connected, cx);
        // The new configuration may not let it in.
        let dismissal = match transport {
            Some(transport) if !transport.is_tls() => {
                (!is_recognised).then_some(Cause::LoginRevoked)
            }
            _ => Some(Cause::Restart),
        };

        let mut connections = hub.connections.write();
        let place = connections.vacant_entry();
        let watched = hub.reactor.watch(&mut socket.tcp, place.key());
        let socket = Arc::new(socket);
        let write_half = Some(Arc::clone(&socket));
        let connection =
            Connection::new(client.id, place.key(), client.peer, write_half, &hub.buffers, cx.now)
                .with_pass(pass);
        place.insert(Arc::clone(&connection));
        drop(connections);

        let Client { max_payload, max_control_line, .. } = client;
        connection.clearance.restore(FrameLimits { max_payload, max_control_line });
        if let Some(name) = client.name {
            connection.name.get_or_init(|| name.into());
        }
        if let Some(ledger) = &hub.ledger {
            ledger.open(&connection, is_websocket, cx.now);
        }
        if let Some(activity) = connection.activity() {
            activity.introduced(client.lang.as_deref(), client.version.as_deref());
        }
        client.backlog.into_iter().for_each(|piece| self.piece(piece, &connection, cx));
        let timeout = transport.map_or(0, |transport| transport.timeout);
        let reader =
            Reader::resume(Arc::clone(&connection), socket, client.inbound, dismissal, timeout, cx);
        connection.set_reader(Job::task(cx.topic, Kind::Read(Box::new(reader))));
        if let Some(cause) = client.closed_for.or(watched.err().map(|_| Cause::Restart)) {
            connection.disconnect(cause, cx);
        }
        connection.input.signal(false);
        cx.wake(connection.reader());
        call_writer(&connection, &mut connection.output(), cx.worker, cx.now);
    }

    fn piece(&self, piece: Piece, connection: &Connection, cx: &Context) {
        let Piece { place, own, shared, messages, has_answers } = piece;
        let shared = shared.map(|index| self.shared[index].clone()).unwrap_or_default();
        let chunk = Chunk { own: own.into_vec(), shared, messages, has_answers };
        let topic = match (place, &self.topics) {
            (Place::Wire(index) | Place::Lane(index), Some(topics)) => topics[index],
            _ => cx.topics().unreserved(),
        };
        topic.counters.copies.add(messages);
        let outbox = &mut connection.output().outbox;
        match (place, &self.topics) {
            (Place::Wire(_), _) | (_, None) => outbox.settle(topic.id, chunk),
            (Place::Fence, _) => _ = outbox.send_after_all(&chunk.own),
            (Place::Lane(_), _) => {
                let ticket = outbox.announce().expect("a new outbox is open");
                let rules = LaneRules::of(topic, topic.term, None);
                _ = outbox.deliver(ticket, rules, std::iter::once(chunk));
            }
        }
    }
}
