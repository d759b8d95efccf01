//! Runs real brokers as child processes for the integration tests.
//!
//! ```ignore
//! let mut server = Server::tempo().config("[limits]\nmax_payload = 64").args(["--workers", "1"]).start();
//! let client = async_nats::connect(server.url()).await?;
//! server.signal(Signal::TERM);
//! assert!(server.wait().success());
//! ```

// Each test program compiles its own copy of this module and uses a part of it.
#![allow(dead_code, unused_imports)]

#[path = "../../tempo-broker/tests/promises/pki.rs"]
mod pki;
mod process;
mod server;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub use pki::Pki;
pub use process::Process;
pub use rustix::process::Signal;
pub use server::{Launch, Server};

/// How long to wait for something that should happen at once, allowing for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The `tempo` command under test.
pub const TEMPO: &str = env!("CARGO_BIN_EXE_tempo");

impl Pki {
    /// The beginning of a configuration with the server's certificate.
    pub fn tls_table(&self) -> String {
        let [cert, key] = ["server.pem", "server.key"].map(|name| self.file(name));
        format!("[tls]\ncert_file = {cert:?}\nkey_file = {key:?}\ntimeout = '30s'\n")
    }
}

/// The path of something that `scripts/fetch-tools` puts in `target/tools/`.
pub fn tool(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools").join(name);
    assert!(path.exists(), "{} is missing; run scripts/test", path.display());
    path
}

/// A headless Chromium that reaches only this machine, and writes its console to stderr.
pub fn chromium(profile: &Path) -> Command {
    let mut chromium = Command::new("chromium");
    chromium
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .arg(format!("--user-data-dir={}", profile.display()))
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg("--enable-logging=stderr");
    chromium
}
