//! The records inside a batch. One parser serves both admission and reading, so what is admitted can be read.

use super::{BatchError, Header};
use crate::types::{Offset, Timestamp};
use crate::wire::varint;

/// A record as a consumer sees it.
#[derive(Clone, Debug)]
pub struct Record<'a> {
    pub offset: Offset,
    /// The time of the append, if the batch is marked so; otherwise the producer's.
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: RecordHeaders<'a>,
}

/// A header's key and value. The key should be UTF-8, but Kafka does not check that.
pub type RecordHeader<'a> = (&'a [u8], Option<&'a [u8]>);

/// A record's headers in order, repeated keys included.
#[derive(Clone, Debug)]
pub struct RecordHeaders<'a> {
    left: usize,
    bytes: &'a [u8],
}

impl<'a> Iterator for RecordHeaders<'a> {
    type Item = RecordHeader<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        take_header(&mut self.bytes)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for RecordHeaders<'_> {}

/// The records of one batch. It ends after the first error.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    header: Header<'a>,
    rest: &'a [u8],
    index: i32,
    failed: bool,
}

impl<'a> Records<'a> {
    pub(super) fn new(header: Header<'a>, plain: &'a [u8]) -> Self {
        Self { header, rest: plain, index: 0, failed: false }
    }

    fn fail(&mut self, error: BatchError) -> Option<Result<Record<'a>, BatchError>> {
        (!std::mem::replace(&mut self.failed, true)).then_some(Err(error))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let header = self.header;
        if self.index >= header.record_count() {
            return if self.rest.is_empty() { None } else { self.fail(BatchError::SpareBytes) };
        }
        let Some(raw) = RawRecord::take(&mut self.rest) else {
            return self.fail(BatchError::MalformedRecord(self.index));
        };
        self.index += 1;
        let created = raw.created(header.base_timestamp());
        Some(Ok(Record {
            offset: header.base_offset() + i64::from(raw.offset_delta),
            timestamp: if header.is_log_append_time() { header.max_timestamp() } else { created },
            key: raw.key,
            value: raw.value,
            headers: raw.headers,
        }))
    }
}

/// A record as it is stored, relative to its batch.
pub struct RawRecord<'a> {
    /// What the record's length field says.
    pub len: usize,
    timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: RecordHeaders<'a>,
}

impl<'a> RawRecord<'a> {
    /// Takes a record off `input` if its fields fill exactly its stated length. Otherwise `input` stays as it was.
    #[inline(always)]
    pub fn take(input: &mut &'a [u8]) -> Option<Self> {
        let mut rest = *input;
        let fields = take_nullable(&mut rest)??;
        let (_attributes, mut body) = fields.split_first()?;
        let timestamp_delta = varint::take_i64(&mut body)?;
        let offset_delta = varint::take_i32(&mut body)?;
        let key = take_nullable(&mut body)?;
        let value = take_nullable(&mut body)?;
        let mut headers = RecordHeaders { left: 0, bytes: &[] };
        if body != [0] {
            headers = parse_headers(body)?;
        }
        *input = rest;
        Some(Self { len: fields.len(), timestamp_delta, offset_delta, key, value, headers })
    }

    /// The producer's timestamp. The sum wraps, as it does in the Java client.
    #[inline(always)]
    pub fn created(&self, base: Timestamp) -> Timestamp {
        Timestamp(base.0.wrapping_add(self.timestamp_delta))
    }
}

#[inline(always)]
fn parse_headers(mut body: &[u8]) -> Option<RecordHeaders<'_>> {
    let left = usize::try_from(varint::take_i32(&mut body)?).ok()?;
    let headers = RecordHeaders { left, bytes: body };
    for _ in 0..left {
        take_header(&mut body)?;
    }
    body.is_empty().then_some(headers)
}

#[inline(always)]
fn take_header<'a>(input: &mut &'a [u8]) -> Option<RecordHeader<'a>> {
    Some((take_nullable(input)??, take_nullable(input)?))
}

/// The outer `None` is malformed input, the inner one a null.
#[inline(always)]
fn take_nullable<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    // In zigzag form a length is doubled, and -1 is 1. Testing the low bit is cheaper than decoding.
    let zigzag = varint::take_u32(input)?;
    if zigzag & 1 != 0 {
        return (zigzag == 1).then_some(None);
    }
    let (bytes, rest) = input.split_at_checked(zigzag as usize / 2)?;
    *input = rest;
    Some(Some(bytes))
}
