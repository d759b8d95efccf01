//! Stacks WebSocket on TLS on a socket, or either alone.

use std::io::{self, IoSlice};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use mio::net::TcpStream;
use parking_lot::Mutex;

use super::frames::Deframer;
use super::sender::Sender;
use super::socket::{End, Received, read_plain};
use super::tls::{Decrypter, Tls};
use super::upgrade::{self, Upgrade};
use crate::budget::{Budget, Lease};
use crate::handover::format::WebSocket;
use crate::protocol::reply;

/// Locks are taken in the order of the fields. The two halves share only `tls`, a record at a time.
pub(super) struct Layers {
    receiver: Mutex<Receiver>,
    sender: Mutex<Sender>,
    tls: Option<Tls>,
    plain_greeting: Mutex<Option<Vec<u8>>>,
    owes_answer: AtomicBool,
}

struct Receiver {
    decrypter: Decrypter,
    /// A WebSocket has the first of these until it has the second.
    upgrade: Option<Upgrade>,
    deframer: Option<Deframer>,
    /// An end that was found behind input, which is handed over first.
    end: Option<End>,
    lease: Lease,
}

impl Layers {
    pub fn new(tls: Option<Tls>, upgrade: Option<Upgrade>, buffers: &Arc<Budget>) -> Self {
        let (decrypter, lease) = (Decrypter::default(), buffers.lease(0));
        Self {
            receiver: Mutex::new(Receiver { decrypter, upgrade, deframer: None, end: None, lease }),
            sender: Mutex::new(Sender::new(buffers.lease(0))),
            tls,
            plain_greeting: Mutex::new(None),
            owes_answer: AtomicBool::new(false),
        }
    }

    pub fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// The state of a WebSocket that has no TLS below it.
    pub fn hand_over(&self) -> WebSocket {
        let receiver = self.receiver.lock();
        let request = receiver.upgrade.as_ref().map(|upgrade| upgrade.request.clone().into());
        let mut state = WebSocket { request, has_ended: receiver.end.is_some(), ..<_>::default() };
        receiver.deframer.iter().for_each(|deframer| deframer.hand_over(&mut state));
        self.sender.lock().hand_over(&mut state);
        state
    }

    pub fn resume(state: WebSocket, mut upgrade: Upgrade, buffers: &Arc<Budget>) -> Self {
        let mut layers = Self::new(None, None, buffers);
        let receiver = layers.receiver.get_mut();
        match &state.request {
            Some(request) => {
                upgrade.request = request.to_vec();
                receiver.upgrade = Some(upgrade);
            }
            None => receiver.deframer = Some(Deframer::resume(&state)),
        }
        receiver.end = state.has_ended.then_some(End::Left);
        layers.sender.get_mut().resume(state);
        // If it owes none, the first read finds that out.
        *layers.owes_answer.get_mut() = true;
        layers
    }

    pub fn greet_in_plain(&self, greeting: Vec<u8>) {
        self.sender.lock().queue(None, &greeting);
        *self.plain_greeting.lock() = Some(greeting);
    }

    pub fn take_plain_greeting(&self) -> Option<Vec<u8>> {
        self.plain_greeting.lock().take()
    }

    pub fn certified_names(&self) -> Vec<String> {
        self.tls.as_ref().and_then(Tls::certified_names).unwrap_or_default()
    }

    pub fn shake_hands(&self, tcp: &TcpStream, buffer: &mut [u8]) -> Result<(bool, Received), End> {
        let mut receiver = self.receiver.lock();
        // What follows the last handshake is left where it is, for the first read.
        let room = if receiver.upgrade.is_some() { upgrade::MAX_REQUEST } else { 0 };
        let received = self.receive(&mut receiver, tcp, &mut buffer[..room]);
        let outcome = received.and_then(|received| {
            self.upgrade(&mut receiver, &buffer[..received.len])?;
            let is_secured = self.tls.as_ref().is_none_or(Tls::is_established);
            Ok((is_secured && receiver.upgrade.is_none(), received))
        });
        receiver.settle_memory();
        drop(receiver);
        if matches!(outcome, Err(End::Refused(_))) {
            self.demand_tls();
        }
        self.answer(tcp);
        outcome
    }

