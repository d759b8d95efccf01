//! A broker to test, and the audit that ends every test.

use std::net::TcpStream;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tempo_broker::{
    Broker, Cause, Config, Handover, Limits, ReloadError, Stats, TopicConfig, TopicStats,
};

use crate::carrier::Stream;
use crate::client::{Client, Ledger, dial};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
/// How long anything may take before the test fails.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// A deadline that no test lives to see.
pub const NEVER: Duration = Duration::from_secs(3600);

static PROCESS: RwLock<()> = RwLock::new(());

/// Keeps the other tests from running, for one that measures the whole process.
pub fn alone() -> RwLockWriteGuard<'static, ()> {
    PROCESS.write()
}

/// Three workers, and for each share a topic with the subjects under its name.
pub fn config(shares: &[(&str, f64)]) -> Config {
    let topic = |&(name, share): &(&str, f64)| TopicConfig::new(name, [format!("{name}.>")], share);
    Config {
        port: 0,
        workers: NonZeroUsize::new(3),
        limits: Limits { write_deadline: NEVER, ..Limits::default() },
        topics: shares.iter().map(topic).collect(),
        ..Config::default()
    }
}

pub struct Fixture {
    broker: Broker,
    ledger: Arc<Ledger>,
    _among_others: Option<RwLockReadGuard<'static, ()>>,
}

impl Fixture {
    pub fn start(config: Config) -> Self {
        Self::new(config, Some(PROCESS.read()))
    }

    pub fn start_alone(config: Config, _: &RwLockWriteGuard<()>) -> Self {
        Self::new(config, None)
    }

    fn new(config: Config, _among_others: Option<RwLockReadGuard<'static, ()>>) -> Self {
        Self { broker: Broker::start(config).unwrap(), ledger: Arc::default(), _among_others }
    }

    /// A connection that has had its `INFO` and said nothing.
    pub fn open(&self) -> Client {
        Client::open(self.broker.local_addr(), Arc::clone(&self.ledger))
    }

    pub fn dial(&self) -> TcpStream {
        dial(self.broker.local_addr())
    }

    pub fn dial_websocket(&self) -> TcpStream {
        let url = self.broker.websocket_url().unwrap();
        dial(url.split_once("://").unwrap().1.parse().unwrap())
    }

    /// A client that speaks through `stream`, which lies on `tcp`.
    pub fn client_over(&self, tcp: TcpStream, stream: Box<dyn Stream>) -> Client {
        Client::over(tcp, stream, Arc::clone(&self.ledger))
    }

