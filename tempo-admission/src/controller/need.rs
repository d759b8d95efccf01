//! What a rate needs of each limit, and the highest rate that there is room for.

use super::demand::{LEAST_SHARE, MOST_RATE};
use super::{Limits, Reason};
use crate::traffic::FRAMING;
use crate::{Capacity, Contender, Shape, Work};

/// A message that travels alone is allowed twice its usual time, for cold caches. A guess.
const LONE_ALLOWANCE: f64 = 2.0;
/// Messages are guaranteed to travel alone while that takes up to this part of a worker: about
/// 1,000 a second. Beyond that they may wait for each other, unless there is time to spare.
const PROMPT_TIME: f64 = 0.02;
/// However rare a message is, it has to get through. With the allowance, a share for these rates
/// pays for one within the 50 ms over which conformance is judged, and within a period of 2 ms.
const CONFORMING_RATE: f64 = 20.0 / LONE_ALLOWANCE;
const PROMPT_RATE: f64 = 500.0 / LONE_ALLOWANCE;
/// The most of a worker that a topic is lent from time to spare.
const LENT_TIME: f64 = 0.25;
/// However large its batches, a topic reads each publisher and writes to each subscriber this often.
const SWEEPS_A_SECOND: f64 = 50.0;

/// A queue holds four periods of its topic's traffic, and at least this many messages.
const QUEUED_SECONDS: f64 = 0.008;
const QUEUED_MESSAGES: f64 = 4.0;

/// Shares that add up to the limit on paper may pass it by this much in floating point.
const ROUNDING: f64 = 1e-8;

/// What other topics leave.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    /// In percent.
    pub share: f64,
    /// In bytes a second.
    pub bandwidth: f64,
}

/// What is the same for every topic of one transport.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    /// The factor by which a cost may be too low.
    pub margin: f64,
    /// The worker seconds that there are in a second, and one worker's part of them.
    pub workers: f64,
    pub one_worker: f64,
    pub queue_memory: f64,
}

/// What messages of one shape cost, at any rate. Times are in worker seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Price {
    shape: Shape,
    /// The time of a message in a batch.
    cost: f64,
    /// The time of a message that travels alone, and the part of it that batching would spread.
    lone_cost: f64,
    sweep: f64,
    terms: Terms,
}

impl Room {
    pub fn all(limits: &Limits) -> Self {
        let bandwidth = limits.bandwidth.map_or(f64::INFINITY, |bytes| bytes as f64);
        Self { share: limits.reservable(), bandwidth }
    }

    pub fn take(&mut self, share: f64, bandwidth: f64) {
        self.share = (self.share - share).max(0.0);
        self.bandwidth = (self.bandwidth - bandwidth).max(0.0);
    }

    /// The room for a topic that already has this much.
    pub fn with(self, share: f64, bandwidth: f64) -> Self {
        Self { share: self.share + share, bandwidth: self.bandwidth + bandwidth }
    }

    pub fn holds(self, share: f64) -> bool {
        share <= self.share + ROUNDING
    }

    pub fn fit_share(self, needed: f64) -> Result<(), Reason> {
        if self.holds(needed) {
            Ok(())
        } else {
            Err(Reason::WorkerTime { needed, left: self.share })
        }
    }
}

impl Price {
    pub fn new(shape: Shape, cost: f64, terms: Terms, capacity: &Capacity) -> Self {
        let alone @ Work { turns, writes, .. } = shape.work();
        let turns = turns + (shape.publishers - 1) as f64;
        let sweep = capacity.time_for(&Work { turns, writes, ..Work::default() }, shape.transport);
        Self { shape, cost, lone_cost: capacity.time_for(&alone, shape.transport), sweep, terms }
    }

    /// The price for a topic that has been promised its rate. It keeps the promise until costs
    /// have eaten half its margin, or every refit would shake those that were admitted last.
    pub fn lenient(self) -> Self {
        Self { terms: Terms { margin: self.terms.margin.sqrt(), ..self.terms }, ..self }
    }

    /// The time that `rate` needs each second: enough to keep up in batches, and at a low rate,
    /// where messages travel alone, enough to stay conforming.
    fn time(&self, rate: f64) -> f64 {
        let steady = rate * self.cost;
        let (alone, swept) =
            (self.time_alone(rate.max(CONFORMING_RATE)), steady + SWEEPS_A_SECOND * self.sweep);
        (steady * self.terms.margin).max(alone.min(swept.max(PROMPT_TIME)))
    }

