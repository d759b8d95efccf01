//! The options that say what can be rented, and what it must achieve.

use std::iter;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tempo_fleet::{InstanceType, Terms};

use crate::cli::arguments::timeout;

#[derive(Args)]
#[command(next_help_heading = "The fleet")]
pub struct Offer {
    /// The messages a second that one broker serves; a CSV file needs it [default: 2]
    #[arg(long, value_name = "RATE", value_parser = capacity)]
    pub capacity: Option<f64>,

    /// The cores of one broker
    #[arg(long, value_name = "N", default_value = "1", value_parser = cores)]
    cores: u32,

    /// The price of each hour that a broker begins
    #[arg(long, default_value = "0.02", value_parser = price)]
    price: f64,

    /// A larger type, to rent when --max would bind; may be repeated
    #[arg(long, value_name = "CORES:PRICE", value_parser = instance_type)]
    larger: Vec<InstanceType>,

    /// The mean time from starting a broker until it serves
    #[arg(long, value_name = "DURATION", default_value = "97s")]
    boot_delay: humantime::Duration,

    /// The longest that a message may take
    #[arg(long, value_name = "DURATION", default_value = "4s", value_parser = timeout)]
    deadline: Duration,

    /// The fewest brokers
    #[arg(long, value_name = "N", default_value = "1")]
    min: NonZeroUsize,

    /// The most brokers
    #[arg(long, value_name = "N", default_value = "1000")]
    max: NonZeroUsize,
}

impl Offer {
    /// The messages a second that the smallest type serves.
    pub fn broker_rate(&self) -> f64 {
        self.capacity.unwrap_or(Terms::default().core_rate)
    }

    pub fn terms(&self) -> Result<Terms> {
        ensure!(self.min <= self.max, "--min {} is above --max {}", self.min, self.max);
        let smallest = InstanceType { cores: self.cores, hourly_price: self.price };
        let mut types: Vec<_> = iter::once(smallest).chain(self.larger.clone()).collect();
        types[1..].sort_by_key(|kind| kind.cores);
        ensure!(
            types.is_sorted_by(|smaller, larger| smaller.cores < larger.cores),
            "each --larger type needs a number of cores of its own, above {}",
            self.cores
        );
        Ok(Terms {
            types,
            min_instances: self.min.get(),
            max_instances: self.max.get(),
            core_rate: self.broker_rate() / f64::from(self.cores),
            boot: self.boot_delay.into(),
            deadline: self.deadline,
        })
    }
}

fn capacity(text: &str) -> Result<f64> {
    let rate = text.parse().ok().filter(|rate| (1e-3..=1e10).contains(rate));
    rate.context("expected a number from 0.001 to 1e10")
}

fn cores(text: &str) -> Result<u32> {
    let cores = text.parse().ok().filter(|cores| (1..=1024).contains(cores));
    cores.context("expected from 1 to 1024 cores")
}

fn price(text: &str) -> Result<f64> {
    let price = text.parse().ok().filter(|price| (0.0..=1e9).contains(price));
    price.context("expected a price from 0 to 1e9")
}

fn instance_type(text: &str) -> Result<InstanceType> {
    let (size, rent) = text.split_once(':').context("expected CORES:PRICE, such as 4:0.16")?;
    Ok(InstanceType { cores: cores(size)?, hourly_price: price(rent)? })
}
