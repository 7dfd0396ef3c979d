//! Decides whether one partition's records in a Produce request may enter the log, and readies them for it.
//!
//! What passes is exactly one batch that every consumer can read, with consecutive offsets and a true largest
//! timestamp. Its bytes change only where the topic's rules ask for that, and never when it is refused or put off.
//! The checks run in Kafka's order, so that a batch with several faults gets the error that Kafka would give.

mod rejection;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use bytes::BytesMut;
use rejection::Offenders;
pub use rejection::{RecordError, Rejection};

use super::batch::{self, Batch, BatchError, HEADER_LEN, Header, LENGTH_END, MAGIC, MAGIC_AT, RawRecord};
use super::compression::{Codec, MAX_DECOMPRESSED_BYTES, Scratch};
use crate::types::{ErrorCode, Offset, Timestamp};

/// What the topic and the request's version demand of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    pub now: Timestamp,
    /// `max.message.bytes`. It bounds the whole batch, both as it came and as it is stored.
    pub max_bytes: usize,
    /// `max.decompressed.message.bytes`. It bounds each record of a compressed batch.
    pub max_record_bytes: usize,
    /// `compression.type`. `None` keeps the producer's codec.
    pub codec: Option<Codec>,
    /// The level for `codec`. `None` is the codec's default.
    pub level: Option<i32>,
    pub log_append_time: bool,
    /// `message.timestamp.before.max.ms`.
    pub timestamp_before_max_ms: i64,
    /// `message.timestamp.after.max.ms`.
    pub timestamp_after_max_ms: i64,
    /// The topic is compacted.
    pub require_keys: bool,
    /// The request is Produce v7 or later.
    pub allow_zstd: bool,
}

impl Rules {
    /// Rules that let every well-formed batch through as it is.
    pub fn permissive(now: Timestamp) -> Self {
        Self {
            now,
            max_bytes: usize::MAX,
            max_record_bytes: usize::MAX,
            codec: None,
            level: None,
            log_append_time: false,
            timestamp_before_max_ms: i64::MAX,
            timestamp_after_max_ms: i64::MAX,
            require_keys: false,
            allow_zstd: true,
        }
    }

    fn allowed_timestamps(&self) -> RangeInclusive<i64> {
        if self.log_append_time {
            return i64::MIN..=i64::MAX;
        }
        let now = self.now.0;
        now.saturating_sub(self.timestamp_before_max_ms)..=now.saturating_add(self.timestamp_after_max_ms)
    }
}

/// Checks `records`, and applies the topic's timestamp type and codec to them.
pub fn admit(records: &mut BytesMut, rules: &Rules, scratch: &mut Scratch) -> Result<(), Rejection> {
    let outcome = admit_within(records, rules, usize::MAX, scratch);
    scratch.trim();
    outcome.map(drop)
}

/// Like [`admit`], for a thread that must not stall. `None` means that the batch is untouched and needs more work
/// than `budget`: pass it to [`admit`] on another thread.
///
/// The budget counts bytes of lz4, snappy or zstd output. Other work is weighed against that.
pub fn try_admit(
    records: &mut BytesMut,
    rules: &Rules,
    budget: usize,
    scratch: &mut Scratch,
) -> Option<Result<(), Rejection>> {
    let outcome = admit_within(records, rules, budget, scratch);
    scratch.trim();
    outcome.transpose()
}

fn admit_within(
    records: &mut BytesMut,
    rules: &Rules,
    budget: usize,
    scratch: &mut Scratch,
) -> Result<Option<()>, Rejection> {
    let batch = only_batch(records, rules)?;
    let header = batch.header();
    let (source, target) = (header.codec(), rules.codec.unwrap_or(header.codec()));
    let limit = affordable_bytes(budget, source, target, rules.level);
    let may_put_off = limit < MAX_DECOMPRESSED_BYTES;
    if may_put_off && batch.payload().len() > limit {
        return Ok(None);
    }
    if !batch.crc_matches() {
        return Err(Rejection::new(ErrorCode::CorruptMessage, "the batch does not match its CRC"));
    }
    check_header(header, rules)?;
    let plain = match scratch.decompressor.decompress(source, batch.payload(), limit) {
        Err(BatchError::TooLarge(_)) if may_put_off => return Ok(None),
        plain => plain?,
    };
    let latest = check_records(header, plain, rules)?;

    let max_timestamp = if rules.log_append_time { rules.now } else { latest };
    if target != source {
        let recompressed = scratch.compressor.compress_after(header.bytes(), plain, target, rules.level)?;
        check_size(recompressed.len(), rules, " in the topic's compression type")?;
        *records = recompressed;
    } else if (header.max_timestamp(), header.is_log_append_time()) == (max_timestamp, rules.log_append_time)
    {
        return Ok(Some(()));
    }
    batch::set_max_timestamp(records, max_timestamp, rules.log_append_time);
    batch::seal(records, target);
    Ok(Some(()))
}

