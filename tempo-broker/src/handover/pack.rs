//! Takes a stopped broker apart.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use serde_bytes::ByteBuf;
use tempo_core::time::{self, nanos};
use tempo_core::{Next, rcu};

use super::Handover;
use super::format::{Client, Inbound, Piece, Place, Purpose, Stage, TopicIndex};
use crate::connection::Connection;
use crate::hub::Hub;
use crate::job::{Kind, Task};
use crate::outbound::{Chunk, Spot};
use crate::shutdown::{MAX_INTAKE, wake_everybody};
use crate::stats::Cause;
use crate::topics::{Table, Term, TopicId};

/// Stops accepting, and flushes and closes the clients on TLS, whose keys cannot be handed over.
pub(crate) fn dismiss_tls(hub: &Hub) {
    // The broker's own messages first, since one may tell a client why it is closed.
    let began = time::now();
    while !hub.outgoing.is_empty() && time::now() < began + MAX_INTAKE {
        thread::yield_now();
    }
    let now = time::now();
    hub.shutdown.begin_handover(now);
    // A client that is being accepted must be among those counted.
    rcu::synchronize();
    let deadline = now + nanos(hub.limits().shutdown_deadline);
    let leaving = hub.tls_connections();
    leaving.iter().for_each(|connection| hub.scheduler.wake(connection.reader(), now));
    // Nobody is accepted now, so a slot that is free stays so.
    for connection in leaving {
        while hub.connections.read().contains(connection.slot) && time::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Takes every job's last turn. The workers must have left.
pub(crate) fn pack(hub: &Hub, acceptor: &Task) -> Handover {
    let (mut handover, pin, now) = (Handover::default(), rcu::pin(), time::now());
    let (mut readers, mut runs) = (Vec::new(), HashMap::<u64, Vec<_>>::default());
    let worker = hub.scheduler.worker();
    wake_everybody(hub, acceptor);
    while let Some(mut turn) = worker.next_turn(now) {
        match &mut turn.job().kind {
            Kind::Accept(acceptor) => {
                handover.state.accepted = acceptor.accepted;
                for port in acceptor.ports.drain(..) {
                    let purpose = Purpose::of(&port.transport.read());
                    handover.add_listener(purpose, port.listener);
                }
            }
            Kind::Read(reader) => readers.push(reader.hand_over(|drain| worker.wake(drain, now))),
            Kind::Drain(drain) => {
                let (publisher, queued) = drain.hand_over();
                runs.entry(publisher).or_default().extend(queued);
            }
            // What these have to do lies with a connection or with the hub.
            Kind::Write(_) | Kind::Announce(_) | Kind::Check(_) => {}
        }
        turn.finish(Next::Done, now);
    }

    let mut packer = Packer::new(hub, hub.topics.table(&pin));
    for mut reader in readers {
        // A flow's runs are older than those that its reader still had, and the sort is stable.
        let mut queued: Vec<(Term, _)> = runs.remove(&reader.connection.id()).unwrap_or_default();
        queued.append(&mut reader.unqueued);
        queued.sort_by_key(|(term, _)| term.began);
        reader.inbound.queued = queued.into_iter().map(|(_, run)| ByteBuf::from(run)).collect();
        let mut client = packer.client(&reader.connection, reader.inbound);
        let socket = Arc::into_inner(reader.socket).expect("only its reader and output held it");
        if socket.is_tls() {
            abandon(&mut client, &reader.connection);
        } else {
            client.websocket = socket.hand_over();
        }
        // A lame duck has no acceptor to ask.
        handover.state.accepted = handover.state.accepted.max(client.id);
        let index = handover.add_socket(socket.tcp);
        handover.state.clients.push((index, client));
    }

    let state = &mut handover.state;
    state.topics = packer.topics.outline();
    state.replies = packer.topics.replies.hand_over(|id| packer.places.get(&id).copied(), now);
    state.shared = packer.shared.iter().map(|bytes| ByteBuf::from(&bytes[..])).collect();
    (state.memory, state.max_pending) = (hub.limits().memory, hub.limits().max_pending);
    state.salt = hub.logins.salt();
    state.requests = hub.mailbox.hand_over();
    state.own_messages = hub.outgoing.hand_over();
    handover
}

/// Leaves a client that is still on TLS only what needs no keys: the routing of what it has sent.
fn abandon(client: &mut Client, connection: &Connection) {
    let dropped: usize = client.backlog.drain(..).map(|piece| piece.messages).sum();
    if dropped > 0 {
        tracing::warn!(client = %connection, dropped, "Closed: {}", Cause::Restart);
    }
    let cause = *client.closed_for.get_or_insert(Cause::Restart);
    client.inbound.stage = Stage::Finishing(cause, None);
    client.inbound.subscriptions.clear();
}

struct Packer<'a> {
    hub: &'a Hub,
    topics: &'a Table,
    places: HashMap<TopicId, TopicIndex>,
    /// Holding them keeps their addresses from being used again.
    shared: Vec<Bytes>,
    by_address: HashMap<(usize, usize), usize>,
}

impl<'a> Packer<'a> {
    fn new(hub: &'a Hub, topics: &'a Table) -> Self {
        let places = topics.present().map(|topic| topic.id).zip(0..).collect();
        Self { hub, topics, places, shared: Vec::new(), by_address: HashMap::default() }
    }

    fn client(&mut self, connection: &Connection, inbound: Inbound) -> Client {
        let mut output = connection.output();
        output.socket = None;
        output.outbox.review(self.topics.generation, |term| self.topics.end_of(term));
        let (lang, version) = connection.activity().map(|it| it.labels()).unwrap_or_default();
        let limits = connection.clearance.limits();
        Client {
            id: connection.id(),
            peer: connection.peer(),
            name: connection.name.get().map(|name| name.to_string()),
            lang,
            version,
            max_payload: limits.max_payload,
            max_control_line: limits.max_control_line,
            pass: connection.pass.as_ref().map(|pass| pass.hand_over(self.hub)),
            websocket: None,
            inbound,
            closed_for: output.outbox.closed_for(),
            backlog: output.outbox.hand_over().into_iter().map(|it| self.piece(it)).collect(),
        }
    }

    fn piece(&mut self, (spot, chunk): (Spot, Chunk)) -> Piece {
        // What is left of a removed topic counts as unreserved.
        let index = |topic| self.places.get(&topic).copied().unwrap_or_default();
        let place = match spot {
            Spot::Wire(topic) => Place::Wire(index(topic)),
            Spot::Lane(topic) => Place::Lane(index(topic)),
            Spot::Fence => Place::Fence,
        };
        let Chunk { own, shared, messages, has_answers } = chunk;
        let shared = (!shared.is_empty()).then(|| {
            *self.by_address.entry((shared.as_ptr().addr(), shared.len())).or_insert_with(|| {
                self.shared.push(shared);
                self.shared.len() - 1
            })
        });
        Piece { place, own: own.into(), shared, messages, has_answers }
    }
}
