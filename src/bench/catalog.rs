//! Every scenario, as data.

use std::time::Duration;

use tempo_load::{Clients, Pace, Reply, Spread, Storm, Stream};

use super::scenario::Metric::{
    self, Cost, Memory, P50, P99, PeakMemory, Rate, RateKept, RelativeCost, Served,
};
use super::scenario::Target::{self, Figure, Times};
use super::scenario::{Scenario, Setup};
use super::settings::{HASHED_USER, Settings, Topic, Transport, Users};

/// What runs when no scenario is named.
pub const TOUR: [&str; 6] = [
    "throughput/16",
    "throughput/128",
    "fan-out/10",
    "latency/quiet",
    "protected/8",
    "shared/fast",
];

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const TEN_MB_A_SECOND: Option<u64> = Some(10_000_000);

pub fn all() -> Vec<Scenario> {
    [throughput(), traffic(), scale(), latency(), isolation(), transports(), overheads(), memory()]
        .concat()
}

fn throughput() -> Vec<Scenario> {
    let sized = |case: &str, size: usize, times: f64| {
        let about = format!("One publisher to one subscriber, {size} B");
        speed(&format!("throughput/{case}"), &about, flood(size), times)
    };
    let fan_out = |count: usize| {
        let stream = Stream { subscribers: count.into(), ..flood(128) };
        speed(
            &format!("fan-out/{count}"),
            &format!("One publisher to {count} subscribers"),
            stream,
            4.0,
        )
    };
    vec![
        sized("16", 16, 7.0),
        sized("128", 128, 3.5),
        sized("1k", KIB, 2.0),
        sized("16k", 16 * KIB, 1.0),
        fan_out(10),
        fan_out(100),
    ]
}

fn traffic() -> Vec<Scenario> {
    let many = Stream { subjects: 100_000, ..flood(128) };
    let headers = Stream { headers: true, ..flood(128) };
    let replies = Stream { reply: Reply::Ignored, ..flood(128) };
    let queue = Stream { subscribers: 4.into(), spread: Spread::Queue, ..flood(128) };
    // Without a window, nats-server drops the subscriber as too slow and has no result.
    let fan_in = Stream { pace: Pace::Window(250_000), ..crowd(1_000, 128) };
    let unbatched = Stream { batch: Some(1), ..crowd(8, 128) };
    let requests = Stream { reply: Reply::Sized(128), pace: Pace::Window(4096), ..flood(128) };
    vec![
        speed("traffic/subjects", "100,000 subjects, one wildcard subscriber", many, 6.0),
        speed("traffic/varied", "Subject (of 1,000) and size (16 to 512 B) vary", varied(), 2.0),
        speed("traffic/headers", "Messages with headers", headers, 2.0),
        speed("traffic/replies", "A new reply subject on every message", replies, 2.0),
        speed("traffic/queue", "A queue group of four", queue, 2.0),
        speed("traffic/fan-in", "1,000 publishers to one subscriber", fan_in, 2.0),
        scenario(
            "traffic/unbatched",
            "8 publishers that write one message per call",
            Setup::new([unbatched]),
        )
        .check(Cost, Times(1.5))
        .check(Rate, Target::None),
        speed("traffic/requests", "Request and reply, 4,096 in flight", requests, 2.0),
    ]
}

