//! The Fetch request. A field that the version lacks has the protocol's default. Those that only Kafka's own
//! followers send are skipped, but for the replica id that gives such a request away.

use super::{FLEXIBLE_SINCE, SESSIONS_SINCE, TOPIC_IDS_SINCE, VERSIONS};
use crate::types::{LeaderEpoch, NodeId, Offset};
use crate::wire::reader::Reader;
use crate::wire::{Name, TopicRef, WireError};

/// From this version the replica id moves into a tagged field.
const REPLICA_STATE_SINCE: i16 = 15;
const REPLICA_STATE_TAG: usize = 1;

/// It holds no part of the request's buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Negative for a consumer.
    pub replica_id: NodeId,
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
    pub log_start_offset: Offset,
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
        let mut replica_id = if version < REPLICA_STATE_SINCE { NodeId(input.i32()?) } else { NodeId::NONE };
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
        input.tags(|tag, value| {
            if tag == REPLICA_STATE_TAG && version >= REPLICA_STATE_SINCE {
                replica_id = NodeId(Reader::new(value, true).i32()?);
            }
            Ok(())
        })?;
        Ok(Self {
            replica_id,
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
    let partition = Partition {
        topic,
        index: input.i32()?,
        current_leader_epoch: if version >= 9 { LeaderEpoch(input.i32()?) } else { LeaderEpoch::NONE },
        fetch_offset: Offset(input.i64()?),
        last_fetched_epoch: if version >= 12 { LeaderEpoch(input.i32()?) } else { LeaderEpoch::NONE },
        log_start_offset: if version >= 5 { Offset(input.i64()?) } else { Offset::NONE },
        max_bytes: input.i32()?,
    };
    input.skip_tags()?;
    Ok(partition)
}