    pub fn client(&self) -> Client {
        self.client_with(r#"{"verbose":false,"headers":true}"#)
    }

    pub fn client_with(&self, options: &str) -> Client {
        let mut client = self.open();
        client.command(&format!("CONNECT {options}"));
        client.flush();
        client
    }

    pub fn subscriber(&self, pattern: &str) -> Client {
        let mut client = self.client();
        client.subscribe(&format!("{pattern} 1"));
        client
    }

    #[track_caller]
    pub fn add_topic(&self, topic: TopicConfig) {
        let verdict = self.broker.add_topic(topic);
        assert!(verdict.admitted, "{}", verdict.reason);
    }

    #[track_caller]
    pub fn remove_topic(&self, name: &str) {
        assert!(self.broker.remove_topic(name).removed);
    }

    #[track_caller]
    pub fn reload(&self, config: &Config) {
        self.try_reload(config).unwrap();
    }

    pub fn try_reload(&self, config: &Config) -> Result<(), ReloadError> {
        self.broker.reload(config)
    }

    /// Hands over, by way of the stored format, to a broker with `config`. The figures start anew.
    pub fn restart(self, config: &Config) -> Self {
        let (handover, mut stored) = (self.broker.hand_over(), Vec::new());
        handover.write(&mut stored).unwrap();
        let handover = Handover::read(&stored[..], handover.into_sockets()).unwrap();
        Self { broker: Broker::resume(config.clone(), handover).unwrap(), ..self }
    }

    pub fn stats(&self) -> Stats {
        self.broker.stats()
    }

    pub fn topic(&self, name: &str) -> TopicStats {
        self.stats().topic(name).unwrap().clone()
    }

    /// The messages that clients have sent, or are blocked sending.
    pub fn published(&self) -> u64 {
        self.ledger.published.load(Relaxed)
    }

    /// Tells the audit of messages that reached a socket whose client closed it unread.
    pub fn write_off(&self, messages: u64) {
        self.ledger.seen.fetch_add(messages, Relaxed);
    }

    /// Tells the audit of notices, such as "no responders", which clients see as messages.
    pub fn discount_notices(&self, notices: u64) {
        self.ledger.seen.fetch_sub(notices, Relaxed);
    }

    #[track_caller]
    pub fn wait_until(&self, mut condition: impl FnMut(&Stats) -> bool) -> Stats {
        let began = Instant::now();
        loop {
            let stats = self.stats();
            if condition(&stats) {
                return stats;
            }
            assert!(began.elapsed() < PATIENCE, "waited in vain, with {stats:#?}");
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Lets the clients leave, and audits the broker while it is still running.
    #[track_caller]
    pub fn audit(self, clients: impl IntoIterator<Item = Client>) -> Stats {
        clients.into_iter().for_each(Client::leave);
        let stats = self.wait_until(|stats| {
            let received = sum(stats, |topic| topic.received);
            stats.connections == 0
                && is_settled(stats)
                && received == self.published() + stats.own_messages
        });
        assert_seen(&stats, &self.ledger);
        stats
    }

    /// Like [`audit`](Self::audit), when nothing may have been lost and nobody closed.
    #[track_caller]
    pub fn audit_lossless(self, clients: impl IntoIterator<Item = Client>) -> Stats {
        let stats = self.audit(clients);
        assert_eq!(sum(&stats, |topic| topic.shed + topic.dropped.values().sum::<u64>()), 0);
        assert_eq!(disconnections(&stats), []);
        stats
    }

    /// Shuts the broker down beside `meanwhile`, and audits it once that has returned.
    #[track_caller]
    pub fn shut_down(self, meanwhile: impl FnOnce(&thread::JoinHandle<Stats>)) -> Stats {
        let broker = self.broker;
        let shutdown = thread::spawn(|| broker.shutdown());
        meanwhile(&shutdown);
        let stats = shutdown.join().unwrap();
        assert!(stats.connections == 0 && is_settled(&stats), "{stats:#?}");
        assert_seen(&stats, &self.ledger);
        stats
    }
}

fn every_topic(stats: &Stats) -> impl Iterator<Item = &TopicStats> {
    stats.topics.iter().chain([&stats.removed])
}

pub fn sum(stats: &Stats, figure: impl Fn(&TopicStats) -> u64) -> u64 {
    every_topic(stats).map(figure).sum()
}

/// The connections that the broker has closed, by topic and cause.
pub fn disconnections(stats: &Stats) -> Vec<(&str, Cause, u64)> {
    let mut all = Vec::new();
    for topic in every_topic(stats) {
        all.extend(topic.disconnections.iter().map(|(&why, &count)| (&*topic.name, why, count)));
    }
    all
}

fn is_settled(stats: &Stats) -> bool {
    let adds_up = |topic: &TopicStats| {
        topic.queued_bytes == 0
            && topic.received == topic.routed + topic.unmatched + topic.shed
            && topic.copies == topic.delivered + topic.dropped.values().sum::<u64>()
    };
    stats.buffered_bytes == 0 && every_topic(stats).all(adds_up)
}

#[track_caller]
fn assert_seen(stats: &Stats, ledger: &Ledger) {
    assert_eq!(sum(stats, |topic| topic.delivered), ledger.seen.load(Relaxed), "{stats:#?}");
}