fn scale() -> Vec<Scenario> {
    let dealt = |subjects: u32, subscribers: usize, pace: Pace| Stream {
        subjects,
        subscribers: subscribers.into(),
        spread: Spread::BySubject,
        pace,
        ..flood(128)
    };
    let subscriptions = dealt(1_000_000, 10, Pace::Flood);
    let connections = dealt(10_000, 10_000, Pace::Window(200_000));
    let idle = Setup::new([dealt(10_000, 10_000, Pace::Rate(100.0))]);
    let churn = Setup::new([flood(128)]).beside(Storm::Subscriptions(50_000.0));
    vec![
        speed("scale/subscriptions", "1,000,000 subscriptions, all in use", subscriptions, 1.0),
        speed(
            "scale/connections",
            "10,000 subscribers, each with its own subject",
            connections,
            1.0,
        ),
        scenario("scale/idle", "10,000 idle connections with a subscription each", idle)
            .check(Memory, Figure(2.5 * KIB as f64)),
        scenario("scale/churn", "A flood beside 50,000 SUB and UNSUB pairs a second", churn)
            .check(Rate, Times(1.0)),
        scenario(
            "scale/topics",
            "10 busy topics among 10,000, against those 10 alone",
            busy_topics(10_000),
        )
        .against(busy_topics(10))
        .check(RelativeCost, Figure(1.2)),
        scenario(
            "scale/topics-spread",
            "10,000 subjects in 10,000 topics, against in 10",
            spread_topics(10_000),
        )
        .against(spread_topics(10))
        .check(RelativeCost, Figure(1.2)),
    ]
}

fn latency() -> Vec<Scenario> {
    vec![
        scenario(
            "latency/quiet",
            "1,000 messages a second and nothing else",
            Setup::new([orders()]),
        )
        .check(P50, Times(1.0))
        .check(P99, Times(1.0))
        .check(Cost, Times(1.0)),
    ]
}

fn isolation() -> Vec<Scenario> {
    let logs = || crowd(8, 128);
    let alone = || Setup::new([orders()]).reserving_orders();
    let beside = |neighbour: Stream| Setup::new([orders(), neighbour]).reserving_orders();
    let protected = |name: &str, neighbour: &str, setup: Setup| {
        scenario(name, &format!("1,000/s with a 20% share, {neighbour}"), setup)
            .check(P99, Times(25.0))
    };
    let neighbour = |case: &str, about: &str, setup: Setup| {
        protected(&format!("neighbour/{case}"), &format!("beside {about}"), setup)
            .check(Rate, Target::None)
    };
    let unconfigured = |case: &str, about: &str, neighbour: Stream| {
        let about = format!("1,000/s and no topics, beside {about}");
        scenario(&format!("unconfigured/{case}"), &about, Setup::new([orders(), neighbour]))
            .check(P99, Times(25.0))
            .check(Rate, Times(3.0))
    };
    let sharing = |read_rate: Option<u64>| {
        let subscribers = Clients { read_rate, ..Clients::named("app") };
        let logs =
            Stream { subscribers: subscribers.clone(), lossy: read_rate.is_some(), ..logs() };
        Setup::new([Stream { subscribers, ..orders() }, logs]).reserving_orders()
    };
    let requests = Setup::new([
        Stream { publishers: Clients::named("app"), reply: Reply::Sized(128), ..orders() },
        Stream { subscribers: Clients::named("app"), ..logs() },
    ]);
    // Without windows, nats-server drops the subscriber of one and takes long to drain the other.
    let huge = Stream { pace: Pace::Window(32), ..crowd(8, MIB) };
    let wide = Stream { subscribers: 1_000.into(), pace: Pace::Window(2_000), ..flood(128) };
    let healthy = Stream { subscribers: 4.into(), ..flood(128) };
    let slow = Stream {
        bystanders: Clients { read_rate: TEN_MB_A_SECOND, ..1.into() },
        ..healthy.clone()
    };
    vec![
        protected("protected/8", "beside 8 flooders", beside(logs())).check(Rate, Times(3.0)),
        protected("protected/64", "beside 64 flooders", beside(crowd(64, 128)))
            .check(Rate, Times(3.0)),
        protected("shared/fast", "to a client that also takes a flood", sharing(None))
            .check(Rate, Times(3.0)),
        scenario(
            "shared/slow",
            "The same, read at 10 MB/s, the flood on drop-oldest",
            sharing(TEN_MB_A_SECOND),
        )
        .check(P99, Figure(0.015)),
        scenario(
            "shared/requests",
            "Reserved requests from a client that also takes a flood",
            requests.reserving_orders(),
        )
        .check(P99, Times(10.0))
        .check(Rate, Target::None),
        neighbour("tiny", "8 flooders of 8 B", beside(crowd(8, 8))),
        neighbour("huge", "8 flooders of 1 MiB", beside(huge)),
        neighbour("fan-out", "a flood to 1,000 subscribers", beside(wide)),
        neighbour(
            "subscriptions",
            "8 flooders and a storm of SUBs",
            beside(logs()).beside(Storm::Subscriptions(1e6)),
        ),
        neighbour(
            "connections",
            "8 flooders and a storm of logins",
            beside(logs()).beside(Storm::Connections(5e3)),
        ),
        neighbour("tls", "8 flooders, all over TLS", beside(logs()).over(Transport::Tls)),
        protected(
            "neighbour/handshakes",
            "beside a storm of TLS handshakes",
            alone().over(Transport::Tls).beside(Storm::Connections(5e3)),
        ),
        protected(
            "neighbour/passwords",
            "beside a storm of wrong bcrypt passwords",
            alone()
                .with(|it| it.users = Users::WithHash)
                .beside(Storm::WrongPasswords(HASHED_USER, 1e3)),
        ),
        unconfigured("8", "8 flooders", logs()),
        unconfigured("64", "64 flooders", crowd(64, 128)),
        scenario(
            "slow/bystander",
            "4 healthy subscribers with one at 10 MB/s, against without",
            Setup::new([slow]).with_full_backlog(),
        )
        .against(Setup::new([healthy]))
        .check(RateKept, Figure(0.7))
        .check(Rate, Target::None),
    ]
}

