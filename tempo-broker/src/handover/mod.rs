//! Stops a broker between two turns, so that another can go on from there with the same sockets.
//!
//! `pack.rs` takes the jobs apart once the workers have left, and `unpack.rs` makes them anew before
//! the next workers start. Neither runs beside anything, so neither has races to mind.

pub(crate) mod format;
mod pack;
mod unpack;

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;

use self::format::{Purpose, SocketIndex, State};
pub(crate) use self::pack::{dismiss_tls, pack};
pub(crate) use self::unpack::unpack;

/// A broker at rest: its sockets, and all that it has yet to do with them.
///
/// Dropping it closes every connection, and loses what they are owed.
#[derive(Default)]
pub struct Handover {
    pub(crate) state: State,
    /// One is taken out when it is put to use.
    sockets: Vec<Option<OwnedFd>>,
}

impl Handover {
    /// The version of the format that [`write`](Self::write) uses.
    pub const VERSION: u32 = 1;

    /// The sockets, which must reach [`read`](Self::read) in this order.
    pub fn sockets(&self) -> impl Iterator<Item = &OwnedFd> {
        self.sockets.iter().flatten()
    }

    /// Keeps only the [sockets](Self::sockets).
    pub fn into_sockets(self) -> Vec<OwnedFd> {
        self.sockets.into_iter().flatten().collect()
    }

    /// Writes all but the sockets. That includes messages, and salted hashes of secrets.
    pub fn write(&self, mut output: impl Write) -> io::Result<()> {
        output.write_all(&Self::VERSION.to_be_bytes())?;
        rmp_serde::encode::write_named(&mut output, &self.state).map_err(io::Error::other)?;
        output.flush()
    }

    /// Reads what a broker has [written](Self::write). It is trusted as one's own memory is.
    pub fn read(mut input: impl Read, sockets: Vec<OwnedFd>) -> io::Result<Self> {
        let mut version = [0; 4];
        input.read_exact(&mut version)?;
        let (found, known) = (u32::from_be_bytes(version), Self::VERSION);
        if found != known {
            let flaw = format!("the hand-over has version {found}, and this release reads {known}");
            return Err(io::Error::other(flaw));
        }
        let state: State = rmp_serde::from_read(input).map_err(io::Error::other)?;
        let (given, wanted) = (sockets.len(), state.listeners.len() + state.clients.len());
        if given != wanted {
            let flaw = format!("the hand-over has {wanted} sockets, and {given} were given");
            return Err(io::Error::other(flaw));
        }
        Ok(Self { state, sockets: sockets.into_iter().map(Some).collect() })
    }

    pub(crate) fn add_listener(&mut self, purpose: Purpose, listener: impl Into<OwnedFd>) {
        let index = self.add_socket(listener);
        self.state.listeners.push((purpose, index));
    }

    /// The listener for `purpose`, if there is one and it is where `address` asks.
    pub(crate) fn listener(
        &mut self,
        purpose: Purpose,
        address: SocketAddr,
    ) -> Option<TcpListener> {
        let &(_, index) = self.state.listeners.iter().find(|(its, _)| *its == purpose)?;
        let listener = TcpListener::from(self.sockets[index].take()?);
        let local = listener.local_addr().ok()?;
        (local.ip() == address.ip() && [0, local.port()].contains(&address.port()))
            .then_some(listener)
    }

    /// Frees the ports of the listeners that have not been asked for.
    pub(crate) fn close_other_listeners(&mut self) {
        self.state.listeners.iter().for_each(|&(_, index)| self.sockets[index] = None);
    }

    fn add_socket(&mut self, socket: impl Into<OwnedFd>) -> SocketIndex {
        self.sockets.push(Some(socket.into()));
        self.sockets.len() - 1
    }
}