    fn upgrade(&self, receiver: &mut Receiver, input: &[u8]) -> Result<(), End> {
        let upgrade = receiver.upgrade.as_mut();
        let Some(verdict) = upgrade.and_then(|upgrade| upgrade.take(input)) else { return Ok(()) };
        let mut sender = self.sender.lock();
        let response = verdict.map_err(|refusal| {
            sender.queue(self.tls.as_ref(), &refusal.response());
            End::Refused(refusal.to_string())
        })?;
        sender.queue(self.tls.as_ref(), &response);
        sender.begin_framing();
        (receiver.upgrade, receiver.deframer) = (None, Some(Deframer::default()));
        Ok(())
    }

    /// Tells a client that has shown no sign of TLS, in its own language, that it needs it.
    pub fn demand_tls(&self) {
        let receiver = self.receiver.lock();
        if self.tls.is_some() && !receiver.decrypter.has_begun() {
            match receiver.upgrade {
                Some(_) => self.sender.lock().queue(None, &upgrade::TLS_REQUIRED.response()),
                None => self.sender.lock().queue(None, reply::TLS_REQUIRED),
            }
        }
    }

    pub fn read(&self, tcp: &TcpStream, buffer: &mut [u8]) -> Result<Received, End> {
        let mut receiver = self.receiver.lock();
        let mut received = self.receive(&mut receiver, tcp, buffer)?;
        let mut has_answer = self.owes_answer() || self.tls.as_ref().is_some_and(Tls::has_output);
        if let Some(deframer) = &mut receiver.deframer {
            let found = deframer.unwrap(&mut buffer[..received.len]);
            (received.len, received.cost) = (found.len, received.cost + found.cost);
            if let Some(ping) = found.ping {
                self.sender.lock().owe_pong(ping);
                has_answer = true;
            }
            if let Some(close) = found.close {
                self.sender.lock().close_with(close.code);
                (receiver.end, received.has_more) = (Some(close.end), true);
            }
        }
        receiver.settle_memory();
        if has_answer {
            self.answer(tcp);
        }
        Ok(received)
    }

    /// Reads what lies below WebSocket.
    fn receive(
        &self,
        receiver: &mut Receiver,
        tcp: &TcpStream,
        buffer: &mut [u8],
    ) -> Result<Received, End> {
        receiver.end.clone().map_or(Ok(()), Err)?;
        let Some(tls) = &self.tls else { return read_plain(tcp, buffer) };
        let (received, end) = receiver.decrypter.read(tls, tcp, buffer);
        receiver.end = end;
        match &receiver.end {
            Some(end) if received.len == 0 => Err(end.clone()),
            end => Ok(Received { has_more: received.has_more || end.is_some(), ..received }),
        }
    }

    pub fn write(&self, tcp: &TcpStream, slices: &[IoSlice]) -> io::Result<(usize, usize)> {
        self.sender.lock().write(self.tls.as_ref(), tcp, slices)
    }

    pub fn owes_answer(&self) -> bool {
        self.owes_answer.load(SeqCst)
    }

    fn answer(&self, tcp: &TcpStream) {
        // Set first, so that room which comes during the write is not missed.
        self.owes_answer.store(true, SeqCst);
        // If the socket has failed, a read will say so.
        let is_done = self.sender.lock().answer(self.tls.as_ref(), tcp).unwrap_or(true);
        self.owes_answer.store(!is_done, SeqCst);
    }

    pub fn say_goodbye(&self, tcp: &TcpStream) {
        self.sender.lock().say_goodbye(self.tls.as_ref(), tcp);
    }
}

impl Receiver {
    fn settle_memory(&mut self) {
        let request = self.upgrade.as_ref().map_or(0, Upgrade::memory);
        self.lease.resize(self.decrypter.memory() + request);
    }
}
