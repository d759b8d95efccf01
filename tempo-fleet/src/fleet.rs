//! What a fleet is made of, and the terms on which it is rented.

use std::time::Duration;

/// An instance is paid for in whole periods, counted from its start.
pub const BILLING_PERIOD: Duration = Duration::from_secs(3600);

/// A size of machine that can be rented.
#[derive(Clone, Debug, PartialEq)]
pub struct InstanceType {
    /// How many workers it runs.
    pub cores: u32,
    /// The price of each hour that it begins.
    pub hourly_price: f64,
}

/// What a policy may rent, and what it is asked to achieve.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    /// The types on offer, smallest first. There is at least one.
    pub types: Vec<InstanceType>,
    /// The fewest instances to keep, at least one.
    pub min_instances: usize,
    /// The most instances to have, counting those that are booting.
    pub max_instances: usize,
    /// The messages a second that one core can serve, as calibrated.
    pub core_rate: f64,
    /// The mean time from starting an instance until it serves.
    pub boot: Duration,
    /// The longest that a message may take, waiting included.
    pub deadline: Duration,
}

impl Default for Terms {
    /// The setting of Orleans's experiments (PROFUSE, 2013), with room for any built-in workload.
    fn default() -> Self {
        let types = [(1, 0.02), (2, 0.34), (4, 2.0)];
        Self {
            types: types.map(|(cores, hourly_price)| InstanceType { cores, hourly_price }).into(),
            min_instances: 1,
            max_instances: 1000,
            core_rate: 2.0,
            boot: Duration::from_secs(97),
            deadline: Duration::from_secs(4),
        }
    }
}

/// Names an instance for as long as the fleet lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstanceId(pub u64);

/// A machine that has been started, and not yet told to stop.
#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    /// Its name.
    pub id: InstanceId,
    /// Its place in [`Terms::types`].
    pub kind: usize,
    /// When it was asked for, which is when its bill begins.
    pub started: Duration,
    /// Whether it has finished booting.
    pub serving: bool,
}

impl Instance {
    /// How much longer it can run before it costs more.
    pub fn paid_time_left(&self, now: Duration) -> Duration {
        let age = now.saturating_sub(self.started);
        (BILLING_PERIOD * self.periods_billed(now)).saturating_sub(age)
    }

    /// The billing periods that it has begun.
    pub fn periods_billed(&self, now: Duration) -> u32 {
        let age = now.saturating_sub(self.started);
        (age.div_duration_f64(BILLING_PERIOD).ceil() as u32).max(1)
    }
}
