//! Tempo or nats-server on a loopback port of its own.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

use super::{PATIENCE, Process, TEMPO, tool};

/// A broker that is ready for clients. It is also a [`Process`], with a log and signals.
pub struct Server {
    process: Process,
    addr: SocketAddr,
    launch: Launch,
}

/// How to start a [`Server`].
#[must_use]
pub struct Launch {
    program: PathBuf,
    args: Vec<OsString>,
    config: Option<NamedTempFile>,
    state_home: TempDir,
}

impl Server {
    /// `tempo serve`.
    pub fn tempo() -> Launch {
        Launch::new(TEMPO.into()).args(["serve"])
    }

    /// The reference, nats-server. A test that uses it must be `#[ignore]`d.
    pub fn nats() -> Launch {
        Launch::new(tool("nats-server")).args(["-a", "127.0.0.1"])
    }

    /// Where clients connect.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The same address as a `nats://` URL.
    pub fn url(&self) -> String {
        format!("nats://{}", self.addr)
    }

    /// The URL of its WebSocket port.
    pub fn websocket_url(&self) -> String {
        self.wait_for_log("Listening for websocket clients on ")
    }

    /// The folder that stands in for `~/.local/state/tempo`.
    pub fn default_state_dir(&self) -> PathBuf {
        self.launch.state_home.path().join("tempo")
    }

    /// Replaces the text of its configuration file.
    pub fn rewrite_config(&self, text: &str) {
        std::fs::write(self.launch.config.as_ref().unwrap(), text).unwrap();
    }

    /// Kills the broker, if it still runs, and starts it again on the same port with a new log.
    pub fn restart(&mut self) {
        self.kill();
        // While the port is free, the kernel may lend it to another test's connection for a moment.
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.process = self.launch.spawn(&self.addr.port().to_string());
            if self.try_wait_for_log(READY).is_some() {
                return;
            }
            assert!(Instant::now() < deadline, "cannot restart on {}", self.addr);
            thread::sleep(Duration::from_millis(100));
        }
    }
}

const LISTENING: &str = "Listening for client connections on ";
const READY: &str = "Server is ready";

impl Launch {
    fn new(program: PathBuf) -> Self {
        Self { program, args: Vec::new(), config: None, state_home: TempDir::new().unwrap() }
    }

    /// Gives the broker a configuration file with this text.
    pub fn config(mut self, text: &str) -> Self {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        self.config = Some(file);
        self
    }

    /// Adds command-line arguments.
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Starts the broker on a free port, and waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Server {
        let process = self.spawn("-1");
        let addr = process.wait_for_log(LISTENING).trim_end_matches(['"', '}']).parse().unwrap();
        process.wait_for_log(READY);
        Server { process, addr, launch: self }
    }

    fn spawn(&self, port: &str) -> Process {
        let mut command = Command::new(&self.program);
        command.args(&self.args).args(["-p", port]).env("XDG_STATE_HOME", self.state_home.path());
        if let Some(config) = &self.config {
            command.arg("-c").arg(config.path());
        }
        Process::spawn(&mut command)
    }
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