fn transports() -> Vec<Scenario> {
    let over = |name: &str, transport: Transport, about: &str, stream: Stream, times: f64| {
        let about = format!("One publisher to one subscriber, {about}");
        scenario(name, &about, Setup::new([stream]).over(transport)).check(Rate, Times(times))
    };
    let (tls, websocket) = (Transport::Tls, Transport::WebSocket);
    vec![
        over("tls/128", tls, "128 B over TLS", flood(128), 2.0),
        over("tls/varied", tls, "varied messages over TLS", varied(), 2.0),
        over("tls/16k", tls, "16 KiB over TLS", flood(16 * KIB), 1.0),
        over("websocket/128", websocket, "128 B over WebSocket", flood(128), 2.0),
        over("websocket/varied", websocket, "varied messages over WebSocket", varied(), 2.0),
        over("websocket/16k", websocket, "16 KiB over WebSocket", flood(16 * KIB), 1.0),
        over("websocket/tls", Transport::SecureWebSocket, "128 B over both", flood(128), 2.0),
    ]
}

fn overheads() -> Vec<Scenario> {
    let overhead = |name: &str, about: &str, stream: Stream, change: fn(&mut Settings)| {
        let without = Setup::new([stream]);
        scenario(name, &format!("{about}, against without"), without.clone().with(change))
            .against(without)
            .check(RateKept, Figure(0.95))
    };
    let restrict = |settings: &mut Settings| settings.users = Users::Restricted;
    vec![
        overhead("permissions/128", "Allow and deny lists, one subject", flood(128), restrict),
        overhead("permissions/varied", "The same with varied messages", varied(), restrict),
        overhead("monitoring/scrape", "A scrape every second", flood(128), |it| {
            it.monitored = true
        }),
    ]
}

fn memory() -> Vec<Scenario> {
    let stuck = |size: usize| {
        let stream = Stream {
            subjects: 1_000,
            bystanders: Clients { read_rate: Some(1), ..40.into() },
            distinct_sids: true,
            ..flood(size)
        };
        let setup = Setup::new([stream])
            .with(|it| it.memory = Some(128 * MIB))
            .beside(Storm::Visits(100.0));
        let about = format!("A 128 MiB budget, 40 stuck subscribers and a flood of {size} B");
        scenario(&format!("memory/{size}"), &about, setup)
            .check(PeakMemory, Figure((192 * MIB) as f64))
            .check(Served, Figure(0.9))
    };
    vec![stuck(128), stuck(2_000)]
}

