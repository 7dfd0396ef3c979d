//! Writes batches: new ones for a producer, and thinned copies of stored ones.

use bytes::{BufMut, BytesMut};

use super::header::{self, HEADER_LEN, Header};
use super::{BatchError, Record, RecordHeader};
use crate::types::{LeaderEpoch, Offset, ProducerId, Timestamp};
use crate::wire::compression::{Codec, MAX_DECOMPRESSED_BYTES, Scratch};
use crate::wire::varint;

#[derive(Clone, Debug)]
pub struct BatchBuilder {
    /// The header, then the records so far.
    bytes: BytesMut,
    base_offset: Offset,
    count: i32,
    last_offset_delta: i32,
    base_timestamp: Option<Timestamp>,
    max_timestamp: Timestamp,
    append_time: Option<Timestamp>,
}

impl Default for BatchBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl BatchBuilder {
    /// A batch as a producer sends it: at offset 0, with no leader epoch and no producer id.
    pub fn new() -> Self {
        Self::with_capacity(HEADER_LEN)
    }

    /// Like [`Self::new`], with room for a batch of `size` bytes.
    pub fn with_capacity(size: usize) -> Self {
        let mut bytes = BytesMut::with_capacity(size);
        bytes.resize(HEADER_LEN, 0);
        header::stamp(&mut bytes, Offset(0), LeaderEpoch::NONE);
        header::put_producer(&mut bytes, ProducerId::NONE, -1, -1);
        Self {
            bytes,
            base_offset: Offset(0),
            count: 0,
            last_offset_delta: -1,
            base_timestamp: None,
            max_timestamp: Timestamp::NONE,
            append_time: None,
        }
    }

    /// An empty batch with the offset range, epoch, producer and flags of `original`, to [`Self::keep`] records in.
    pub fn like(original: Header<'_>) -> Self {
        Self {
            bytes: BytesMut::from(&original.bytes()[..]),
            base_offset: original.base_offset(),
            count: 0,
            last_offset_delta: original.last_offset_delta(),
            base_timestamp: Some(original.base_timestamp()),
            max_timestamp: Timestamp::NONE,
            append_time: original.is_log_append_time().then(|| original.max_timestamp()),
        }
    }

    /// Like [`Self::like`], with this delete horizon or none in place of the original's.
    pub fn with_horizon(original: Header<'_>, horizon: Option<Timestamp>) -> Self {
        let mut copy =
            Self { base_timestamp: horizon.or(Some(original.max_timestamp())), ..Self::like(original) };
        header::set_flag(&mut copy.bytes, header::DELETE_HORIZON, horizon.is_some());
        copy
    }

    /// What is left of `original` without its records. It has no time of any kind, so no search by time ends at it.
    pub fn emptied(original: Header<'_>) -> BytesMut {
        Self { base_timestamp: None, append_time: None, ..Self::with_horizon(original, None) }.finish_plain()
    }

    pub fn producer(&mut self, id: ProducerId, epoch: i16, base_sequence: i32) -> &mut Self {
        header::put_producer(&mut self.bytes, id, epoch, base_sequence);
        self
    }

    pub fn transactional(&mut self) -> &mut Self {
        header::set_flag(&mut self.bytes, header::TRANSACTIONAL, true);
        self
    }

    pub(super) fn control(&mut self) -> &mut Self {
        header::set_flag(&mut self.bytes, header::CONTROL, true);
        self
    }

    /// Adds a record at the next offset.
    pub fn push(
        &mut self,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[RecordHeader<'_>],
    ) -> &mut Self {
        self.push_at(self.last_offset_delta.saturating_add(1), timestamp, key, value, headers.iter().copied())
    }

    /// Adds a record of the batch that was given to [`Self::like`], at its own offset.
    pub fn keep(&mut self, record: &Record<'_>) -> &mut Self {
        let offset_delta = (record.offset - self.base_offset) as i32;
        self.push_at(offset_delta, record.timestamp, record.key, record.value, record.headers.clone())
    }

    /// Adds a record at `offset_delta` from the base offset. Deltas must rise, and may leave gaps.
    pub fn push_at<'h>(
        &mut self,
        offset_delta: i32,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl ExactSizeIterator<Item = RecordHeader<'h>> + Clone,
    ) -> &mut Self {
        let timestamp_delta = timestamp.0.wrapping_sub(self.base_timestamp.get_or_insert(timestamp).0);
        let headers_len: usize =
            headers.clone().map(|(key, value)| nullable_len(Some(key)) + nullable_len(value)).sum();
        let len = 1
            + varint::signed_len(timestamp_delta)
            + varint::signed_len(offset_delta.into())
            + nullable_len(key)
            + nullable_len(value)
            + varint::signed_len(headers.len() as i64)
            + headers_len;

        let out = &mut self.bytes;
        out.reserve(varint::signed_len(len as i64) + len);
        varint::put_signed(out, len as i64);
        out.put_u8(0);
        varint::put_signed(out, timestamp_delta);
        varint::put_signed(out, offset_delta.into());
        put_nullable(out, key);
        put_nullable(out, value);
        varint::put_signed(out, headers.len() as i64);
        for (key, value) in headers {
            put_nullable(out, Some(key));
            put_nullable(out, value);
        }

        self.count = self.count.saturating_add(1);
        self.last_offset_delta = self.last_offset_delta.max(offset_delta);
        self.max_timestamp = self.max_timestamp.max(timestamp);
        self
    }

    pub fn record_count(&self) -> i32 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The size of the batch so far, before compression.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The finished batch. With no `level`, the codec uses its default.
    pub fn finish(
        self,
        codec: Codec,
        level: Option<i32>,
        scratch: &mut Scratch,
    ) -> Result<BytesMut, BatchError> {
        if self.size() - HEADER_LEN > MAX_DECOMPRESSED_BYTES {
            return Err(BatchError::TooLarge(MAX_DECOMPRESSED_BYTES));
        }
        // Kafka stores an emptied batch with no codec, and readers expect nothing after its header.
        if codec == Codec::None || self.is_empty() {
            return Ok(self.finish_plain());
        }
        let plain = self.unsealed();
        let (header, records) = plain.split_at(HEADER_LEN);
        let mut batch = scratch.compressor.compress_after(header, records, codec, level)?;
        header::seal(&mut batch, codec);
        Ok(batch)
    }

    /// The finished batch, uncompressed. The caller bounds its size.
    pub fn finish_plain(self) -> BytesMut {
        let mut batch = self.unsealed();
        header::seal(&mut batch, Codec::None);
        batch
    }

    fn unsealed(self) -> BytesMut {
        let mut batch = self.bytes;
        let base_timestamp = self.base_timestamp.unwrap_or(Timestamp::NONE);
        header::put_extent(&mut batch, self.count, self.last_offset_delta, base_timestamp);
        let max_timestamp = self.append_time.unwrap_or(self.max_timestamp);
        header::set_max_timestamp(&mut batch, max_timestamp, self.append_time.is_some());
        batch
    }
}

fn nullable_len(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| varint::signed_len(bytes.len() as i64) + bytes.len())
}

fn put_nullable(out: &mut BytesMut, bytes: Option<&[u8]>) {
    varint::put_signed(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}
