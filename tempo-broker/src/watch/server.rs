//! The thread that serves the monitoring port, and the bounds on what a visitor can take.

use std::collections::VecDeque;
use std::net::{self, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tempo_core::time;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::varz::CpuMeter;
use super::{View, routes};
use crate::control::{Observer, give_way_to_workers};
use crate::hub::Hub;

/// Room for a few scrapers and browsers. One more closes the oldest, so a probe always gets in.
const MAX_VISITORS: usize = 64;
/// For a request's headers to arrive, and so also for a connection to be idle.
const HEADER_TIME: Duration = Duration::from_secs(5);
const MAX_HEADER_BYTES: usize = 32 << 10;
/// A connection ends after this long, and then has as long again to finish reading its answer.
const VISIT_TIME: Duration = Duration::from_secs(30);
/// How long to leave connections waiting when descriptors have run out.
const RETRY: Duration = Duration::from_millis(100);

/// Dropping it closes the port.
pub(crate) struct Monitor {
    pub address: SocketAddr,
    listener: net::TcpListener,
    running: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
}

impl Monitor {
    pub fn start(
        listener: net::TcpListener,
        hub: Arc<Hub>,
        control: Observer,
        clients_address: SocketAddr,
        workers: usize,
    ) -> io::Result<Self> {
        let kept = listener.try_clone()?;
        let (address, started) = (listener.local_addr()?, time::now());
        let (cpu, overview) = (CpuMeter::new(started).into(), Default::default());
        let view = View { hub, control, clients_address, address, workers, started, cpu, overview };

        let (stop, stopped) = oneshot::channel();
        let (report, outcome) = std::sync::mpsc::channel();
        // The runtime is made and dropped on its own thread, since the caller may be inside another.
        let thread = thread::Builder::new().name("tempo-watch".to_owned()).spawn(move || {
            give_way_to_workers();
            let served = runtime().and_then(|runtime| {
                runtime.block_on(async {
                    listener.set_nonblocking(true)?;
                    let listener = TcpListener::from_std(listener)?;
                    let _ = report.send(Ok(()));
                    tokio::spawn(accept(listener, routes::router(Arc::new(view))));
                    let _ = stopped.await;
                    Ok(())
                })
            });
            let _ = report.send(served);
        })?;
        outcome.recv().map_err(io::Error::other)??;
        Ok(Self { address, listener: kept, running: Some((stop, thread)) })
    }

    /// Stops serving, and leaves the port open.
    pub fn into_listener(self) -> io::Result<net::TcpListener> {
        self.listener.try_clone()
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic there has been reported, and has cost no message.
            let _ = thread.join();
        }
    }
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()
}

async fn accept(listener: TcpListener, router: Router) {
    let mut visitors = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            sleep(RETRY).await;
            continue;
        };
        visitors.retain(|visitor| !visitor.is_finished());
        if visitors.len() == MAX_VISITORS
            && let Some(oldest) = visitors.pop_front()
        {
            oldest.abort();
        }
        let router = router.clone().layer(Extension(peer.ip()));
        visitors.push_back(tokio::spawn(serve(socket, router)));
        // So that those who came first are answered before a crowd can push them out.
        tokio::task::yield_now().await;
    }
}

/// An error here is the visitor's own, and there is nobody to tell.
async fn serve(socket: TcpStream, router: Router) {
    let _ = socket.set_nodelay(true);
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIME)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router))
    );
    if timeout(VISIT_TIME, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(VISIT_TIME, connection).await;
    }
}
