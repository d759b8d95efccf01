//! The load that a simulated fleet is offered.

use std::{f64::consts::TAU, time::Duration};

const DAY: Duration = Duration::from_secs(86_400);

/// The rate at one time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// The time from the start.
    pub at: Duration,
    /// Messages a second.
    pub rate: f64,
}

/// Surges that come at random, and so are in no history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bursts {
    /// The fraction of the time that they take on average.
    pub share: f64,
    /// How long each lasts.
    pub length: Duration,
    /// What each adds, as a fraction of the rate.
    pub rise: f64,
}

/// A rate that runs in straight lines from point to point.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    points: Vec<Point>,
    /// What comes on top of it.
    pub bursts: Option<Bursts>,
}

/// Why some points are not a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WorkloadError {
    /// No time passes.
    #[error("a workload needs rates at two different times")]
    TooShort,
    /// The point at this index is before the one that it follows.
    #[error("the time is earlier than the one before it")]
    Backwards(usize),
    /// The point at this index is past [`Workload::LONGEST`].
    #[error("a workload lasts at most 366 days")]
    TooLong(usize),
    /// The point at this index has no usable rate.
    #[error("a rate is between 0 and 10^12 messages a second")]
    BadRate(usize),
}

impl Workload {
    /// The names that [`Workload::built_in`] knows.
    pub const BUILT_IN: [&str; 4] = ["peaks", "bursts", "growing", "falling"];
    /// The longest that a workload lasts.
    pub const LONGEST: Duration = DAY.saturating_mul(366);

    /// A workload that ends at the last point. Two points at one time make a step.
    pub fn new(points: Vec<Point>) -> Result<Self, WorkloadError> {
        for (index, point) in points.iter().enumerate() {
            if !(0.0..=1e12).contains(&point.rate) {
                return Err(WorkloadError::BadRate(index));
            } else if point.at > Self::LONGEST {
                return Err(WorkloadError::TooLong(index));
            } else if index > 0 && point.at < points[index - 1].at {
                return Err(WorkloadError::Backwards(index));
            }
        }
        if points.first().map(|point| point.at) == points.last().map(|point| point.at) {
            return Err(WorkloadError::TooShort);
        }
        Ok(Self { points, bursts: None })
    }

    /// A day that keeps between 4 and 32 cores busy, if each serves `core_rate` messages a second.
    ///
    /// The bursts and the mean of about 18 cores are Orleans's. The curves are our own.
    pub fn built_in(name: &str, core_rate: f64) -> Option<Self> {
        let cores: fn(f64) -> f64 = match name {
            "peaks" | "bursts" => {
                |day| 18.0 - 8.0 * (TAU * (day - 0.125)).cos() - 6.0 * (TAU * (3.0 * day)).sin()
            }
            "growing" => |day| 4.0 * 8_f64.powf(day),
            "falling" => |day| 4.0 * 8_f64.powf(1.0 - day),
            _ => return None,
        };
        let points = (0..=288).map(|step| f64::from(step) / 288.0);
        let points = points.map(|day| Point { at: DAY.mul_f64(day), rate: cores(day) * core_rate });
        let bursts = Bursts { share: 0.2, length: Duration::from_secs(600), rise: 0.3 };
        Some(Self { points: points.collect(), bursts: (name == "bursts").then_some(bursts) })
    }

    /// How long it lasts.
    pub fn duration(&self) -> Duration {
        self.points[self.points.len() - 1].at
    }

    /// The highest rate, bursts included.
    pub fn peak_rate(&self) -> f64 {
        let peak = self.points.iter().map(|point| point.rate).fold(0.0, f64::max);
        peak * (1.0 + self.bursts.map_or(0.0, |bursts| bursts.rise))
    }

    /// The rate at a time, without bursts.
    pub fn rate_at(&self, at: Duration) -> f64 {
        let next = self.points.partition_point(|point| point.at <= at);
        let from = self.points[next.saturating_sub(1)];
        match self.points.get(next) {
            Some(to) if next > 0 => {
                from.rate + (to.rate - from.rate) * (at - from.at).div_duration_f64(to.at - from.at)
            }
            _ => from.rate,
        }
    }
}
