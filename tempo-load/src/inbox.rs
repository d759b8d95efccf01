//! Checks and times what one connection receives of one stream.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hdrhistogram::Histogram;

use crate::decode::Run;
use crate::frames::encode_reply;
use crate::schedule::{Nanos, Schedule};
use crate::{Error, Reply, Stream};

/// In a longer run of messages, each one that is timed stands for those just after it.
const TIMED_PER_RUN: u64 = 32;

/// One stream's totals, shared by all threads and updated once per read or write.
#[derive(Default)]
#[repr(align(128))]
pub struct Tally {
    pub sent: AtomicU64,
    pub delivered: AtomicU64,
    pub disordered: AtomicU64,
}

/// One thread's latencies for one stream.
pub struct Stopwatch {
    schedule: Schedule,
    /// Messages due before this belong to the warm-up.
    from: Nanos,
    pub latencies: Histogram<u64>,
}

impl Stopwatch {
    pub fn new(schedule: Schedule, from: Nanos) -> Self {
        const HOUR: Nanos = 3_600_000_000_000;
        Self {
            schedule,
            from,
            latencies: Histogram::new_with_max(HOUR, 3).expect("the bounds are valid"),
        }
    }

    fn record(&mut self, run: &Run, now: Nanos) {
        // At millions a second, timing each message would take longer than reading it.
        let step = run.count.div_ceil(TIMED_PER_RUN).max(1);
        for index in (0..run.count).step_by(step as usize) {
            let due = self.schedule.due(run.first.plus(index));
            if due >= self.from {
                let count = step.min(run.count - index);
                self.latencies.saturating_record_n(now.saturating_sub(due), count);
            }
        }
    }
}

/// What a connection does with a stream's messages.
#[derive(Clone, Copy)]
enum Duty {
    /// They end here, to be counted and timed.
    Count,
    /// They are requests, to be answered with this many bytes. The requester counts.
    Answer(usize),
    Discard,
}

/// One connection's end of one stream.
pub struct Inbox {
    pub stream: usize,
    duty: Duty,
    ordered: bool,
    /// For each publisher, the sequence number after the highest seen.
    next: Vec<u64>,
    delivered: u64,
    disordered: u64,
}

impl Inbox {
    pub fn subscriber(index: usize, stream: &Stream) -> Self {
        let duty = match stream.reply {
            Reply::Sized(size) => Duty::Answer(size),
            Reply::None | Reply::Ignored => Duty::Count,
        };
        Self::new(index, duty, stream.ordered)
    }

    /// Replies have an order only if one subscriber sends them all.
    pub fn requester(index: usize, stream: &Stream) -> Self {
        Self::new(index, Duty::Count, stream.ordered && stream.subscribers.count == 1)
    }

    pub fn bystander(index: usize) -> Self {
        Self::new(index, Duty::Discard, false)
    }

    fn new(stream: usize, duty: Duty, ordered: bool) -> Self {
        Self { stream, duty, ordered, next: Vec::new(), delivered: 0, disordered: 0 }
    }

    /// Takes messages that were read at `now`, and appends any replies to `outbox`.
    #[inline]
    pub fn receive(
        &mut self,
        run: &Run,
        now: Nanos,
        stopwatch: Option<&mut Stopwatch>,
        outbox: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if self.ordered {
            self.check_order(run);
        }
        match self.duty {
            Duty::Count => {
                self.delivered += run.count;
                if let Some(stopwatch) = stopwatch {
                    stopwatch.record(run, now);
                }
            }
            Duty::Answer(size) => {
                let subject =
                    run.reply_subject().ok_or_else(|| Error::unexpected(run.addresses))?;
                (0..run.count)
                    .for_each(|index| encode_reply(outbox, subject, run.first.plus(index), size));
            }
            Duty::Discard => {}
        }
        Ok(())
    }

    /// Gaps are fine here: the message went to another subscriber, or the totals will miss it.
    fn check_order(&mut self, run: &Run) {
        let (publisher, sequence) = (run.first.publisher(), run.first.sequence());
        if publisher >= self.next.len() {
            self.next.resize(publisher + 1, 0);
        }
        let next = &mut self.next[publisher];
        self.disordered += next.saturating_sub(sequence).min(run.count);
        *next = (sequence + run.count).max(*next);
    }

    /// Moves the counts since the last call into the stream's totals.
    pub fn report(&mut self, tally: &Tally) {
        for (count, total) in
            [(&mut self.disordered, &tally.disordered), (&mut self.delivered, &tally.delivered)]
        {
            if *count > 0 {
                total.fetch_add(std::mem::take(count), Relaxed);
            }
        }
    }
}
