//! Kafka's bytes: record batches, frames and messages.
//!
//! Batches, Produce and Fetch are read and written by hand over borrowed bytes, since they carry all the data.
//! Nothing here does I/O or reads a clock, and no input makes it panic.

mod admit;
pub mod batch;
pub mod compression;
pub mod fetch;
mod message;
pub mod produce;
mod reader;
mod reply;
#[cfg(test)]
mod testing;
mod topic;
mod varint;

pub use admit::{RecordError, Rejection, Rules, admit, try_admit};
pub use batch::{Batch, BatchBuilder, BatchError, Header, Marker, Record, batches, set_producer, stamp};
pub use compression::{Codec, Scratch};
pub use message::{MAX_FIELDS, MAX_MESSAGE_BYTES, RequestHeader, WireError, decode, encode_response};
pub use reader::MAX_PARTITIONS;
pub use reply::{CurrentLeader, NodeEndpoint, Part, Parts, Payload};
pub use topic::{Name, TopicRef};

/// CRC-32C, the checksum of record batches.
#[inline]
pub fn checksum(bytes: &[u8]) -> u32 {
    crc32c::crc32c(bytes)
}
