//! `tempo serve`.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tempo_broker::{Broker, Config, Plan, TlsConfig};
use tokio::signal::unix::{Signal, SignalKind};
use tracing::{debug, error, info, warn};

use super::access::Access;
use super::log::{self, Log};
use super::output::Output;
use super::settings::{self, Overrides};
use super::signals::StopSignals;
use super::succession::{self, trial};
use super::tls::ServerTls;
use super::topic_table::percent;

/// Run a broker
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Serve {
    /// A TOML file of topics and limits; the other options override it
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The address to listen on; beyond loopback it needs a login [default: 127.0.0.1]
    #[arg(short, long, visible_alias = "net", value_parser = host)]
    addr: Option<IpAddr>,

    /// The port to listen on, or -1 for any free one [default: 4222]
    #[arg(short, long, allow_negative_numbers = true, value_parser = port)]
    port: Option<u16>,

    /// Serve monitoring and a dashboard over HTTP on this port, or -1 for any free one
    #[arg(short = 'm', long, alias = "http_port", value_name = "PORT")]
    #[arg(allow_negative_numbers = true, value_parser = port)]
    http_port: Option<u16>,

    #[command(flatten)]
    access: Access,

    #[command(flatten)]
    overrides: Overrides,

    #[command(flatten)]
    tls: ServerTls,

    /// Check the configuration and that its rates fit, print the shares and exit
    #[arg(short = 't')]
    test: bool,

    /// Say whether it could take over from a broker whose hand-over has this version, and exit
    #[arg(long, hide = true)]
    could_take_over: Option<u32>,

    /// An address on which that broker listens
    #[arg(long, hide = true)]
    held: Vec<SocketAddr>,

    /// Log in more detail
    #[arg(short = 'D', long)]
    debug: bool,

    /// How to write the log
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    log_format: log::Format,
}

const EXAMPLES: &str = "\
On SIGINT or SIGTERM the broker delivers the messages it has accepted, then exits.
On SIGUSR2 it first stops listening, and sends its clients away gradually.
On SIGHUP it reloads the topics, users, limits and certificates of its file.

Examples:
  tempo serve
  tempo serve -c tempo.toml -p 4333
  tempo serve -c tempo.toml -t
  tempo serve -m 8222

A file that reserves a fifth of the workers' time for orders:
  [[topic]]
  name = \"orders\"
  subjects = [\"orders.>\"]
  share = 20";

impl Serve {
    /// Serves until a signal says to stop.
    pub fn run(self) -> Result<()> {
        let config = self.configuration()?;
        if let Some(version) = self.could_take_over {
            check(&config)?;
            trial::consent(&config, version, &self.held)?;
            let mut output = Output::stdout();
            output.line(format_args!("{}", trial::CONSENT))?;
            return output.flush();
        }
        if self.test {
            return print_shares(&config);
        }
        let _log = Log::start(self.log_format, self.debug);
        debug!("{:?}", config.limits);
        tempo_load::system::allow_many_files();

        // First, because whoever sees the broker's ready line may signal at once.
        let mut stop = StopSignals::install().context("cannot handle signals")?;
        let mut retire =
            stop.catch(SignalKind::user_defined2()).context("cannot handle signals")?;
        let mut hangup = stop.catch(SignalKind::hangup()).context("cannot handle signals")?;
        let (mut broker, mut config) = (succession::start(config.clone())?, config);

        let name = loop {
            let mut granted = None;
            let name = stop.wait_or(async {
                tokio::select! {
                    end = lame_duck(&broker, &mut retire) => end,
                    never = self.reload_at(&mut hangup, &broker, &mut config) => match never {},
                    request = succession::granted_request(&broker) => {
                        granted = Some(request);
                        "a request to restart"
                    }
                }
            });
            let Some(request) = granted else { break name };
            broker = succession::restart(broker, request, config.clone())?;
        };
        info!("Received {name}; delivering accepted messages (signal again to exit at once)");
        thread::spawn(move || {
            warn!("Received {}; exiting without delivering the rest", stop.wait());
            process::exit(1);
        });
        broker.shutdown();
        Ok(())
    }

    /// Keeps `config` as the one that is in force.
    async fn reload_at(
        &self,
        signal: &mut Signal,
        broker: &Broker,
        config: &mut Config,
    ) -> Infallible {
        loop {
            signal.recv().await;
            match self.reload(broker) {
                Ok(reloaded) => {
                    *config = reloaded;
                    info!("Reloaded the configuration");
                }
                Err(why) => error!("Cannot reload, and nothing has changed: {why:#}"),
            }
        }
    }

    fn reload(&self, broker: &Broker) -> Result<Config> {
        let config = self.configuration()?;
        ensure!(self.config.is_some() || config.tls.is_some(), "there is no configuration file");
        broker.reload(&config)?;
        Ok(config)
    }

    fn configuration(&self) -> Result<Config> {
        let mut config =
            self.config.as_deref().map(settings::read).transpose()?.unwrap_or_default();
        config.host = self.addr.unwrap_or(config.host);
        config.port = self.port.unwrap_or(config.port);
        config.http_port = self.http_port.or(config.http_port);
        self.access.apply(&mut config);
        config.tls = self.tls.apply(config.tls)?;
        Ok(self.overrides.apply(config))
    }
}

/// Waits for `signal`, and then until the clients have gone.
async fn lame_duck(broker: &Broker, signal: &mut Signal) -> &'static str {
    signal.recv().await;
    let deadline = Instant::now() + broker.enter_lame_duck();
    while broker.connections() > 0 && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    "SIGUSR2, and lame-duck mode is over"
}

/// Finds all that would keep a broker from starting, but for its ports and its saved topics.
fn check(config: &Config) -> Result<Plan> {
    config.check_access()?;
    let plan = Plan::new(config)?;
    config.tls.iter().try_for_each(TlsConfig::check_files)?;
    plan.misfit().map_or(Ok(()), Err)?;
    Ok(plan)
}

fn print_shares(config: &Config) -> Result<()> {
    let plan = check(config)?;
    let mut output = Output::stdout();
    output.line(format_args!("The configuration is valid."))?;
    for topic in &plan.topics {
        let (share, subjects) = (percent(topic.share), topic.subjects.join(" "));
        output.line(format_args!("{share:>9}  {}: {subjects}", topic.name))?;
    }
    output.line(format_args!("{:>9}  unreserved", percent(plan.unreserved_share)))?;
    output.flush()
}

fn host(text: &str) -> Result<IpAddr> {
    tempo_broker::parse_host(text).context("expected an IP address or localhost")
}

fn port(text: &str) -> Result<u16> {
    let port = text.parse().ok().and_then(tempo_broker::parse_port);
    port.context("expected a port up to 65535, or -1 for any free one")
}
