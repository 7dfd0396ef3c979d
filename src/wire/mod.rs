//! Kafka's bytes: record batches, frames and messages.
//!
//! Batches, Produce and Fetch are read and written by hand over borrowed bytes, since they carry all the data.
//! Nothing here does I/O or reads a clock, and no input makes it panic.

mod admit;
pub mod batch;
pub mod compression;
pub mod fetch;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod message;
pub mod produce;
mod reader;
mod reply;
#[cfg(test)]
pub(crate) mod testing;
mod topic;
mod varint;

pub use admit::{RecordError, Rejection, Rules, admit, try_admit};
pub use batch::{
    Batch, BatchBuilder, BatchError, Header, Marker, Record, batches, set_producer, sound_len, stamp,
};
pub use compression::{Codec, Scratch};
use crc_fast::{CrcAlgorithm, Digest};
pub use message::{
    MAX_FIELDS, MAX_MESSAGE_BYTES, Metered, RequestHeader, WireError, decode, encode_response,
};
pub use reader::MAX_PARTITIONS;
pub use reply::{CurrentLeader, NodeEndpoint, Part, Parts, Payload};
pub use topic::{Name, TopicRef};

/// CRC-32C, the checksum of record batches.
#[inline]
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// The checksum of some bytes whose own was `earlier`, followed by `more`.
#[inline]
pub fn extend_checksum(earlier: u32, more: &[u8]) -> u32 {
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!earlier).into());
    digest.update(more);
    digest.finalize() as u32
}
