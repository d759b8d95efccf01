//! The machine that a benchmark runs on, and how its cores are divided.

use std::fmt;
use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use serde::Serialize;
use tempo_load::system;

#[derive(Serialize)]
pub struct Machine {
    cpu: Option<String>,
    /// The system's default, which is nats-server's. Tempo and the generator use Reno on loopback.
    congestion_control: Option<String>,
    /// Empty if the server is not ours to place.
    pub server_cores: Vec<usize>,
    pub generator_cores: Vec<usize>,
}

impl Machine {
    /// Gives the server `wanted` cores and the generator the rest, or all if none are left.
    pub fn divide(wanted: Option<NonZeroUsize>) -> Result<Self> {
        let (cores, wanted) = (system::cores()?, wanted.map_or(0, NonZeroUsize::get));
        ensure!(
            wanted <= cores.len(),
            "--cores is {wanted}, but only {} can be used here",
            cores.len()
        );
        let (server, rest) = cores.split_at(wanted);
        Ok(Self {
            cpu: system::cpu_model(),
            congestion_control: system::congestion_control().filter(|_| wanted > 0),
            server_cores: server.to_vec(),
            generator_cores: if rest.is_empty() { server } else { rest }.to_vec(),
        })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cores = |cores: &[usize]| match cores.len() {
            1 => "1 core".to_owned(),
            count => format!("{count} cores"),
        };
        let (server, generator) = (cores(&self.server_cores), cores(&self.generator_cores));
        write!(f, "{}, ", self.cpu.as_deref().unwrap_or("Unknown CPU"))?;
        match self.server_cores.as_slice() {
            [] => write!(f, "generator on {generator}")?,
            shared if shared == self.generator_cores => {
                write!(f, "server and generator sharing {server}")?
            }
            _ => write!(f, "server on {server}, generator on {generator}")?,
        }
        self.congestion_control.iter().try_for_each(|name| write!(f, ", TCP {name} by default"))
    }
}
