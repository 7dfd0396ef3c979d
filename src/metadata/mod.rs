//! What the cluster knows: its brokers, topics and dynamic settings.
//!
//! The truth is a log of [`Record`]s. An [`Image`] is what replaying a prefix of that log gives, and nothing
//! else changes one. Images share structure, so they are cheap to clone and to compare.

mod image;
mod record;
#[cfg(test)]
mod tests;

pub use image::{Image, TopicChange, fold_separators};
pub use record::{Broker, Endpoint, Partition, Record, Topic};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