/// How many uncompressed bytes `budget` pays for. The weights are orders of magnitude, not measurements.
fn affordable_bytes(budget: usize, source: Codec, target: Codec, level: Option<i32>) -> usize {
    let bytes = match (source, target) {
        (Codec::None, Codec::None) => budget.saturating_mul(4),
        (_, Codec::Zstd) if source != target && level > Some(9) => budget / 1024,
        (_, Codec::Gzip | Codec::Zstd) if source != target => budget / 32,
        (Codec::Gzip, _) => budget / 4,
        _ if source != target => budget / 4,
        _ => budget,
    };
    bytes.min(MAX_DECOMPRESSED_BYTES)
}

fn only_batch<'a>(records: &'a [u8], rules: &Rules) -> Result<Batch<'a>, Rejection> {
    let batch = Batch::parse(records).ok_or_else(|| explain_framing(records))?;
    let header = batch.header();
    if header.codec() == Codec::Zstd && !rules.allow_zstd {
        return Err(Rejection::new(ErrorCode::UnsupportedCompressionType, "zstd needs Produce v7 or later"));
    }
    if header.size() != records.len() {
        return Err(Rejection::invalid("a partition's records must be exactly one batch"));
    }
    if header.base_offset() != Offset(0) {
        return Err(Rejection::invalid(format!("the base offset must be 0, not {}", header.base_offset())));
    }
    check_size(header.size(), rules, "")?;
    Ok(batch)
}

/// Says why `records` does not start with a whole v2 batch.
#[cold]
fn explain_framing(records: &[u8]) -> Rejection {
    /// The length field of an empty message in Kafka's first format.
    const SMALLEST_LENGTH: i32 = 14;
    let corrupt = |message| Rejection::new(ErrorCode::CorruptMessage, message);
    let length = records.get(..LENGTH_END).and_then(<[u8]>::last_chunk).copied().map(i32::from_be_bytes);
    match (length, records.get(MAGIC_AT)) {
        (Some(..SMALLEST_LENGTH), _) => corrupt("the batch's length is too small"),
        (_, Some(&magic)) if magic > MAGIC => corrupt("the batch's magic is unknown"),
        (Some(length), Some(&magic)) if LENGTH_END + length as usize <= records.len() => {
            if magic < MAGIC {
                Rejection::invalid("only batches of magic 2 are accepted")
            } else if LENGTH_END + (length as usize) < HEADER_LEN {
                corrupt("the batch's length is too small")
            } else {
                Rejection::new(ErrorCode::UnsupportedCompressionType, "the batch's codec is unknown")
            }
        }
        _ => Rejection::invalid("a partition's records must hold one whole batch"),
    }
}

fn check_size(size: usize, rules: &Rules, form: &str) -> Result<(), Rejection> {
    if size <= rules.max_bytes {
        return Ok(());
    }
    let message = format!("the batch takes {size} bytes{form}, and max.message.bytes is {}", rules.max_bytes);
    Err(Rejection::new(ErrorCode::MessageTooLarge, message))
}

fn check_header(header: Header<'_>, rules: &Rules) -> Result<(), Rejection> {
    let (count, last) = (header.record_count(), header.last_offset_delta());
    if count <= 0 || last != count - 1 {
        let message = format!("the batch counts {count} records, and its last offset delta is {last}");
        return Err(Rejection::invalid(message));
    }
    if header.is_control() {
        return Err(Rejection::invalid("clients may not write control batches"));
    }
    if header.has_producer() && header.base_sequence() < 0 {
        return Err(Rejection::invalid("a batch with a producer id needs a sequence of 0 or more"));
    }
    if header.is_transactional() && !header.has_producer() {
        return Err(Rejection::invalid("a transactional batch needs a producer id"));
    }
    // Otherwise Kafka clears the mark, which lets a batch be copied as it is from a LogAppendTime topic.
    if header.is_log_append_time() && (rules.log_append_time || header.max_timestamp() == Timestamp::NONE) {
        return Err(Rejection::claims_append_time(count));
    }
    Ok(())
}

/// Walks the records, and returns their largest timestamp.
fn check_records(header: Header<'_>, mut plain: &[u8], rules: &Rules) -> Result<Timestamp, Rejection> {
    let allowed = rules.allowed_timestamps();
    let base_timestamp = header.base_timestamp();
    let max_len = if header.codec() == Codec::None { usize::MAX } else { rules.max_record_bytes };
    let mut latest = Timestamp::NONE;
    let mut offenders = Offenders::default();
    for index in 0..header.record_count() {
        let Some(record) = RawRecord::take(&mut plain) else {
            return Err(BatchError::MalformedRecord(index).into());
        };
        if record.len > max_len {
            return Err(Rejection::oversized_record(index, record.len, max_len));
        }
        let timestamp = record.created(base_timestamp);
        latest = latest.max(timestamp);
        if record.offset_delta != index {
            offenders.misplaced(index);
        } else if rules.require_keys && record.key.is_none() {
            offenders.keyless(index);
        } else if !allowed.contains(&timestamp.0) && timestamp != Timestamp::NONE {
            offenders.untimely(index, timestamp);
        }
    }
    if !plain.is_empty() {
        return Err(BatchError::SpareBytes.into());
    }
    offenders.into_rejection(&allowed).map_or(Ok(latest), Err)
}
