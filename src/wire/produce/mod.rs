//! Produce, as a broker reads and answers it.

#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::ops::RangeInclusive;

use bytes::{Bytes, BytesMut};

use super::reader::Reader;
use super::reply::Reply;
use super::{CurrentLeader, Name, NodeEndpoint, RecordError, Rejection, TopicRef, WireError};
use crate::types::{ErrorCode, Offset, Timestamp};

pub const VERSIONS: RangeInclusive<i16> = 3..=13;
/// The first version that may carry zstd.
pub const ZSTD_SINCE: i16 = 7;
const FLEXIBLE_SINCE: i16 = 9;
const TOPIC_IDS_SINCE: i16 = 13;

/// A reply names at most this many records, so that a small request cannot ask for a huge reply.
const MAX_RECORD_ERRORS: usize = 4096;

#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    pub transactional_id: Option<Name>,
    pub acks: i16,
    pub timeout_ms: i32,
    pub topics: Vec<TopicRef>,
    /// The partitions of all topics, in the request's order. One may be listed twice.
    pub partitions: Vec<Partition>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Partition {
    /// An index into [`Request::topics`].
    pub topic: usize,
    pub index: i32,
    /// Unchecked, and a part of the request's buffer. Null reads as empty.
    pub records: BytesMut,
}

impl Request {
    pub fn decode(body: BytesMut, version: i16) -> Result<Self, WireError> {
        if !VERSIONS.contains(&version) {
            return Err(WireError::UnsupportedVersion(version));
        }
        let mut input = Reader::new(body, version >= FLEXIBLE_SINCE);
        let (transactional_id, acks, timeout_ms) = (input.nullable_string()?, input.i16()?, input.i32()?);
        let mut topics = Vec::new();
        let partitions = input.partitions(version >= TOPIC_IDS_SINCE, &mut topics, |input, topic| {
            let partition = Partition { topic, index: input.i32()?, records: input.records()? };
            input.skip_tags()?;
            Ok(partition)
        })?;
        input.skip_tags()?;
        Ok(Self { transactional_id, acks, timeout_ms, topics, partitions })
    }
}

/// What became of one partition's batch. Fields that the version lacks are left out.
#[derive(Clone, Copy, Debug)]
pub struct PartitionResponse<'a> {
    pub index: i32,
    pub error: Option<ErrorCode>,
    pub base_offset: Offset,
    /// `NONE` unless the topic uses LogAppendTime.
    pub log_append_time: Timestamp,
    pub log_start_offset: Offset,
    pub record_errors: &'a [RecordError],
    pub message: Option<&'a str>,
    pub current_leader: Option<CurrentLeader>,
}

impl<'a> PartitionResponse<'a> {
    pub fn written(index: i32, base_offset: Offset, log_start_offset: Offset) -> Self {
        Self {
            index,
            error: None,
            base_offset,
            log_append_time: Timestamp::NONE,
            log_start_offset,
            record_errors: &[],
            message: None,
            current_leader: None,
        }
    }

    pub fn failed(index: i32, error: ErrorCode) -> Self {
        Self { error: Some(error), ..Self::written(index, Offset::NONE, Offset::NONE) }
    }

    pub fn rejected(index: i32, rejection: &'a Rejection) -> Self {
        let Rejection { code, message, record_errors } = rejection;
        Self { record_errors, message: Some(message), ..Self::failed(index, *code) }
    }
}

/// Writes a reply straight into its frame.
#[derive(Debug)]
pub struct ResponseWriter {
    reply: Reply<Infallible>,
    version: i16,
    record_errors_left: usize,
}

impl ResponseWriter {
    /// `partitions` is how many are expected, and only sizes the buffer.
    pub fn new(correlation_id: i32, version: i16, partitions: usize) -> Self {
        let mut reply = Reply::new(correlation_id, version >= FLEXIBLE_SINCE, 80 + 36 * partitions);
        reply.begin_topics();
        Self { reply, version, record_errors_left: MAX_RECORD_ERRORS }
    }

    /// Adds a partition. Neighbours of one topic are listed together.
    #[inline]
    pub fn partition(&mut self, topic: &TopicRef, partition: PartitionResponse<'_>) {
        self.reply.begin_partition(topic);
        let out = &mut self.reply.fields;
        out.i32(partition.index);
        out.error(partition.error);
        out.i64(partition.base_offset.0);
        out.i64(partition.log_append_time.0);
        if self.version >= 5 {
            out.i64(partition.log_start_offset.0);
        }
        if self.version >= 8 {
            let count = partition.record_errors.len().min(self.record_errors_left);
            self.record_errors_left -= count;
            out.length(Some(count));
            for error in &partition.record_errors[..count] {
                out.i32(error.index);
                out.string(Some(error.message));
                out.tag_count(0);
            }
            out.string(partition.message);
        }
        let leader = partition.current_leader.filter(|_| self.version >= 10);
        out.tag_count(leader.iter().len());
        if let Some(leader) = leader {
            out.tag(0, |out| out.leader(leader));
        }
    }

    /// The whole frame, with its length.
    pub fn finish(
        mut self,
        throttle_time_ms: i32,
        endpoints: &[NodeEndpoint<'_>],
    ) -> Result<Bytes, WireError> {
        self.reply.end_topics();
        self.reply.fields.i32(throttle_time_ms);
        self.reply.fields.endpoints(if self.version >= 10 { endpoints } else { &[] });
        self.reply.take_bytes()
    }
}
