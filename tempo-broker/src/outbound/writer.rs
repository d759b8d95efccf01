//! Writes to sockets.
//!
//! Whoever adds to an outbox owes it one [`flush`], so a publisher normally does, and pays for,
//! its own writing. A [`Writer`] takes over only what is left after that.

use std::sync::Arc;

use tempo_core::time::{self, Nanos};
use tempo_core::{Next, rcu};

use super::wire::Tally;
use super::{Chunk, Mark};
use crate::connection::{Connection, Output};
use crate::dispatch::ease_mark;
use crate::job::{Context, Job, Kind, MAX_TRANSFER};
use crate::stats::Cause;
use crate::topics::TopicId;
use crate::worker::Worker;

/// Publishers woken by one write. More would only refill the lane that they wait for.
const CALLED_PER_WRITE: usize = 2;

/// A little more than a read, since messages grow on their way through.
const WRITE_SIZE: usize = MAX_TRANSFER + Chunk::TARGET;

/// The job of writing a backlog. It runs in the topic that is next on the wire.
pub(crate) struct Writer {
    connection: Arc<Connection>,
    serial: u32,
}

/// Which [`Writer`] is in charge of a connection. Any earlier one retires at its next turn.
#[derive(Default)]
pub(crate) struct WriterOnDuty {
    serial: u32,
    /// The topic in which it waits, and from when it can write.
    due: Option<(TopicId, Nanos)>,
}

impl Writer {
    pub fn run(&mut self, cx: &mut Context) -> Next {
        let relieved = |output: &Output| output.writer.serial != self.serial;
        if !relieved(&self.connection.output()) {
            write(&self.connection, None, cx);
        }
        let mut output = self.connection.output();
        if relieved(&output) {
            // Its successor may have found the wire away, and left.
            call_writer(&self.connection, &mut output, cx.worker, cx.now);
            return Next::Done;
        }
        output.writer.due = next_write(&output);
        let Some((topic, at)) = output.writer.due else { return Next::Done };
        cx.move_to(topic);
        if at > cx.now { cx.sleep_until(at) } else { Next::Again }
    }
}

/// Writes once, unless everything up to `mark` has gone out, and leaves the rest to a writer.
pub(crate) fn flush(connection: &Arc<Connection>, mark: Mark, cx: &mut Context) {
    if write(connection, Some(mark), cx) {
        call_writer(connection, &mut connection.output(), cx.worker, cx.now);
    }
}

/// Sees to it that what can be written will be.
pub(crate) fn call_writer(
    connection: &Arc<Connection>,
    output: &mut Output,
    worker: &Worker,
    now: Nanos,
) {
    let Some((topic, at)) = next_write(output) else { return };
    // A writer that waits in a flood's topic is of no use to a reserved one.
    if output.writer.due.is_some_and(|due| due.0 == topic && due.1 <= at) {
        return;
    }
    let serial = output.writer.serial.wrapping_add(1);
    output.writer = WriterOnDuty { serial, due: Some((topic, at)) };
    let writer = Writer { connection: Arc::clone(connection), serial };
    worker.wake(&Job::task(&worker.hub.topics.table(&rcu::pin())[topic], Kind::Write(writer)), now);
}

fn next_write(output: &Output) -> Option<(TopicId, Nanos)> {
    output.outbox.next_topic().map(|topic| (topic, 0)).or_else(|| output.outbox.held_until())
}

/// Writes once at most, without holding the lock. Returns false if nothing is left.
fn write(connection: &Connection, mark: Option<Mark>, cx: &mut Context) -> bool {
    let (mut wire, socket) = {
        let mut output = connection.output();
        if mark.is_some_and(|mark| output.outbox.has_written(mark)) {
            return false;
        }
        let Some(socket) = output.socket.clone() else { return false };
        let Some(wire) = output.outbox.begin_write(WRITE_SIZE, cx.now) else {
            return output.outbox.bytes() > 0;
        };
        (wire, socket)
    };

    let began = time::now();
    let slices = wire.slices(WRITE_SIZE + 2 * Chunk::TARGET);
    let offered = slices.iter().map(|slice| slice.len()).sum();
    let result = socket.write(&slices);
    drop(slices);
    let (written, cost) = *result.as_ref().unwrap_or(&(0, 0));
    let sent = wire.advance(written);
    cx.spend(cost);
    pay(&sent, began, cx);
    let topics = cx.topics();
    let mostly_for = sent.bytes().max_by_key(|&(_, bytes)| bytes);
    mostly_for.map_or(cx.topic, |(topic, _)| &topics[topic]).counters.writes.add(1);
    for (topic, messages) in sent.messages() {
        topics[topic].counters.delivered.add(messages);
    }

    let mut output = connection.output();
    output.outbox.end_write(wire, written, offered, cx.now);
    if result.is_err() || output.outbox.closed_for().is_some() {
        drop(output);
        connection.disconnect(Cause::ClientLeft, cx);
        return false;
    }
    let Output { outbox, line, .. } = &mut *output;
    let called =
        line.call(CALLED_PER_WRITE, |lane| outbox.bytes_in(lane) < ease_mark(cx.limits()) / 2);
    let is_finished = output.outbox.is_sealed() && output.outbox.is_drained();
    let has_more = output.outbox.bytes() > 0;
    drop(output);
    for task in called.iter().chain(is_finished.then(|| connection.reader())) {
        cx.wake(task);
    }
    has_more
}

/// Charges a write to the topics whose bytes it moved.
fn pay(sent: &Tally, began: Nanos, cx: &mut Context) {
    let own = cx.topic.id;
    let others = || sent.bytes().filter(move |&(topic, _)| topic != own);
    let bytes: usize = others().map(|(_, bytes)| bytes).sum();
    if bytes > 0 {
        let time = cx.put_off(bytes, sent.bytes().map(|(_, bytes)| bytes).sum(), began);
        for (topic, part) in others() {
            cx.charge(&cx.topics()[topic], time * part as Nanos / bytes as Nanos);
        }
    }
}
