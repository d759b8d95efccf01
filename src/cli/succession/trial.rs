//! Asks the program on disk whether it could take over, while this one still serves.

use std::io::{Read, Seek};
use std::net::{SocketAddr, TcpListener};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempo_broker::{Broker, Config, Handover};

use super::{HANDOVER_VARIABLE, own_command};

/// Several times what reading a calibration takes on a busy machine.
const PATIENCE: Duration = Duration::from_secs(20);
/// A program that merely exits with 0 has agreed to nothing.
pub const CONSENT: &str = "It can take over.";

pub async fn run(broker: &Broker) -> Result<()> {
    let (mut command, mut said) = (own_command(), tempfile::tempfile()?);
    let held = [Some(broker.local_addr()), broker.websocket_addr(), broker.http_addr()];
    command
        .env_remove(HANDOVER_VARIABLE)
        .arg(format!("--could-take-over={}", Handover::VERSION))
        .args(held.iter().flatten().map(|address| format!("--held={address}")))
        .stdin(Stdio::null())
        .stdout(said.try_clone()?)
        .stderr(said.try_clone()?);
    let program = command.get_program().display().to_string();
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let deadline = Instant::now() + PATIENCE;
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() >= deadline => child.kill()?,
            None => {}
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    };
    let mut text = Vec::new();
    said.rewind().and_then(|()| said.take(2_000).read_to_end(&mut text))?;
    match String::from_utf8_lossy(&text).trim() {
        text if status.success() && text.ends_with(CONSENT) => Ok(()),
        "" => bail!("{program} did not agree to take over ({status})"),
        text => bail!("{program} did not agree to take over ({status}): {text}"),
    }
}

/// The other side: what a new program checks beyond its configuration.
pub fn consent(config: &Config, version: u32, held: &[SocketAddr]) -> Result<()> {
    let known = Handover::VERSION;
    ensure!(
        version == known,
        "the hand-over has version {version}, and this release reads {known}"
    );
    let websocket = config.websocket.as_ref().map(|it| (it.host, it.port));
    let monitoring = config.http_port.map(|port| (config.http_host, port));
    for (host, port) in [Some((None, config.port)), websocket, monitoring].into_iter().flatten() {
        let address = SocketAddr::new(host.unwrap_or(config.host), port);
        if !held.contains(&address) {
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        }
    }
    Ok(())
}
