//! The result of a run.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::tally::Count;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub seconds: f64,
    /// Those acknowledged or, in a run that only consumes, those read by all consumers together.
    pub records: u64,
    /// What those records took on the wire.
    pub bytes: u64,
    pub records_per_second: f64,
    pub bytes_per_second: f64,
    /// The records read by all consumers together.
    pub consumed: u64,
    pub latency_ms: Option<Latency>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Report {
    pub(super) fn new(elapsed: Duration, count: Count, consumed: u64, micros: &Histogram<u64>) -> Self {
        let seconds = elapsed.as_secs_f64();
        let at = |quantile| micros.value_at_quantile(quantile) as f64 / 1000.0;
        let latency = Latency { p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max: at(1.0) };
        Self {
            seconds,
            records: count.records,
            bytes: count.bytes,
            records_per_second: count.records as f64 / seconds,
            bytes_per_second: count.bytes as f64 / seconds,
            consumed,
            latency_ms: (!micros.is_empty()).then_some(latency),
        }
    }
}
