//! Reads a monitoring port every second, as a collector of metrics would.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);

/// A monitoring port, and the pages to read there.
#[derive(Clone)]
pub struct Pages {
    pub address: String,
    pub paths: &'static [&'static str],
}

pub struct Scraper {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl Scraper {
    /// The first reading is at once.
    pub fn start(pages: Pages) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            loop {
                for path in pages.paths {
                    get(&pages.address, path).with_context(|| format!("cannot read {path}"))?;
                }
                if stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return Ok(());
                }
            }
        });
        Self { stop, thread }
    }

    /// Fails if any reading did.
    pub fn finish(self) -> Result<()> {
        drop(self.stop);
        self.thread.join().expect("the scraper does not panic")
    }
}

fn get(address: &str, path: &str) -> Result<()> {
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    socket.read_to_string(&mut response)?;
    let status = response.lines().next().unwrap_or_default();
    ensure!(status.ends_with("200 OK"), "the answer was {status:?}");
    Ok(())
}
