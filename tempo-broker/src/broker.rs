//! Starting and stopping a broker.

use std::io;
use std::net::{self, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mio::net::TcpListener;
use parking_lot::RwLock;
use tempo_core::{rcu, time};

use crate::acceptor::{self, Acceptor, Port};
use crate::access::Users;
use crate::config::{Config, ConfigError, Limits, TopicConfig};
use crate::control::{
    Control, Events, Fixed, Opening, ReloadError, Removal, RestartAnswer, RestartRequest,
    RestartRequests, SavedTopic, SavedTopicsError, TopicStatus, Verdict,
};
use crate::handover::format::Purpose;
use crate::handover::{self, Handover};
use crate::hub::Hub;
use crate::job::{Context, Kind, Task};
use crate::shutdown;
use crate::stats::Stats;
use crate::topics::TopicId;
use crate::transport::Transport;
use crate::watch::Monitor;
use crate::worker::Worker;

/// A running broker. It has threads of its own, and needs no async runtime.
///
/// Dropping it [shuts it down](Self::shutdown).
pub struct Broker {
    hub: Arc<Hub>,
    address: SocketAddr,
    /// The client port's, and then the WebSocket port's.
    urls: Vec<String>,
    /// In the same order.
    transports: Vec<Arc<RwLock<Transport>>>,
    acceptor: Task,
    control: Control,
    monitor: Option<Monitor>,
    fixed: Fixed,
    workers: Vec<JoinHandle<()>>,
}

/// Why a broker did not start. It displays as one line, cause included.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The configuration is not valid.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A topic of the configuration cannot be guaranteed on this machine.
    #[error("topic {topic:?} does not fit: {reason}")]
    DoesNotFit {
        /// Its name.
        topic: String,
        /// The limit that binds, and what would fit.
        reason: String,
    },
    /// The topics of an earlier run cannot be read, or are another broker's.
    #[error(transparent)]
    SavedTopics(#[from] SavedTopicsError),
    /// The address is in use, or may not be used.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address from the configuration.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The system would not give it threads or descriptors.
    #[error("cannot start the workers: {0}")]
    Workers(io::Error),
}

impl Broker {
    /// Starts a broker, which takes connections by the time this returns.
    pub fn start(config: Config) -> Result<Self, StartError> {
        config.validate()?;
        Self::open(&config, Users::load(&config)?, None, Handover::default())
    }

    /// Starts a broker that goes on where another has [left off](Self::hand_over). Clients that
    /// `config` would not let in are sent what they are owed, and closed.
    ///
    /// If it fails, every connection is lost, so check the configuration first.
    pub fn resume(config: Config, mut handover: Handover) -> Result<Self, StartError> {
        config.validate()?;
        let users = Users::load_salted(&config, handover.state.salt)?;
        let added_topics = std::mem::take(&mut handover.state.added_topics);
        Self::open(&config, users, Some(added_topics), handover)
    }

    fn open(
        config: &Config,
        users: Users,
        added_topics: Option<Vec<SavedTopic>>,
        mut handover: Handover,
    ) -> Result<Self, StartError> {
        let monitored = config
            .http_port
            .map(|port| SocketAddr::new(config.http_host.unwrap_or(config.host), port));
        let mut inherit = |purpose, address| (handover.listener(purpose, address), address);
        let ports = Transport::of_each_port(config)?.into_iter();
        let ports = Vec::from_iter(ports.map(|(at, it)| (inherit(Purpose::of(&it), at), it)));
        let monitor = monitored.map(|address| inherit(Purpose::Monitoring, address));
        handover.close_other_listeners();
        let listen = |(inherited, address): (Option<net::TcpListener>, _)| {
            let listener = inherited.map_or_else(|| acceptor::listen(address), Ok);
            listener.map_err(|cause| StartError::Listen { address, cause })
        };
        let mut listeners = Vec::new();
        for (port, transport) in ports {
            listeners.push((TcpListener::from_std(listen(port)?), transport));
        }
        let monitor = monitor.map(listen).transpose()?;
        let opening = Opening::new(config, added_topics)?;
        let mut broker = Self::serve(listeners, config, users, opening, handover)
            .map_err(StartError::Workers)?;
        monitor.into_iter().try_for_each(|it| broker.watch(it)).map_err(StartError::Workers)?;
        tracing::info!("Listening for client connections on {}", broker.address);
        if let Some(url) = broker.websocket_url() {
            tracing::info!("Listening for websocket clients on {url}");
        }
        tracing::info!("Server is ready");
        Ok(broker)
    }

    fn serve(
        listeners: Vec<(TcpListener, Transport)>,
        config: &Config,
        users: Users,
        opening: Opening,
        handover: Handover,
    ) -> io::Result<Self> {
        let address = listeners[0].0.local_addr()?;
        let (workers, reservations) = (config.worker_count(), opening.reservations());
        let (version, topics) = (env!("CARGO_PKG_VERSION"), reservations.len());
        tracing::info!(workers, topics, "Starting Tempo {version}");

        let hub = Arc::new(Hub::new(config, users, &reservations, workers, address)?);
        // Backlogs that were within the earlier limits get the time that a reload would give them.
        let (wanted, earlier) = (&config.limits, &handover.state);
        hub.set_limits(Limits {
            memory: wanted.memory.max(earlier.memory),
            max_pending: wanted.max_pending.max(earlier.max_pending),
            ..wanted.clone()
        });
        let offered = Vec::from_iter(listeners.iter().map(|(_, transport)| transport.clone()));
        let (mut ports, mut urls) = (Vec::new(), Vec::new());
        for (mut listener, transport) in listeners {
            hub.reactor.watch_listener(&mut listener)?;
            let address = listener.local_addr()?;
            urls.push(format!("{}://{address}", transport.scheme()));
            let info = hub.info.at_port(address, transport.security);
            ports.push(Port { listener, info, transport: Arc::new(transport.into()) });
        }
        let transports = ports.iter().map(|port| Arc::clone(&port.transport)).collect();
        let acceptor = Acceptor::new(ports, handover.state.accepted);
        let acceptor = hub.topics.unreserved_task(Kind::Accept(acceptor));
        {
            let (worker, pin) = (Worker::new(Arc::clone(&hub), acceptor.clone()), rcu::pin());
            let mut cx =
                Context::new(&worker, &pin, acceptor.clone(), TopicId::UNRESERVED, time::now());
            handover::unpack(handover, &offered, &mut cx);
        }
        let control = Control::new(Arc::clone(&hub), opening);
        let mut broker = Self {
            hub,
            address,
            urls,
            transports,
            acceptor,
            control,
            monitor: None,
            fixed: Fixed::of(config),
            workers: Vec::new(),
        };
        for number in 0..workers.get() {
            let worker = Worker::new(Arc::clone(&broker.hub), broker.acceptor.clone());
            let thread = thread::Builder::new().name(format!("tempo-worker-{number}"));
            broker.workers.push(thread.spawn(|| worker.run())?);
        }
        broker.control.steward().taper_to(config.limits.clone());
        broker.control.start()?;
        Ok(broker)
    }

    fn watch(&mut self, listener: net::TcpListener) -> io::Result<()> {
        let (hub, control) = (Arc::clone(&self.hub), self.control.observer());
        let monitor = Monitor::start(listener, hub, control, self.address, self.workers.len())?;
        tracing::info!("Starting http monitor on {}", monitor.address);
        self.monitor = Some(monitor);
        Ok(())
    }

    /// The address of its [monitoring port](Config::http_port), if it has one.
    pub fn http_addr(&self) -> Option<SocketAddr> {
        self.monitor.as_ref().map(|monitor| monitor.address)
    }

    /// The address on which it listens, with the port that it got.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The URL to give to a NATS client.
    pub fn url(&self) -> String {
        self.urls[0].clone()
    }

    /// The URL of its [WebSocket port](Config::websocket), if it has one.
    pub fn websocket_url(&self) -> Option<String> {
        self.urls.get(1).cloned()
    }

    /// The address of that port.
    pub fn websocket_addr(&self) -> Option<SocketAddr> {
        self.urls.get(1)?.split_once("://")?.1.parse().ok()
    }

    /// Its figures so far.
    pub fn stats(&self) -> Stats {
        self.hub.stats()
    }

    /// Adds a topic, if it and every earlier one can be guaranteed. With a
    /// [state folder](Config::state_dir), it is on the disk by the time this returns.
    ///
    /// Adding a topic that is there already changes nothing.
    pub fn add_topic(&self, topic: TopicConfig) -> Verdict {
        self.control.steward().add(topic)
    }

    /// Says what [`add_topic`](Self::add_topic) would, and changes nothing.
    pub fn check_topic(&self, topic: &TopicConfig) -> Verdict {
        self.control.steward().check(topic)
    }

    /// Removes a topic that was added at run time. Those of the configuration stay.
    pub fn remove_topic(&self, name: &str) -> Removal {
        self.control.steward().remove(name)
    }

    /// Its topics: the configuration's, then the others as they were added.
    pub fn topics(&self) -> Vec<TopicStatus> {
        self.control.steward().topics()
    }

    /// A channel of its events from now on, after one for each topic that is not guaranteed now.
    ///
    /// Each call makes a new channel. A consumer that falls 1,024 events behind loses the oldest,
    /// and holds nobody up. The channel closes when the broker is gone.
    pub fn events(&self) -> Events {
        self.control.steward().events()
    }

    /// Takes on the topics, users, limits and certificates of `config`, or changes nothing. Topics
    /// that were added at run time stay, and so do the clients that are still allowed.
    ///
    /// Its addresses, workers and state folder must be as they were, and so must whether clients
    /// need TLS, a certificate or a login.
    pub fn reload(&self, config: &Config) -> Result<(), ReloadError> {
        config.validate()?;
        self.fixed.allows(config)?;
        // Its lock keeps two reloads apart.
        let mut steward = self.control.steward();
        let users = self.hub.logins.successors(config)?;
        let transports = Transport::of_each_port(config)?;
        let ping_interval = self.hub.limits().ping_interval;
        // The last step that can fail.
        steward.reload(config)?;
        for (present, (_, next)) in self.transports.iter().zip(transports) {
            *present.write() = next;
        }
        self.hub.logins.set_timeout(config.login_timeout);
        if self.hub.logins.replace(users) || config.limits.ping_interval < ping_interval {
            shutdown::wake_everybody(&self.hub, &self.acceptor);
        }
        Ok(())
    }

    /// Stops listening, tells the clients to move, and closes those that stay, one by one over
    /// [`Limits::lame_duck_duration`](crate::Limits). It returns at once, with that duration. When
    /// that is up, or no [connections](Self::connections) are left, [shut down](Self::shutdown).
    pub fn enter_lame_duck(&self) -> Duration {
        let duration = self.hub.limits().lame_duck_duration;
        if self.hub.shutdown.lame_duck.begin(time::now(), duration) {
            tracing::info!("Entering lame-duck mode, for {}", humantime::format_duration(duration));
            shutdown::wake_everybody(&self.hub, &self.acceptor);
        }
        duration
    }

    /// The connections that are open now.
    pub fn connections(&self) -> usize {
        self.hub.connections.read().len()
    }

    /// Those of them that use TLS, and so cannot be [handed over](Self::hand_over).
    pub fn tls_connections(&self) -> usize {
        self.hub.tls_connections().len()
    }

    /// The requests that clients make on `$TEMPO.restart`. Until this is called, they are refused.
    pub fn restart_requests(&self) -> RestartRequests {
        self.hub.restarts.requests()
    }

    /// Answers one of them, or one that was made of the broker before.
    pub fn answer_restart(&self, request: &RestartRequest, answer: &RestartAnswer) {
        request.answer(answer, &self.hub);
    }

    /// Stops between two turns, and returns all that [`resume`](Self::resume) needs for the clients
    /// to notice nothing. Meanwhile their input, and new connections, wait in the kernel.
    ///
    /// Clients on TLS are first sent what they are owed and closed, which may take up to
    /// [`Limits::shutdown_deadline`](crate::Limits). The figures of the next broker start from zero.
    pub fn hand_over(mut self) -> Handover {
        handover::dismiss_tls(&self.hub);
        let monitor = self.monitor.take().and_then(|monitor| monitor.into_listener().ok());
        let control = self.control.stop();
        self.hub.scheduler.stop();
        self.join(control);
        let mut handover = handover::pack(&self.hub, &self.acceptor);
        handover.state.added_topics = self.control.added_topics();
        monitor.into_iter().for_each(|it| handover.add_listener(Purpose::Monitoring, it));
        handover
    }

    /// Stops taking messages, delivers those that it has, closes every connection, and returns
    /// the final figures. It blocks, for up to [`Limits::shutdown_deadline`](crate::Limits).
    pub fn shutdown(mut self) -> Stats {
        self.stop();
        self.stats()
    }

    fn stop(&mut self) {
        if self.workers.is_empty() {
            return;
        }
        // First, so that its last answers are delivered.
        let control = self.control.stop();
        shutdown::run(&self.hub, &self.acceptor);
        self.join(control);
    }

    fn join(&mut self, control: thread::Result<()>) {
        for outcome in self.workers.drain(..).map(JoinHandle::join).chain([control]) {
            if let Err(panic) = outcome
                && !thread::panicking()
            {
                std::panic::resume_unwind(panic);
            }
        }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.stop();
    }
}
