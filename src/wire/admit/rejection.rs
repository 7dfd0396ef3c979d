//! Why a batch was refused, in the shape of a Produce reply.

use std::ops::RangeInclusive;

use crate::types::{ErrorCode, Refusal, Timestamp};
use crate::wire::BatchError;

/// A rejection names at most this many records.
pub const MAX_RECORD_ERRORS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Rejection {
    pub code: ErrorCode,
    pub message: String,
    /// The first records at fault, if the fault lies with records and not with the batch.
    pub record_errors: Vec<RecordError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordError {
    /// The record's position in its batch.
    pub index: i32,
    pub message: &'static str,
}

impl Rejection {
    #[cold]
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), record_errors: Vec::new() }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidRecord, message)
    }

    #[cold]
    pub(super) fn claims_append_time(records: i32) -> Self {
        let message = "producers may not set LogAppendTime";
        let each = (0..records).take(MAX_RECORD_ERRORS).map(|index| RecordError { index, message });
        Self { record_errors: each.collect(), ..Self::new(ErrorCode::InvalidTimestamp, message) }
    }

    #[cold]
    pub(super) fn oversized_record(index: i32, len: usize, max: usize) -> Self {
        Self::invalid(format!(
            "record {index} takes {len} bytes, and max.decompressed.message.bytes is {max}"
        ))
    }
}

impl From<BatchError> for Rejection {
    fn from(error: BatchError) -> Self {
        // Not CORRUPT_MESSAGE: clients retry that, and the CRC has shown that the same bytes would come again.
        let code = match error {
            BatchError::TooLarge(_) => ErrorCode::MessageTooLarge,
            BatchError::Unencodable(_) => ErrorCode::UnknownServerError,
            BatchError::Undecodable(_) | BatchError::MalformedRecord(_) | BatchError::SpareBytes => {
                ErrorCode::InvalidRecord
            }
        };
        Self::new(code, error.to_string())
    }
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        Self::new(rejection.code, rejection.message)
    }
}

/// The well-formed records of a batch that break a rule.
#[derive(Default)]
pub(super) struct Offenders {
    listed: Vec<RecordError>,
    count: usize,
    first_untimely: Option<Timestamp>,
}

impl Offenders {
    pub fn misplaced(&mut self, index: i32) {
        self.add(index, "the offset delta is not the record's position in the batch");
    }

    pub fn keyless(&mut self, index: i32) {
        self.add(index, "a compacted topic needs a key in every record");
    }

    #[cold]
    pub fn untimely(&mut self, index: i32, timestamp: Timestamp) {
        self.first_untimely.get_or_insert(timestamp);
        self.add(index, "the timestamp is further from the broker's clock than the topic allows");
    }

    #[cold]
    fn add(&mut self, index: i32, message: &'static str) {
        self.count += 1;
        if self.listed.len() < MAX_RECORD_ERRORS {
            self.listed.push(RecordError { index, message });
        }
    }

    #[inline]
    pub fn into_rejection(self, allowed: &RangeInclusive<i64>) -> Option<Rejection> {
        let first = self.listed.first()?;
        let (code, cause) = match self.first_untimely {
            Some(timestamp) => {
                (ErrorCode::InvalidTimestamp, format!("timestamp {timestamp} lies outside {allowed:?}"))
            }
            None => (ErrorCode::InvalidRecord, first.message.to_owned()),
        };
        let message = format!("{} of the batch's records refused: {cause}", self.count);
        Some(Rejection { code, message, record_errors: self.listed })
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.code, refusal.to_string())
    }
}
