//! Traffic, described as data.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::Error;
use crate::frames::numbered;
use crate::stamp::Stamp;

/// Everything that happens to a server during one run.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The messages. No two streams may share a subject.
    pub streams: Vec<Stream>,
    /// Work other than messages.
    pub storms: Vec<Storm>,
    /// Patterns that match no message, held by a connection of their own.
    pub decoys: Vec<String>,
    /// How long traffic flows before measuring starts.
    pub warm_up: Duration,
    /// How long to measure.
    pub duration: Duration,
    /// Afterwards, how long nothing may arrive before what is missing counts as lost.
    pub patience: Duration,
}

/// Messages of one kind, from some publishers to some subscribers.
#[derive(Clone, Debug)]
pub struct Stream {
    /// The subject, or the prefix of the subjects if there are several.
    pub subject: String,
    /// How many subjects the messages are scattered over; see [`Self::nth_subject`].
    pub subjects: u32,
    /// Payload sizes in bytes, drawn evenly. At least 8, which identify the message.
    pub size: RangeInclusive<usize>,
    /// How fast to publish.
    pub pace: Pace,
    /// Messages per write call, as far as they fit in 128 KiB. Without it, as many as may be sent.
    pub batch: Option<u64>,
    /// Whether messages carry headers.
    pub headers: bool,
    /// Whether messages are requests.
    pub reply: Reply,
    /// Who publishes.
    pub publishers: Clients,
    /// Who is owed the messages.
    pub subscribers: Clients,
    /// Further subscribers, whose messages are neither owed nor counted.
    pub bystanders: Clients,
    /// Which subscribers get each message.
    pub spread: Spread,
    /// Whether each subscriber and bystander numbers its subscription differently, so that no two
    /// get the same bytes.
    pub distinct_sids: bool,
    /// Whether the stream is there to measure latency, and gets a thread that preempts the others.
    pub probe: bool,
    /// Whether the server may drop messages. The run does not wait for such a stream to drain.
    pub lossy: bool,
    /// Whether each publisher's messages must arrive in order.
    pub ordered: bool,
}

/// How fast a stream's publishers send, all together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// As fast as the server reads.
    Flood,
    /// As fast as possible with at most this many messages undelivered, or requests unanswered.
    Window(u64),
    /// This many messages a second, on a schedule. Only this pace yields latencies.
    Rate(f64),
}

/// Whether messages carry a reply subject, and what comes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// They carry none.
    None,
    /// Each carries its own, and nobody answers.
    Ignored,
    /// Subscribers answer with a payload of this size, and latency is the round trip.
    Sized(usize),
}

/// Which of a stream's subscribers get each message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// All of them, through one subscription each.
    Everyone,
    /// Any one: they form a queue group.
    Queue,
    /// The one that owns the subject: subjects are dealt out, with a subscription for each.
    BySubject,
}

/// A group of connections. A plain number converts into one.
#[derive(Clone, Debug, Default)]
pub struct Clients {
    /// How many connections.
    pub count: usize,
    /// Groups with the same name are the same connections, which then carry several streams.
    pub name: Option<String>,
    /// The most bytes that each reads a second, until publishing ends.
    pub read_rate: Option<u64>,
}

/// Work other than messages, at a rate per second that the server may fail to keep up with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storm {
    /// Pairs of `SUB` and `UNSUB`, each on a new subject.
    Subscriptions(f64),
    /// Clients that connect, subscribe and leave.
    Connections(f64),
    /// Clients that connect, publish to a subscription of their own, and leave once it has arrived.
    Visits(f64),
    /// Clients that name this user, give a wrong password, and wait to be refused.
    WrongPasswords(&'static str, f64),
}

impl Workload {
    /// These streams, measured for a second after a short warm-up.
    pub fn new(streams: impl IntoIterator<Item = Stream>) -> Self {
        Self {
            streams: streams.into_iter().collect(),
            storms: Vec::new(),
            decoys: Vec::new(),
            warm_up: Duration::from_millis(250),
            duration: Duration::from_secs(1),
            patience: Duration::from_secs(3),
        }
    }

    /// Adds a last stream that keeps this many of a server's threads busy, at next to no cost to
    /// the generator: each message must be tried against hundreds of patterns, and matches none.
    pub fn with_ballast(mut self, threads: usize) -> Self {
        const PREFIX: &str = "a.b.c.d.e.f.g.h";
        self.decoys.extend(near_misses(PREFIX).iter().map(|ending| format!("ballast.{ending}")));
        self.streams.push(Stream {
            subjects: 1_000,
            publishers: threads.into(),
            subscribers: 0.into(),
            ..Stream::flood(format!("ballast.{PREFIX}.x"), 64)
        });
        self
    }

    /// Checks the limits, as [`run`](crate::run) does before it connects.
    pub fn validate(&self) -> Result<(), Error> {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);
        let longest = self.duration.max(self.warm_up).max(self.patience);
        let subjects: HashSet<_> = self.streams.iter().map(|stream| &stream.subject).collect();
        let mut rates = self.storms.iter().map(|storm| storm.rate());
        require(
            "it",
            [
                ((1..=Stamp::STREAMS).contains(&self.streams.len()), "1 to 256 streams"),
                (subjects.len() == self.streams.len(), "a different subject for each stream"),
                (!self.duration.is_zero(), "a duration above zero"),
                (longest <= DAY, "times of at most a day"),
                (rates.all(is_rate), "storm rates above zero and up to a billion"),
            ],
        )?;
        self.streams.iter().try_for_each(Stream::validate)
    }
}

