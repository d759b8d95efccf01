//! What a run measured.

use hdrhistogram::Histogram;
use serde::Serialize;

/// What a run measured. Rates and CPU cover the measured time; counts cover the whole run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    /// One for each of the workload's streams, in order.
    pub streams: Vec<StreamOutcome>,
    /// The rate that each of the workload's storms reached, in order.
    pub storm_rates: Vec<f64>,
    /// Connections that the streams used.
    pub connections: usize,
    /// Those of them that the server closed.
    pub disconnections: u64,
    /// Cores that the server kept busy, if its process is known.
    pub server_cpu: Option<f64>,
    /// Bytes by which the server's resident memory grew from before the first connection.
    pub server_memory_growth: Option<u64>,
    /// The most resident memory that the server's process has had, in bytes.
    pub server_memory_peak: Option<u64>,
    /// Cores that the generator kept busy, where the system tells.
    pub generator_cpu: Option<f64>,
    /// Whether the generator was nearly out of CPU, so that the server may be faster than measured.
    pub generator_saturated: bool,
    /// Whether the system refused to let probes preempt the generator's other threads.
    pub priority_refused: bool,
}

/// What became of one stream.
#[derive(Clone, Debug, Default, Serialize)]
pub struct StreamOutcome {
    /// The stream's subject.
    pub subject: String,
    /// Messages published.
    pub sent: u64,
    /// Messages on the schedule that the server would not take in time.
    pub unsent: u64,
    /// Messages that reached a subscriber, each copy counted; for requests, replies that came back.
    pub delivered: u64,
    /// Deliveries that were owed and not made.
    pub lost: u64,
    /// Deliveries that were repeated, or came after a later message of the same publisher.
    pub disordered: u64,
    /// Messages published a second.
    pub send_rate: f64,
    /// Deliveries a second. None if any were disordered, or lost from a stream that is not lossy.
    pub throughput: Option<f64>,
    /// Of the messages that arrived, if the stream has a rate.
    pub latency: Option<Latency>,
}

/// Microseconds from when a message was due to be sent until it, or its reply, was read.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    /// How many deliveries were timed.
    pub samples: u64,
    /// The mean.
    pub mean_us: f64,
    /// The median.
    pub p50_us: f64,
    /// The 90th percentile.
    pub p90_us: f64,
    /// The 99th percentile.
    pub p99_us: f64,
    /// The 99.9th percentile.
    pub p999_us: f64,
    /// The longest.
    pub max_us: f64,
}

impl Latency {
    pub(crate) fn of(nanos: &Histogram<u64>) -> Option<Self> {
        let at = |quantile: f64| nanos.value_at_quantile(quantile) as f64 / 1e3;
        (!nanos.is_empty()).then(|| Self {
            samples: nanos.len(),
            mean_us: nanos.mean() / 1e3,
            p50_us: at(0.5),
            p90_us: at(0.9),
            p99_us: at(0.99),
            p999_us: at(0.999),
            max_us: at(1.0),
        })
    }
}
