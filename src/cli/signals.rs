//! The signals that ask a command to stop.

use std::io;

use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGINT and SIGTERM, which no longer end the process once this exists.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    runtime: Runtime,
}

impl StopSignals {
    pub fn install() -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let _context = runtime.enter();
        let interrupt = signal(SignalKind::interrupt())?;
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self { interrupt, terminate, runtime })
    }

    /// Blocks until the next of them, and returns its name.
    pub fn wait(&mut self) -> &'static str {
        self.wait_or(std::future::pending())
    }

    /// The same, unless `other` has a name for something else first. It may use signals and timers.
    pub fn wait_or(&mut self, other: impl Future<Output = &'static str>) -> &'static str {
        self.runtime.block_on(async {
            tokio::select! {
                _ = self.interrupt.recv() => "SIGINT",
                _ = self.terminate.recv() => "SIGTERM",
                name = other => name,
            }
        })
    }

    /// Catches another signal from now on, to be awaited in [`wait_or`](Self::wait_or).
    pub fn catch(&self, kind: SignalKind) -> io::Result<Signal> {
        let _context = self.runtime.enter();
        signal(kind)
    }
}
