//! What one turn has for each connection. It is framed without locks, and handed over at the end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::connection::Connection;
use crate::hub::Subscription;
use crate::job::{Context, cost};
use crate::outbound::{Chunk, Ticket};
use crate::protocol::Publish;
use crate::stats::Cause;

/// A parcel is outside the budget. It takes a connection with hundreds of thousands of
/// subscriptions to one subject to get this much from one message.
const MAX_MEMORY: usize = 64 << 20;

/// The parcels of a turn, by connection.
pub(super) struct Parcels<'t> {
    pub all: SmallVec<[Parcel<'t>; 2]>,
    /// By [`Connection::slot`], an index into `all`. It is never cleared: an entry counts only if
    /// the parcel there is that connection's.
    index: &'t mut Vec<u32>,
}

pub(super) struct Parcel<'t> {
    pub connection: &'t Arc<Connection>,
    /// `None` if the connection takes no more.
    pub ticket: Option<Ticket>,
    pub wants_headers: bool,
    /// For finding a connection that a route reaches twice.
    pub visited: u32,
    ended: Vec<Chunk>,
    ended_memory: usize,
    open: Chunk,
    /// Messages that the latest subscription's shared count does not have yet.
    uncounted: Option<(&'t Arc<Subscription>, usize)>,
}

impl<'t> Parcels<'t> {
    pub fn new(index: &'t mut Vec<u32>) -> Self {
        Self { all: SmallVec::new(), index }
    }

    #[inline]
    pub fn of(&mut self, connection: &'t Arc<Connection>, cx: &mut Context) -> &mut Parcel<'t> {
        let index = self.index.get(connection.slot).map_or(usize::MAX, |&index| index as usize);
        if self.all.get(index).is_some_and(|parcel| Arc::ptr_eq(parcel.connection, connection)) {
            return &mut self.all[index];
        }
        self.begin(connection, cx)
    }

    #[inline(never)]
    fn begin(&mut self, connection: &'t Arc<Connection>, cx: &mut Context) -> &mut Parcel<'t> {
        cx.spend(cost::RECEIVER);
        if self.index.len() <= connection.slot {
            self.index.resize(connection.slot + 1, 0);
        }
        let index = self.all.len();
        self.index[connection.slot] = index as u32;
        self.all.push(Parcel {
            connection,
            // From here on a PONG waits for this parcel. If the PONG came first, so did the UNSUB
            // before it, and this lock makes that visible: `drain` misses nothing either way.
            ticket: connection.output().outbox.announce(),
            wants_headers: connection.wants_headers.load(Relaxed),
            visited: 0,
            ended: Vec::new(),
            ended_memory: 0,
            open: Chunk::default(),
            uncounted: None,
        });
        &mut self.all[index]
    }
}

impl<'t> Parcel<'t> {
    /// Counts `messages` against `subscription`, and says how many of them it may have.
    #[inline]
    pub fn admit(
        &mut self,
        subscription: &'t Arc<Subscription>,
        messages: usize,
        cx: &Context,
    ) -> usize {
        if self.ticket.is_none() {
            return 0;
        }
        if self.ended_memory > MAX_MEMORY {
            self.connection.disconnect(Cause::SlowConsumer, cx);
            return 0;
        }
        if subscription.is_limited() {
            self.settle_count(cx);
            return count(subscription, messages, cx);
        }
        match &mut self.uncounted {
            Some((latest, sum)) if Arc::ptr_eq(latest, subscription) => *sum += messages,
            _ => {
                self.settle_count(cx);
                self.uncounted = Some((subscription, messages));
            }
        }
        messages
    }

    pub fn settle_count(&mut self, cx: &Context) {
        if let Some((subscription, messages)) = self.uncounted.take() {
            count(subscription, messages, cx);
        }
    }

    /// Copies `frames`, which are `message` and its repeats, for the subscription `sid`.
    #[inline]
    pub fn copy(&mut self, sid: &[u8], message: &Publish, mut frames: &[u8]) {
        let growth = message.line_bound(sid).saturating_sub(message.line.len());
        let bound = message.len() + growth;
        if frames.len() == message.len() {
            self.make_room(bound, 1);
            message.write_line(sid, self.wants_headers, &mut self.open.own);
            self.open
                .own
                .extend_from_slice(&message.body[message.hidden_len(self.wants_headers)..]);
            self.open.messages += 1;
            return;
        }
        while !frames.is_empty() {
            let left = frames.len() / message.len();
            self.make_room(bound, left);
            let own = &mut self.open.own;
            let fitting = left.min((own.capacity() - own.len()) / bound);
            let (now, later) = frames.split_at(fitting * message.len());
            message.write_repeats(now, sid, self.wants_headers, own);
            self.open.messages += fitting;
            frames = later;
        }
    }

    /// Frames `message` for the subscription `sid`, around a body that is not copied.
    pub fn share_body(&mut self, sid: &[u8], message: &Publish, body: &Bytes) {
        message.write_line(sid, self.wants_headers, &mut self.open.own);
        self.share(body.slice(message.hidden_len(self.wants_headers)..), 1);
    }

    /// Adds bytes that complete `messages` frames, without copying them.
    pub fn share(&mut self, bytes: Bytes, messages: usize) {
        self.open.shared = bytes;
        self.open.messages += messages;
        self.end_chunk();
    }

    /// Adds a `+OK` or an `-ERR`.
    pub fn answer(&mut self, frame: &[u8]) {
        self.make_room(frame.len(), 1);
        self.open.own.extend_from_slice(frame);
        self.open.has_answers = true;
    }

    /// The messages in it, and their bytes.
    pub fn contents(&self) -> (usize, usize) {
        let chunks = self.ended.iter().chain([&self.open]);
        chunks.fold((0, 0), |sum, chunk| (sum.0 + chunk.messages, sum.1 + chunk.len()))
    }

    pub fn into_chunks(self) -> impl Iterator<Item = Chunk> {
        self.ended.into_iter().chain((self.open.len() > 0).then_some(self.open))
    }

    /// Makes room for at least one of `frames` that are `size` bytes each.
    #[inline]
    fn make_room(&mut self, size: usize, frames: usize) {
        if self.open.own.capacity() - self.open.own.len() < size {
            self.grow(size, frames);
        }
    }

    /// A parcel starts as small as its first frames, for most have no more, and grows fast.
    #[inline(never)]
    fn grow(&mut self, size: usize, frames: usize) {
        let wanted = (size * frames).max(self.open.own.capacity() * 8);
        let has_filled_one = self.open.own.capacity() >= Chunk::TARGET;
        if has_filled_one {
            self.end_chunk();
        }
        let mut room = wanted.min(Chunk::TARGET).next_multiple_of(size);
        let left = Chunk::TARGET.saturating_sub(self.open.own.len());
        if size <= left.min(Chunk::TARGET / 4) {
            room = room.min(left);
        }
        self.open.own.reserve_exact(room);
    }

    fn end_chunk(&mut self) {
        self.ended_memory += self.open.memory();
        self.ended.push(std::mem::take(&mut self.open));
    }
}

/// Adds to the shared count, and tells the owner if that ends the subscription.
fn count(subscription: &Arc<Subscription>, messages: usize, cx: &Context) -> usize {
    let within_limit = subscription.count(messages);
    if subscription.is_spent() && subscription.is_first_to_report() {
        subscription.subscriber.spent.lock().push(Arc::downgrade(subscription));
        cx.wake(subscription.subscriber.reader());
    }
    within_limit
}
