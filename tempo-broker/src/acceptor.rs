//! Takes new connections. It is a job like any other, charged to unreserved traffic.

use std::io::{self, ErrorKind, Write};
use std::net::{self, SocketAddr};
use std::sync::Arc;

use mio::net::{TcpListener, TcpStream};
use parking_lot::RwLock;
use socket2::{Domain, SockRef, Socket, Type};
use tempo_core::Next;
use tempo_core::time::Nanos;

use crate::connection::Connection;
use crate::inbound::{Opener, Reader};
use crate::job::{Context, Job, Kind, cost};
use crate::outbound::flush;
use crate::protocol::Info;
use crate::transport::Transport;

/// How long to leave connections waiting when descriptors or memory have run out.
const RETRY: Nanos = 100_000_000;
/// What the kernel may hold unsent for one connection. The rest waits in its lanes, where it can
/// be overtaken.
#[cfg(target_os = "linux")]
const KERNEL_BACKLOG: u32 = 128 << 10;

pub(crate) struct Acceptor {
    pub ports: Vec<Port>,
    pub accepted: u64,
    /// Whether the latest attempt to take a connection failed, and was logged.
    failing: bool,
}

/// One of the broker's ports for clients.
pub(crate) struct Port {
    pub listener: TcpListener,
    /// A reload replaces it, for the clients that come later.
    pub transport: Arc<RwLock<Transport>>,
    pub info: Info,
}

pub(crate) fn listen(address: SocketAddr) -> io::Result<net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    #[cfg(target_os = "linux")]
    if address.ip().is_loopback() {
        // There is no path to congest, and where the default is BBR its pacing timers take up to half a
        // worker. Accepted sockets inherit this. If it is refused, they are only slower.
        let _ = socket.set_tcp_congestion(b"reno");
    }
    socket.bind(&address.into())?;
    // The kernel lowers this to its own maximum.
    socket.listen(i32::MAX)?;
    Ok(socket.into())
}

impl Acceptor {
    pub fn new(ports: Vec<Port>, accepted: u64) -> Self {
        Self { ports, accepted, failing: false }
    }

    pub fn run(&mut self, cx: &mut Context) -> Next {
        if cx.hub.shutdown.handover_began().is_some() {
            // Newcomers wait in the kernel for the next broker.
            return Next::Wait;
        }
        let stopping = cx.hub.shutdown.has_begun() || cx.hub.shutdown.is_lame_duck();
        let next = self.accept_some(cx);
        // Clients that connected before the shutdown may have published already.
        if stopping && (next == Next::Wait || cx.hub.shutdown.is_past_intake(cx.now)) {
            cx.hub.shutdown.source_ended();
            return Next::Done;
        }
        next
    }

    fn accept_some(&mut self, cx: &mut Context) -> Next {
        let mut found_empty = 0;
        while found_empty < self.ports.len() {
            if cx.is_over() {
                return Next::Again;
            }
            cx.spend(cost::CONNECTION);
            // The ports take turns at the front, so that a crowd at one keeps nobody from another.
            self.ports.rotate_left(1);
            match self.ports[0]
                .listener
                .accept()
                .and_then(|(socket, peer)| self.admit(socket, peer, cx))
            {
                Ok(()) => found_empty = 0,
                Err(error) if error.kind() == ErrorKind::WouldBlock => found_empty += 1,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => found_empty = 0,
                Err(error) => {
                    self.report(&error);
                    return cx.sleep_until(cx.now + RETRY);
                }
            }
        }
        Next::Wait
    }

    /// Takes a client of the front port.
    fn admit(
        &mut self,
        mut socket: TcpStream,
        peer: SocketAddr,
        cx: &mut Context,
    ) -> io::Result<()> {
        let (hub, limits) = (cx.hub, cx.limits());
        self.accepted += 1;
        let Port { transport, info, .. } = &self.ports[0];
        let transport = transport.read().clone();
        let pass = hub.logins.pass(cx.now);
        let challenge = pass.as_ref().map(|it| it.challenge());
        let greeting = info.line(self.accepted, peer.ip(), limits.max_payload, challenge);
        if hub.connections.read().len() >= limits.max_connections {
            // A new socket has room for this, and if it is gone there is nobody to tell.
            let _ = socket.write_all(&transport.too_many(&greeting));
            self.report(&format_args!("max_connections ({}) reached", limits.max_connections));
            return Ok(());
        }
        socket.set_nodelay(true)?;
        #[cfg(target_os = "linux")]
        SockRef::from(&socket).set_tcp_notsent_lowat(KERNEL_BACKLOG)?;
        let (mut socket, mut greeting) = transport.wrap(socket, greeting, &hub.buffers)?;
        let deadline = cx.now + transport.timeout;
        let opener = (!socket.is_plain()).then(|| Opener { greeting: greeting.take(), deadline });

        // Under the lock, so that the socket's first event finds the connection.
        let mut connections = hub.connections.write();
        let place = connections.vacant_entry();
        hub.reactor.watch(&mut socket.tcp, place.key())?;
        let socket = Arc::new(socket);
        let (id, write_half) = (self.accepted, Some(Arc::clone(&socket)));
        let connection = Connection::new(id, place.key(), peer, write_half, &hub.buffers, cx.now)
            .with_pass(pass);
        connection.clearance.raise_to(limits);
        if let Some(ledger) = &hub.ledger {
            ledger.open(&connection, transport.is_websocket(), cx.now);
        }
        let reader = Reader::new(Arc::clone(&connection), socket, opener, cx);
        connection.set_reader(Job::task(cx.topic, Kind::Read(Box::new(reader))));
        let mark = greeting.map(|line| connection.output().outbox.send_after_all(&line));
        place.insert(Arc::clone(&connection));
        drop(connections);

        self.failing = false;
        tracing::debug!(client = %connection, "Connected");
        mark.into_iter().for_each(|mark| flush(&connection, mark, cx));
        cx.wake(connection.reader());
        Ok(())
    }

    fn report(&mut self, cause: &dyn std::fmt::Display) {
        if !std::mem::replace(&mut self.failing, true) {
            tracing::warn!("Cannot take new connections: {cause}");
        }
    }
}