fn varied() -> Stream {
    Stream { subjects: 1_000, size: 16..=512, ..flood(128) }
}

fn flood(size: usize) -> Stream {
    Stream::flood("bench.logs", size)
}

fn crowd(publishers: usize, size: usize) -> Stream {
    Stream { publishers: publishers.into(), ..flood(size) }
}

fn orders() -> Stream {
    Stream::probe("bench.orders", 128, 1_000.0)
}

/// A flood in each of the first 10 of `count` topics.
fn busy_topics(count: usize) -> Setup {
    let subject = |index: usize| format!("bench.{index}");
    let topics =
        (0..count).map(|index| topic(vec![subject(index)], if index < 10 { 5.0 } else { 0.004 }));
    Setup::new((0..10).map(|index| Stream::flood(subject(index), 128)))
        .with(|it| it.topics = topics.collect())
}

/// One flood over 10,000 subjects, which are divided among `count` topics.
fn spread_topics(count: usize) -> Setup {
    // Different topics may overtake each other.
    let stream = Stream { subjects: 10_000, ordered: false, ..flood(128) };
    let subjects: Vec<String> =
        (0..stream.subjects).map(|index| stream.nth_subject(index)).collect();
    let topics =
        subjects.chunks(subjects.len() / count).map(|own| topic(own.to_vec(), 90.0 / count as f64));
    Setup::new([stream]).with(|it| it.topics = topics.collect())
}

fn topic(subjects: Vec<String>, share: f64) -> Topic {
    Topic { name: subjects[0].replace('.', "-"), subjects, share }
}

fn scenario(name: &str, about: &str, setup: Setup) -> Scenario {
    Scenario { name: name.into(), about: about.into(), setup, baseline: None, checks: Vec::new() }
}

/// One stream, which Tempo should deliver `times` as fast as nats-server.
fn speed(name: &str, about: &str, stream: Stream, times: f64) -> Scenario {
    scenario(name, about, Setup::new([stream])).check(Rate, Times(times))
}

impl Scenario {
    fn check(mut self, metric: Metric, target: Target) -> Self {
        self.checks.push((metric, target));
        self
    }

    fn against(self, baseline: Setup) -> Self {
        Self { baseline: Some(baseline), ..self }
    }
}

impl Setup {
    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    fn over(self, transport: Transport) -> Self {
        self.with(|it| it.transport = transport)
    }

    fn reserving_orders(self) -> Self {
        self.with(|it| it.topics = vec![topic(vec![orders().subject], 20.0)])
    }

    /// Warms up for long enough that a slow subscriber's backlog reaches its limit.
    fn with_full_backlog(mut self) -> Self {
        self.workload.warm_up = Duration::from_secs(1);
        self
    }

    fn beside(mut self, storm: Storm) -> Self {
        self.workload.storms.push(storm);
        self
    }
}

#[cfg(test)]
mod tests {
    use tempo_broker::Config;

    use super::*;
    use crate::pki::Certificate;

    #[test]
    fn every_scenario_has_a_valid_workload_and_configuration() {
        let folder = tempfile::tempdir().unwrap();
        let certificate = Certificate::write(folder.path()).unwrap();
        for scenario in all() {
            for setup in scenario.baseline.iter().chain([&scenario.setup]) {
                setup.workload.validate().unwrap();
                let text = setup.settings.for_tempo(&setup.workload, &certificate).unwrap();
                assert_eq!(
                    Config::from_toml(&text).unwrap().topics.len(),
                    setup.settings.topics.len()
                );
            }
        }
    }
}
