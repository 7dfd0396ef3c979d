//! Kafka's v2 record batch, which is the same on the wire and on disk: a fixed header, then the records,
//! compressed as one block. The CRC covers everything from the attributes on.

mod builder;
mod header;
mod marker;
mod record;
#[cfg(test)]
pub(super) mod tests;

pub use builder::BatchBuilder;
pub use header::{CRC_END, HEADER_LEN, Header, MAGIC_AT, set_producer, stamp};
pub(super) use header::{LENGTH_END, MAGIC, seal, set_max_timestamp};
pub use marker::Marker;
pub(super) use record::RawRecord;
pub use record::{Record, RecordHeader, RecordHeaders, Records};

use super::compression::{Codec, MAX_DECOMPRESSED_BYTES, Scratch};
use crate::types::Offset;

/// Why the records of a batch cannot be read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the records take more than {0} bytes uncompressed")]
    TooLarge(usize),
    #[error("the records are not valid {0} data")]
    Undecodable(Codec),
    #[error("the records cannot be compressed with {0}")]
    Unencodable(Codec),
    #[error("record {0} of the batch is malformed or missing")]
    MalformedRecord(i32),
    #[error("the batch holds more than the records that it counts")]
    SpareBytes,
}

/// One whole batch. Only its framing has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    header: Header<'a>,
    bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The batch at the start of `bytes`, if all of it is there.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = Header::parse(bytes)?;
        Some(Self { header, bytes: bytes.get(..header.size())? })
    }

    #[inline]
    pub fn header(self) -> Header<'a> {
        self.header
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn crc_matches(self) -> bool {
        self.header.crc() == header::compute_crc(self.bytes)
    }

    /// Whether a log may take it at the offsets that it names: there are some, and it matches its CRC.
    #[inline]
    pub fn is_sound(self) -> bool {
        let (base, next) = (self.header.base_offset(), self.header.next_offset());
        Offset(0) <= base && base < next && next < Offset::MAX && self.crc_matches()
    }

    /// The records, decompressed into `scratch` if need be. The CRC is not checked.
    pub fn records<'s>(self, scratch: &'s mut Scratch) -> Result<Records<'s>, BatchError>
    where
        'a: 's,
    {
        let plain = scratch.decompress(self.header.codec(), self.payload(), MAX_DECOMPRESSED_BYTES)?;
        Ok(Records::new(self.header, plain))
    }

    pub(super) fn payload(self) -> &'a [u8] {
        &self.bytes[HEADER_LEN..]
    }
}

/// The whole batches at the start of `bytes`. A fetch may cut the last one off; it is left out.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Batch<'_>> + Clone {
    std::iter::from_fn(move || {
        let batch = Batch::parse(bytes)?;
        bytes = &bytes[batch.bytes.len()..];
        Some(batch)
    })
}

/// How many bytes at the start of `bytes` may be copied into a log that ends at `end`: whole batches that match their
/// CRC, at offsets that rise from there. There may be gaps.
pub fn sound_len(bytes: &[u8], mut end: Offset) -> usize {
    let is_sound = |batch: &Batch| {
        std::mem::replace(&mut end, batch.header.next_offset()) <= batch.header.base_offset()
            && batch.is_sound()
    };
    batches(bytes).take_while(is_sound).map(|batch| batch.bytes.len()).sum()
}
