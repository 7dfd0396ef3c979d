//! The Fetch request. A field that the version lacks has the protocol's default. Those that only Kafka's own
//! followers send are skipped, so every fetcher is a consumer.

use super::{FLEXIBLE_SINCE, SESSIONS_SINCE, TOPIC_IDS_SINCE, VERSIONS};
use crate::types::{LeaderEpoch, Offset};
use crate::wire::reader::Reader;
use crate::wire::{Name, TopicRef, WireError};

/// From this version the replica id moves into a tagged field.
const REPLICA_STATE_SINCE: i16 = 15;

/// It holds no part of the request's buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub max_wait_ms: i32,
    pub min_bytes: i32,
    pub max_bytes: i32,
    pub isolation: Isolation,
    pub session_id: i32,
    /// -1 asks for no session, and 0 for a new one.
    pub session_epoch: i32,
    /// The topics of `partitions`, then those of `forgotten`.
    pub topics: Vec<TopicRef>,
    /// The partitions of all topics, in the request's order. One may be listed twice.
    pub partitions: Vec<Partition>,
    pub forgotten: Vec<Forgotten>,
    /// Empty if the consumer names none.
    pub rack: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    /// An index into [`Request::topics`].
    pub topic: usize,
    pub index: i32,
    pub current_leader_epoch: LeaderEpoch,
    pub fetch_offset: Offset,
    pub last_fetched_epoch: LeaderEpoch,
    pub max_bytes: i32,
}

/// A partition that leaves the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forgotten {
    /// An index into [`Request::topics`].
    pub topic: usize,
    pub index: i32,
}

impl Request {
    pub fn decode(body: &[u8], version: i16) -> Result<Self, WireError> {
        if !VERSIONS.contains(&version) {
            return Err(WireError::UnsupportedVersion(version));
        }
        let mut input = Reader::new(body, version >= FLEXIBLE_SINCE);
        if version < REPLICA_STATE_SINCE {
            let _replica_id = input.i32()?;
        }
        let (max_wait_ms, min_bytes, max_bytes) = (input.i32()?, input.i32()?, input.i32()?);
        let isolation = match input.i8()? {
            0 => Isolation::ReadUncommitted,
            1 => Isolation::ReadCommitted,
            _ => return Err(WireError::Invalid("isolation level")),
        };
        let has_session = version >= SESSIONS_SINCE;
        let (session_id, session_epoch) = if has_session { (input.i32()?, input.i32()?) } else { (0, -1) };

        let by_id = version >= TOPIC_IDS_SINCE;
        let mut topics = Vec::new();
        let partitions =
            input.partitions(by_id, &mut topics, |input, topic| partition(input, topic, version))?;
        let mut forgotten = Vec::new();
        if has_session {
            forgotten = input.partitions(by_id, &mut topics, |input, topic| {
                Ok(Forgotten { topic, index: input.i32()? })
            })?;
        }
        let rack = if version >= 11 { input.string()? } else { Name::default() };
        input.skip_tags()?;
        Ok(Self {
            max_wait_ms,
            min_bytes,
            max_bytes,
            isolation,
            session_id,
            session_epoch,
            topics,
            partitions,
            forgotten,
            rack,
        })
    }
}

fn partition(input: &mut Reader<&[u8]>, topic: usize, version: i16) -> Result<Partition, WireError> {
    let index = input.i32()?;
    let current_leader_epoch = if version >= 9 { LeaderEpoch(input.i32()?) } else { LeaderEpoch::NONE };
    let fetch_offset = Offset(input.i64()?);
    let last_fetched_epoch = if version >= 12 { LeaderEpoch(input.i32()?) } else { LeaderEpoch::NONE };
    if version >= 5 {
        let _log_start_offset = input.i64()?;
    }
    let max_bytes = input.i32()?;
    input.skip_tags()?;
    Ok(Partition { topic, index, current_leader_epoch, fetch_offset, last_fetched_epoch, max_bytes })
}