impl Stream {
    /// One publisher sending to one subscriber as fast as it can.
    pub fn flood(subject: impl Into<String>, size: usize) -> Self {
        Self {
            subject: subject.into(),
            subjects: 1,
            size: size..=size,
            pace: Pace::Flood,
            batch: None,
            headers: false,
            reply: Reply::None,
            publishers: 1.into(),
            subscribers: 1.into(),
            bystanders: 0.into(),
            spread: Spread::Everyone,
            distinct_sids: false,
            probe: false,
            lossy: false,
            ordered: true,
        }
    }

    /// One publisher sending `rate` messages a second to one subscriber.
    pub fn paced(subject: impl Into<String>, size: usize, rate: f64) -> Self {
        Self { pace: Pace::Rate(rate), ..Self::flood(subject, size) }
    }

    /// A light [`paced`](Self::paced) stream whose latency the generator's other work must not spoil.
    pub fn probe(subject: impl Into<String>, size: usize, rate: f64) -> Self {
        Self { probe: true, ..Self::paced(subject, size, rate) }
    }

    /// The name of one of the stream's subjects, counted from zero.
    pub fn nth_subject(&self, index: u32) -> String {
        match self.subjects {
            1 => self.subject.clone(),
            _ => numbered(&self.subject, index),
        }
    }

    /// How many deliveries each message is owed.
    pub(crate) fn copies(&self) -> u64 {
        match self.spread {
            Spread::Everyone => self.subscribers.count as u64,
            Spread::Queue | Spread::BySubject => self.subscribers.count.min(1) as u64,
        }
    }

    pub(crate) fn is_answered(&self) -> bool {
        matches!(self.reply, Reply::Sized(_))
    }

    fn validate(&self) -> Result<(), Error> {
        let is_literal = |token: &str| {
            !matches!(token, "" | "*" | ">") && token.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let is_size = |size: usize| (Stamp::LEN..=64 << 20).contains(&size);
        let sizes =
            is_size(*self.size.start()) && is_size(*self.size.end()) && !self.size.is_empty();
        let reply_size = !matches!(self.reply, Reply::Sized(size) if !is_size(size));
        let groups = [&self.publishers, &self.subscribers, &self.bystanders];
        let distinct =
            |a: usize, b: usize| groups[a].name.is_none() || groups[a].name != groups[b].name;
        let pace = match self.pace {
            Pace::Flood => (!self.probe, "a rate, to be a probe"),
            Pace::Window(size) => {
                (size > 0 && self.copies() > 0, "room in its window and a subscriber")
            }
            Pace::Rate(rate) => (is_rate(rate), "a rate above zero and up to a billion"),
        };
        require(
            &format!("stream {:?}", self.subject),
            [
                (self.subject.split('.').all(is_literal), "a subject without spaces or wildcards"),
                (self.subjects > 0, "at least one subject"),
                (sizes && reply_size, "sizes from 8 bytes to 64 MiB"),
                (
                    self.batch.is_none_or(|batch| (1..=1 << 20).contains(&batch)),
                    "a batch of 1 to 1,048,576",
                ),
                (
                    (1..=Stamp::PUBLISHERS).contains(&self.publishers.count),
                    "1 to 65,536 publishers",
                ),
                (groups.iter().all(|group| group.read_rate != Some(0)), "read rates above zero"),
                (
                    distinct(0, 1) && distinct(0, 2) && distinct(1, 2),
                    "different clients in each role",
                ),
                pace,
            ],
        )
    }
}

impl From<usize> for Clients {
    fn from(count: usize) -> Self {
        Self { count, ..Self::default() }
    }
}

impl Clients {
    /// One connection, shared by every stream that names it.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..1.into() }
    }
}

impl Storm {
    /// How many of its operations are due each second.
    pub fn rate(self) -> f64 {
        let (Self::Subscriptions(rate)
        | Self::Connections(rate)
        | Self::Visits(rate)
        | Self::WrongPasswords(_, rate)) = self;
        rate
    }
}

/// Every way to put wildcards into `prefix`, each with an ending that no stream's subject has.
pub fn near_misses(prefix: &str) -> Vec<String> {
    prefix.rsplit('.').fold(vec!["*.unused".to_owned()], |endings, literal| {
        let after = |token| endings.iter().map(move |ending| format!("{token}.{ending}"));
        after(literal).chain(after("*")).collect()
    })
}

fn is_rate(rate: f64) -> bool {
    rate > 0.0 && rate <= 1e9
}

fn require<const N: usize>(who: &str, rules: [(bool, &str); N]) -> Result<(), Error> {
    match rules.into_iter().find(|(holds, _)| !holds) {
        Some((_, need)) => Err(Error::Workload(format!("{who} needs {need}"))),
        None => Ok(()),
    }
}
