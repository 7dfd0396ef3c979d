//! Fetch, as a broker reads and answers it.

mod request;
mod response;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

pub use request::{Forgotten, Isolation, Partition, Request};
pub use response::{AbortedTransaction, DivergingEpoch, PartitionResponse, ResponseWriter};

pub const VERSIONS: RangeInclusive<i16> = 4..=18;
const SESSIONS_SINCE: i16 = 7;
const FLEXIBLE_SINCE: i16 = 12;
pub const TOPIC_IDS_SINCE: i16 = 13;
