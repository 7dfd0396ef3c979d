//! The fixed header of a batch: the one place that knows where each field lies.
//!
//! The functions that write take a batch that has been parsed or built, and panic on less than a header.

use std::fmt;

use crate::types::{LeaderEpoch, Offset, Producer, ProducerId, Timestamp};
use crate::wire::{Codec, checksum};

pub const HEADER_LEN: usize = 61;
pub const MAGIC: u8 = 2;
/// The length field counts the bytes from here on.
pub const LENGTH_END: usize = 12;

const BASE_OFFSET_AT: usize = 0;
const LENGTH_AT: usize = 8;
const LEADER_EPOCH_AT: usize = 12;
pub const MAGIC_AT: usize = 16;
/// The CRC covers all that follows it.
pub const CRC_END: usize = 21;
const CRC_AT: usize = 17;
const ATTRIBUTES_AT: usize = CRC_END;
const LAST_OFFSET_DELTA_AT: usize = 23;
const BASE_TIMESTAMP_AT: usize = 27;
const MAX_TIMESTAMP_AT: usize = 35;
const PRODUCER_ID_AT: usize = 43;
const PRODUCER_EPOCH_AT: usize = 51;
const BASE_SEQUENCE_AT: usize = 53;
const RECORD_COUNT_AT: usize = 57;

/// The low byte of the attributes holds every flag in use.
const FLAGS_AT: usize = ATTRIBUTES_AT + 1;
const CODEC_MASK: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;
pub(super) const TRANSACTIONAL: u8 = 0x10;
pub(super) const CONTROL: u8 = 0x20;
pub(super) const DELETE_HORIZON: u8 = 0x40;

/// A view of a batch's header. The rest of the batch need not be in memory.
#[derive(Clone, Copy)]
pub struct Header<'a>(&'a [u8; HEADER_LEN]);

impl<'a> Header<'a> {
    /// `None` if `bytes` is too short, or its magic, length or codec is not that of a v2 batch.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = Self(bytes.first_chunk()?);
        let valid = header.0[MAGIC_AT] == MAGIC
            && header.length() >= (HEADER_LEN - LENGTH_END) as i32
            && Codec::from_id(header.0[FLAGS_AT] & CODEC_MASK).is_some();
        valid.then_some(header)
    }

    pub fn bytes(self) -> &'a [u8; HEADER_LEN] {
        self.0
    }

    /// The size of the whole batch, this header included.
    #[inline]
    pub fn size(self) -> usize {
        LENGTH_END + self.length() as usize
    }

    #[inline]
    pub fn base_offset(self) -> Offset {
        Offset(i64::from_be_bytes(self.field(BASE_OFFSET_AT)))
    }

    /// The offset after the last one that the batch covers, whether or not compaction has kept that record.
    #[inline]
    pub fn next_offset(self) -> Offset {
        self.base_offset() + (i64::from(self.last_offset_delta()) + 1)
    }

    #[inline]
    pub fn last_offset_delta(self) -> i32 {
        i32::from_be_bytes(self.field(LAST_OFFSET_DELTA_AT))
    }

    #[inline]
    pub fn record_count(self) -> i32 {
        i32::from_be_bytes(self.field(RECORD_COUNT_AT))
    }

    #[inline]
    pub fn leader_epoch(self) -> LeaderEpoch {
        LeaderEpoch(i32::from_be_bytes(self.field(LEADER_EPOCH_AT)))
    }

    #[inline]
    pub fn crc(self) -> u32 {
        u32::from_be_bytes(self.field(CRC_AT))
    }

    #[inline]
    pub fn base_timestamp(self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.field(BASE_TIMESTAMP_AT)))
    }

    #[inline]
    pub fn max_timestamp(self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.field(MAX_TIMESTAMP_AT)))
    }

    #[inline]
    pub fn producer_id(self) -> ProducerId {
        ProducerId(i64::from_be_bytes(self.field(PRODUCER_ID_AT)))
    }

    /// Whether an idempotent producer wrote the batch. Every negative id means that none did.
    #[inline]
    pub fn has_producer(self) -> bool {
        self.producer_id().0 >= 0
    }

    #[inline]
    pub fn producer_epoch(self) -> i16 {
        i16::from_be_bytes(self.field(PRODUCER_EPOCH_AT))
    }

    #[inline]
    pub fn producer(self) -> Producer {
        Producer { id: self.producer_id(), epoch: self.producer_epoch() }
    }

    #[inline]
    pub fn base_sequence(self) -> i32 {
        i32::from_be_bytes(self.field(BASE_SEQUENCE_AT))
    }

    #[inline]
    pub fn codec(self) -> Codec {
        Codec::from_id(self.0[FLAGS_AT] & CODEC_MASK).unwrap_or_default()
    }

    /// Whether [`Self::max_timestamp`] stands for the timestamp of every record.
    #[inline]
    pub fn is_log_append_time(self) -> bool {
        self.0[FLAGS_AT] & LOG_APPEND_TIME != 0
    }

    #[inline]
    pub fn is_transactional(self) -> bool {
        self.0[FLAGS_AT] & TRANSACTIONAL != 0
    }

    #[inline]
    pub fn is_control(self) -> bool {
        self.0[FLAGS_AT] & CONTROL != 0
    }

    /// The time from which the batch's tombstones may go, once compaction has set that. It takes the place of the
    /// base timestamp, so the records' timestamps are deltas from it.
    #[inline]
    pub fn delete_horizon(self) -> Option<Timestamp> {
        (self.0[FLAGS_AT] & DELETE_HORIZON != 0).then(|| self.base_timestamp())
    }

    #[inline]
    fn length(self) -> i32 {
        i32::from_be_bytes(self.field(LENGTH_AT))
    }

    #[inline(always)]
    fn field<const N: usize>(self, at: usize) -> [u8; N] {
        let mut field = [0; N];
        field.copy_from_slice(&self.0[at..at + N]);
        field
    }
}

impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Header")
            .field("offsets", &(self.base_offset().0..self.next_offset().0))
            .field("size", &self.size())
            .field("codec", &self.codec())
            .finish_non_exhaustive()
    }
}

/// Gives a batch its place in a log. Both fields lie outside the CRC.
#[inline]
pub fn stamp(batch: &mut [u8], base_offset: Offset, epoch: LeaderEpoch) {
    put(batch, BASE_OFFSET_AT, base_offset.0.to_be_bytes());
    put(batch, LEADER_EPOCH_AT, epoch.0.to_be_bytes());
}

/// Names the producer of `batch`, which is exactly one batch, and renews its CRC.
pub fn set_producer(batch: &mut [u8], id: ProducerId, epoch: i16, base_sequence: i32) {
    put_producer(batch, id, epoch, base_sequence);
    put(batch, CRC_AT, compute_crc(batch).to_be_bytes());
}

pub(super) fn put_producer(batch: &mut [u8], id: ProducerId, epoch: i16, base_sequence: i32) {
    put(batch, PRODUCER_ID_AT, id.0.to_be_bytes());
    put(batch, PRODUCER_EPOCH_AT, epoch.to_be_bytes());
    put(batch, BASE_SEQUENCE_AT, base_sequence.to_be_bytes());
}

pub(super) fn set_flag(batch: &mut [u8], flag: u8, is_set: bool) {
    batch[FLAGS_AT] = batch[FLAGS_AT] & !flag | if is_set { flag } else { 0 };
}

pub(super) fn put_extent(batch: &mut [u8], count: i32, last_offset_delta: i32, base_timestamp: Timestamp) {
    put(batch, RECORD_COUNT_AT, count.to_be_bytes());
    put(batch, LAST_OFFSET_DELTA_AT, last_offset_delta.to_be_bytes());
    put(batch, BASE_TIMESTAMP_AT, base_timestamp.0.to_be_bytes());
}

/// Leaves the CRC stale, for [`seal`] to renew.
pub fn set_max_timestamp(batch: &mut [u8], timestamp: Timestamp, log_append_time: bool) {
    put(batch, MAX_TIMESTAMP_AT, timestamp.0.to_be_bytes());
    set_flag(batch, LOG_APPEND_TIME, log_append_time);
}

/// Writes the fields that describe the bytes of `batch`: the length, the magic, the codec and the CRC.
pub fn seal(batch: &mut [u8], codec: Codec) {
    put(batch, LENGTH_AT, ((batch.len() - LENGTH_END) as u32).to_be_bytes());
    batch[MAGIC_AT] = MAGIC;
    batch[FLAGS_AT] = batch[FLAGS_AT] & !CODEC_MASK | codec as u8;
    put(batch, CRC_AT, compute_crc(batch).to_be_bytes());
}

#[inline]
pub(super) fn compute_crc(batch: &[u8]) -> u32 {
    checksum(&batch[ATTRIBUTES_AT..])
}

#[inline(always)]
fn put<const N: usize>(batch: &mut [u8], at: usize, field: [u8; N]) {
    batch[at..at + N].copy_from_slice(&field);
}
