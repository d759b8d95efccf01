//! `tempo serve`.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::{fs, io, process, thread};

use anyhow::{Context, Result};
use clap::Args;
use tempo_broker::{Broker, Config};

use tracing::{Level, debug, info, warn};

use super::output::Output;
use super::signals::StopSignals;

/// Run a broker
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Serve {
    /// A TOML file of topics and limits; the other options override it
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The loopback address to listen on [default: 127.0.0.1]
    #[arg(short, long, visible_alias = "net", value_parser = host)]
    addr: Option<IpAddr>,

    /// The port to listen on, or -1 for any free one [default: 4222]
    #[arg(short, long, allow_negative_numbers = true, value_parser = port)]
    port: Option<u16>,

    /// The number of worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    /// Check the configuration, print the shares and exit
    #[arg(short = 't')]
    test: bool,

    /// Log in more detail
    #[arg(short = 'D', long)]
    debug: bool,
}

const EXAMPLES: &str = "\
On SIGINT or SIGTERM the broker delivers the messages it has accepted, then exits.

Examples:
  tempo serve
  tempo serve -c tempo.toml -p 4333
  tempo serve -c tempo.toml -t

A file that reserves a fifth of the workers' time for orders:
  [[topic]]
  name = \"orders\"
  subjects = [\"orders.>\"]
  share = 20";

impl Serve {
    /// Serves until a signal says to stop.
    pub fn run(self) -> Result<()> {
        let config = self.configuration()?;
        if self.test {
            return print_shares(&config);
        }
        tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .with_max_level(if self.debug { Level::DEBUG } else { Level::INFO })
            .with_target(false)
            // It would report a closed stderr on stderr, and panic.
            .log_internal_errors(false)
            .init();
        debug!("{:?}", config.limits);
        tempo_load::system::allow_many_files();

        // First, because whoever sees the broker's ready line may signal at once.
        let mut stop = StopSignals::install().context("cannot handle signals")?;
        let broker = Broker::start(config)?;

        let name = stop.wait();
        info!("Received {name}; delivering accepted messages (signal again to exit at once)");
        thread::spawn(move || {
            warn!("Received {}; exiting without delivering the rest", stop.wait());
            process::exit(1);
        });
        broker.shutdown();
        Ok(())
    }

    fn configuration(&self) -> Result<Config> {
        let mut config = Config::default();
        if let Some(path) = &self.config {
            let name = path.display();
            let text = fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
            config = Config::from_toml(&text).with_context(|| name.to_string())?;
        }
        config.host = self.addr.unwrap_or(config.host);
        config.port = self.port.unwrap_or(config.port);
        config.workers = self.workers.or(config.workers);
        config.validate()?;
        Ok(config)
    }
}

fn print_shares(config: &Config) -> Result<()> {
    let mut output = Output::stdout();
    output.line(format_args!("The configuration is valid."))?;
    for topic in &config.topics {
        let subjects = topic.subjects.join(" ");
        output.line(format_args!(
            "{:>8}%  {}: {subjects}",
            topic.share.unwrap_or(0.0),
            topic.name
        ))?;
    }
    // Narrowing hides the rounding error of adding up the shares.
    output.line(format_args!("{:>8}%  unreserved", config.unreserved_share() as f32))?;
    output.flush()
}

fn host(text: &str) -> Result<IpAddr> {
    tempo_broker::parse_host(text).context("expected an IP address or localhost")
}

fn port(text: &str) -> Result<u16> {
    let port = text.parse().ok().and_then(tempo_broker::parse_port);
    port.context("expected a port up to 65535, or -1 for any free one")
}
