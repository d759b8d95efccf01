//! The kinds of work that the scheduler divides, and what one turn of it may do.

use tempo_core::rcu::{self, Pin};
use tempo_core::time::{self, Nanos};
use tempo_core::{Next, Turn};

use crate::acceptor::Acceptor;
use crate::access::Checker;
use crate::config::Limits;
use crate::hub::Hub;
use crate::inbound::{Drain, Reader};
use crate::outbound::Writer;
use crate::system::Herald;
use crate::timers::Alarm;
use crate::topics::{Table, Topic, TopicId};
use crate::worker::{Scratch, Worker};

pub(crate) type Task = tempo_core::Task<Job>;

/// Estimates that bound a turn without reading the clock. The unit is one byte moved; the ratios
/// are rough readings of profiles. Topics are charged measured time, not these.
pub(crate) mod cost {
    pub const MESSAGE: usize = 64;
    pub const LOOKUP: usize = 64;
    pub const COPY: usize = 48;
    pub const RECEIVER: usize = 512;
    /// What TLS adds, for each byte and for each record that is read. Guesses, from AES-GCM's usual speed.
    pub const ENCRYPTED_BYTE: usize = 1;
    pub const RECORD: usize = 1 << 10;
    /// For work that is timed instead.
    pub const PER_NANOSECOND: usize = 6;
    pub const RUN: usize = 4 << 10;
    pub const SYSTEM_CALL: usize = 16 << 10;
    pub const CONNECTION: usize = 128 << 10;
    /// More than it takes to read a few messages and write them to a subscriber or two.
    pub const BULK: usize = 64 << 10;
    /// What one turn may spend.
    pub const TURN: usize = 512 << 10;
}

/// The most that one read or write moves.
pub(crate) const MAX_TRANSFER: usize = 256 << 10;

/// A turn is charged at most this, plus a nanosecond for each unit that it spent: several times
/// what it should take. Any more is taken to be time in which the kernel ran something else.
const CHARGE_ALLOWANCE: Nanos = 30_000;

pub(crate) struct Job {
    pub kind: Kind,
    topic: TopicId,
    alarm: Alarm,
}

pub(crate) enum Kind {
    Accept(Acceptor),
    Read(Box<Reader>),
    Drain(Box<Drain>),
    Write(Writer),
    Announce(Box<Herald>),
    Check(Box<Checker>),
}

/// What a job can reach, and ask for, during its turn.
pub(crate) struct Context<'a> {
    pub hub: &'a Hub,
    pub worker: &'a Worker,
    pub pin: &'a Pin,
    pub task: Task,
    /// The topic whose turn it is.
    pub topic: &'a Topic,
    /// When the turn began.
    pub now: Nanos,
    spent: usize,
    wake_at: Option<Nanos>,
    next_topic: TopicId,
    /// The part of the turn that its own topic is not charged.
    excused: Nanos,
}

impl Job {
    pub fn task(topic: &Topic, kind: Kind) -> Task {
        topic.scheduled.task(Self { kind, topic: topic.id, alarm: Alarm::default() })
    }

    /// Runs and finishes a turn that began at `now`. Returns when it ended.
    pub fn run(mut turn: Turn<Self>, worker: &Worker, scratch: &mut Scratch, now: Nanos) -> Nanos {
        let (hub, task, pin) = (&*worker.hub, turn.task(), rcu::pin());
        let job = turn.job();
        let mut cx = Context::new(worker, &pin, task, job.topic, now);
        let next = match &mut job.kind {
            Kind::Accept(acceptor) => acceptor.run(&mut cx),
            Kind::Read(reader) => reader.run(scratch, &mut cx),
            Kind::Drain(drain) => drain.run(scratch, &mut cx),
            Kind::Write(writer) => writer.run(&mut cx),
            Kind::Announce(herald) => herald.run(scratch, &mut cx),
            Kind::Check(checker) => checker.run(&mut cx),
        };
        match (next, cx.wake_at) {
            (Next::Done, _) => hub.reactor.cancel_alarm(&mut job.alarm),
            (_, Some(at)) => hub.reactor.set_alarm(&mut job.alarm, &cx.task, at),
            _ => {}
        }
        job.topic = cx.next_topic;
        // Logins have a deadline, so they count as light, and keep a good share among many floods.
        let is_bulk = cx.spent >= cost::BULK && !matches!(job.kind, Kind::Check(_));
        turn.move_to(&cx.topics()[cx.next_topic].scheduled);
        turn.limit_charge(cx.plausible_time());
        turn.excuse(cx.excused);
        if is_bulk {
            turn.mark_bulk();
        }
        let now = time::now();
        turn.finish(next, now);
        now
    }
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(worker: &'a Worker, pin: &'a Pin, task: Task, topic: TopicId, now: Nanos) -> Self {
        let hub = &*worker.hub;
        Self {
            hub,
            worker,
            pin,
            task,
            topic: &hub.topics.table(pin)[topic],
            now,
            spent: 0,
            wake_at: None,
            next_topic: topic,
            excused: 0,
        }
    }

    /// The topics as they are now, which may be newer than at the start of the turn.
    #[inline]
    pub fn topics(&self) -> &'a Table {
        self.hub.topics.table(self.pin)
    }

    /// The limits in force now.
    #[inline]
    pub fn limits(&self) -> &'a Limits {
        self.hub.pinned_limits(self.pin)
    }

    #[inline]
    pub fn spend(&mut self, cost: usize) {
        self.spent += cost;
    }

    #[inline]
    pub fn spent(&self) -> usize {
        self.spent
    }

    /// What the turn may still spend.
    #[inline]
    pub fn left(&self) -> usize {
        cost::TURN.saturating_sub(self.spent)
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.spent >= cost::TURN
    }

    pub fn wake(&self, task: &Task) {
        self.worker.wake(task, self.now);
    }

    /// Asks for a turn at `at`, or sooner. Only the earliest wish of a turn is kept, so ask anew
    /// in each.
    pub fn wake_at(&mut self, at: Nanos) {
        self.wake_at = Some(self.wake_at.map_or(at, |earlier| earlier.min(at)));
    }

    pub fn sleep_until(&mut self, at: Nanos) -> Next {
        self.wake_at(at);
        Next::Wait
    }

    /// Gives the job's later turns to `topic`.
    pub fn move_to(&mut self, topic: TopicId) {
        self.next_topic = topic;
    }

    /// Takes `part` in `whole` of the time since `began` off this turn's charge, and returns it, to be
    /// [charged](Self::charge) to whichever topic it was for.
    pub fn put_off(&mut self, part: usize, whole: usize, began: Nanos) -> Nanos {
        let time = (time::now() - began) * part as Nanos / whole as Nanos;
        self.excused += time;
        time.min(self.plausible_time())
    }

    pub fn charge(&self, topic: &Topic, time: Nanos) {
        self.hub.scheduler.charge(&topic.scheduled, time, self.now);
    }

    /// Does work that belongs to no topic, and charges it so. It is timed, since what a change of
    /// subscriptions takes depends on all the others.
    pub fn as_unreserved<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let began = time::now();
        let result = work();
        let time = time::now() - began;
        self.spend(time as usize * cost::PER_NANOSECOND);
        if self.topic.id != TopicId::UNRESERVED {
            self.excused += time;
            self.charge(self.topics().unreserved(), time);
        }
        result
    }

    fn plausible_time(&self) -> Nanos {
        CHARGE_ALLOWANCE + self.spent as Nanos
    }
}
