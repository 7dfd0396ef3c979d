//! The load generator. It costs less per request than a broker does, so that the broker is what gets measured.
//!
//! Each connection builds one request, and then only patches its partitions, sequences and checksums. The traffic
//! is that of stock clients: one write for each request, five in flight, and fetches with the Java consumer's
//! limits. Every reply is checked, and a run fails unless the logs grew by all that was acknowledged.

mod commits;
mod lanes;
mod pipeline;
mod probe;
mod rebalance;
mod report;
mod run;
mod shape;
mod tally;
mod template;
#[cfg(test)]
mod tests;
mod transactions;
mod values;
mod workload;
mod writer;

pub use report::{Latency, Report};
pub use run::Bench;
pub use shape::Shape;
pub use tally::Limits;
pub use workload::{Kind, Workload};

/// A name for a topic or group that lasts only as long as its run.
pub fn scratch_name() -> String {
    format!("penstock-bench-{:012x}", fastrand::u64(..1 << 48))
}
