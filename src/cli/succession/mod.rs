//! How `tempo serve` replaces itself: a trial of the new program, a memory file, and `exec`.

mod inherit;
pub mod trial;

use std::convert::Infallible;
use std::env;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{SigSet, Signal};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};
use tempo_broker::{Broker, Config, Handover, RestartAnswer, RestartRequest};
use tracing::{error, info};

/// Holds the descriptor of the memory file.
const HANDOVER_VARIABLE: &str = "TEMPO_HANDOVER";

/// The first line of the memory file. The hand-over follows, and its version covers this too.
#[derive(Serialize, Deserialize)]
struct Cover {
    request: RestartRequest,
    began: SystemTime,
    sockets: Vec<u32>,
}

/// Waits for a request that can be granted, and refuses the others.
pub async fn granted_request(broker: &Broker) -> RestartRequest {
    let requests = broker.restart_requests();
    loop {
        let request = requests.recv().await.expect("the broker holds the channel open");
        match trial::run(broker).await.and_then(|()| spares_tls(broker, &request)) {
            Ok(()) => return request,
            Err(why) => refuse(broker, &request, why),
        }
    }
}

fn spares_tls(broker: &Broker, request: &RestartRequest) -> Result<()> {
    let others = broker.tls_connections().saturating_sub(request.is_over_tls.into());
    ensure!(
        others == 0 || request.drop_tls,
        "clients on TLS cannot be kept, and there are {others}; --drop-tls closes them"
    );
    Ok(())
}

fn refuse(broker: &Broker, request: &RestartRequest, why: anyhow::Error) {
    error!("Cannot restart: {why:#}");
    broker.answer_restart(request, &RestartAnswer::Refused { reason: format!("{why:#}") });
}

/// Becomes the program on disk. If that fails, it returns a broker that goes on under `config`.
pub fn restart(broker: Broker, request: RestartRequest, config: Config) -> Result<Broker> {
    info!("Restarting in place");
    if request.is_over_tls {
        broker.answer_restart(&request, &RestartAnswer::Restarting);
    }
    let (began, handover) = (SystemTime::now(), broker.hand_over());
    let sockets = handover.sockets().map(|it| it.as_raw_fd().cast_unsigned()).collect();
    let cover = Cover { request, began, sockets };
    let Err(why) = exec(&cover, &handover);
    handover.sockets().try_for_each(|socket| fcntl_setfd(socket, FdFlags::CLOEXEC))?;
    handled_signals().thread_unblock()?;
    let broker = Broker::resume(config, handover)?;
    refuse(&broker, &cover.request, anyhow::Error::new(why).context("cannot run the new program"));
    Ok(broker)
}

fn exec(cover: &Cover, handover: &Handover) -> io::Result<Infallible> {
    let mut file = File::from(memfd_create("tempo-handover", MemfdFlags::empty())?);
    let mut output = BufWriter::new(&file);
    writeln!(output, "{}", serde_json::to_string(cover)?)?;
    handover.write(output)?;
    file.rewind()?;
    handover.sockets().try_for_each(|socket| fcntl_setfd(socket.as_fd(), FdFlags::empty()))?;
    // Until the new program handles them they would end it, and blocked ones wait.
    handled_signals().thread_block()?;
    Err(own_command().env(HANDOVER_VARIABLE, file.as_raw_fd().to_string()).exec())
}

/// Starts the broker, from where an earlier program left off if one has. Signals must be handled.
pub fn start(config: Config) -> Result<Broker> {
    let Ok(number) = env::var(HANDOVER_VARIABLE) else { return Ok(Broker::start(config)?) };
    handled_signals().thread_unblock()?;
    let (Cover { request, began, .. }, handover) =
        read(&number).context("cannot take over from the earlier program")?;
    let broker = Broker::resume(config, handover)?;
    let milliseconds = began.elapsed().unwrap_or_default().as_secs_f64() * 1e3;
    let (version, connections) = (env!("CARGO_PKG_VERSION").to_owned(), broker.connections());
    info!(connections, milliseconds, "Restarted in place");
    if !request.is_over_tls {
        let answer = RestartAnswer::Restarted { version, connections, milliseconds };
        broker.answer_restart(&request, &answer);
    }
    Ok(broker)
}

fn read(number: &str) -> Result<(Cover, Handover)> {
    let mut input = BufReader::new(File::from(inherit::adopt(number.parse()?)?));
    let mut line = String::new();
    input.read_line(&mut line)?;
    let cover: Cover = serde_json::from_str(&line)?;
    let sockets = cover.sockets.iter().copied().map(inherit::adopt).collect::<Result<_, _>>()?;
    Ok((cover, Handover::read(input, sockets)?))
}

/// The command line with which this process was started. Its program is looked up anew, so a link
/// that has been turned to a new release is followed.
fn own_command() -> Command {
    let mut arguments = env::args_os();
    let mut command = Command::new(arguments.next().unwrap_or_default());
    command.args(arguments);
    command
}

fn handled_signals() -> SigSet {
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGUSR2].into_iter().collect()
}