    fn time_alone(&self, rate: f64) -> f64 {
        rate * self.lone_cost * LONE_ALLOWANCE
    }

    /// The share with which no message would have to wait for company, within reason.
    pub fn prompt_share(&self, rate: f64) -> f64 {
        let alone = self.time_alone(rate.max(PROMPT_RATE));
        percent(alone.min(self.time(rate) + LENT_TIME) / self.terms.workers)
    }

    fn queue(&self, rate: f64) -> f64 {
        let work = self.shape.work();
        let largest = self.shape.size.max(self.shape.reply_size.unwrap_or(0)) as f64 + FRAMING;
        let traffic = rate * work.published_bytes();
        (traffic * QUEUED_SECONDS).max(largest * QUEUED_MESSAGES)
    }

    pub fn bandwidth(&self, rate: f64) -> f64 {
        rate * self.shape.work().copied_bytes
    }

    /// The share that gives time and a queue to `rate`, or to as much as its publishers can carry.
    pub fn share(&self, rate: f64) -> f64 {
        let rate = rate.min(self.most_time() / self.cost);
        self.share_for_time(rate).max(self.share_for_queue(rate))
    }

    fn share_for_time(&self, rate: f64) -> f64 {
        percent(self.time(rate) / self.terms.workers)
    }

    fn share_for_queue(&self, rate: f64) -> f64 {
        percent(self.queue(rate) / self.terms.queue_memory)
    }

    fn busy_workers(&self, rate: f64) -> f64 {
        rate * self.cost * self.terms.margin / self.terms.one_worker
    }

    fn most_time(&self) -> f64 {
        self.shape.publishers as f64 * self.terms.one_worker
    }

    pub fn contender(&self, share: f64, rate: f64) -> Contender {
        Contender { share, rate, cost: self.cost, most_time: self.most_time() }
    }

    /// Of the limits that `rate` breaks, names the one that a rising rate meets first.
    pub fn fit(&self, rate: f64, room: Room) -> Result<(), Reason> {
        if self.broken_limit(rate, room).is_none() {
            return Ok(());
        }
        let lowest_refused = rate.min(self.max_rate(room) as f64 + 1.0);
        let limit = self.broken_limit(lowest_refused, room).unwrap_or(Limit::WorkerTime);
        Err(match limit {
            Limit::WorkerTime => {
                Reason::WorkerTime { needed: self.share_for_time(rate), left: room.share }
            }
            Limit::Publishers => Reason::Publishers {
                workers: self.busy_workers(rate),
                publishers: self.shape.publishers,
            },
            Limit::QueueMemory => Reason::QueueMemory {
                needed: self.queue(rate),
                left: self.terms.queue_memory * room.share / 100.0,
            },
            Limit::Bandwidth => {
                Reason::Bandwidth { needed: self.bandwidth(rate), left: room.bandwidth }
            }
        })
    }

    /// By bisection on the very test that admits, so that the two cannot disagree.
    pub fn max_rate(&self, room: Room) -> u64 {
        let (mut fits, mut too_high) = (0, MOST_RATE + 1);
        while too_high - fits > 1 {
            let rate = fits.midpoint(too_high);
            match self.broken_limit(rate as f64, room) {
                None => fits = rate,
                Some(_) => too_high = rate,
            }
        }
        fits
    }

    fn broken_limit(&self, rate: f64, room: Room) -> Option<Limit> {
        if !room.holds(self.share_for_time(rate)) {
            Some(Limit::WorkerTime)
        } else if self.busy_workers(rate) > self.shape.publishers as f64 {
            Some(Limit::Publishers)
        } else if !room.holds(self.share_for_queue(rate)) {
            Some(Limit::QueueMemory)
        } else if self.bandwidth(rate) > room.bandwidth {
            Some(Limit::Bandwidth)
        } else {
            None
        }
    }
}

enum Limit {
    WorkerTime,
    Publishers,
    QueueMemory,
    Bandwidth,
}

/// `fraction` as a share, rounded up to one that reads well.
fn percent(fraction: f64) -> f64 {
    let steps_in_a_percent = LEAST_SHARE.recip();
    (fraction * 100.0 * steps_in_a_percent).ceil().max(1.0) / steps_in_a_percent
}
