//! Starting and stopping a broker.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::acceptor::{self, Acceptor};
use crate::config::{Config, ConfigError};
use crate::hub::Hub;
use crate::job::{Kind, Task};
use crate::shutdown;
use crate::stats::Stats;
use crate::topics::Reservation;
use crate::worker::Worker;

/// A running broker. It has threads of its own, and needs no async runtime.
///
/// Dropping it [shuts it down](Self::shutdown).
pub struct Broker {
    hub: Arc<Hub>,
    address: SocketAddr,
    acceptor: Task,
    workers: Vec<JoinHandle<()>>,
}

/// Why a broker did not start. It displays as one line, cause included.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The configuration is not valid.
    #[error(transparent)]
    Config(#[from] ConfigError),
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
        let address = SocketAddr::new(config.host, config.port);
        let listener =
            acceptor::listen(address).map_err(|cause| StartError::Listen { address, cause })?;
        let broker = Self::serve(listener, config).map_err(StartError::Workers)?;
        tracing::info!("Listening for client connections on {}", broker.address);
        tracing::info!("Server is ready");
        Ok(broker)
    }

    fn serve(mut listener: mio::net::TcpListener, config: Config) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let workers = config.worker_count();
        let (version, topics) = (env!("CARGO_PKG_VERSION"), config.topics.len());
        tracing::info!(workers, topics, "Starting Tempo {version}");

        let reservations: Vec<_> = config
            .topics
            .iter()
            .map(|topic| Reservation {
                name: topic.name.clone(),
                subjects: topic.subjects.clone(),
                share: topic.share.unwrap_or(1.0),
                replies: topic.replies,
                when_slow: topic.when_slow,
                rate: None,
            })
            .collect();
        let hub = Arc::new(Hub::new(&config, &reservations, workers, address)?);
        hub.reactor.watch_listener(&mut listener)?;
        let acceptor = hub.topics.unreserved_task(Kind::Accept(Acceptor::new(listener)));
        let mut broker = Self { hub, address, acceptor, workers: Vec::new() };
        for number in 0..workers.get() {
            let worker = Worker::new(Arc::clone(&broker.hub), broker.acceptor.clone());
            let thread = thread::Builder::new().name(format!("tempo-worker-{number}"));
            broker.workers.push(thread.spawn(|| worker.run())?);
        }
        Ok(broker)
    }

    /// The address on which it listens, with the port that it got.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The URL to give to a NATS client.
    pub fn url(&self) -> String {
        format!("nats://{}", self.address)
    }

    /// Its figures so far.
    pub fn stats(&self) -> Stats {
        self.hub.stats()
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
        shutdown::run(&self.hub, &self.acceptor);
        for worker in self.workers.drain(..) {
            if let Err(panic) = worker.join()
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
