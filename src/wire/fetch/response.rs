//! The Fetch reply, written around its records. Fields that the version lacks are left out.

use super::{FLEXIBLE_SINCE, SESSIONS_SINCE};
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Offset, ProducerId};
use crate::wire::reply::Reply;
use crate::wire::{CurrentLeader, NodeEndpoint, Parts, Payload, TopicRef, WireError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTransaction {
    pub producer_id: ProducerId,
    pub first_offset: Offset,
}

/// The last epoch that the fetcher's log shares with the leader's, and where it ends there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DivergingEpoch {
    pub epoch: LeaderEpoch,
    pub end_offset: Offset,
}

#[derive(Clone, Debug)]
pub struct PartitionResponse<'a, R> {
    pub index: i32,
    pub error: Option<ErrorCode>,
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub log_start_offset: Offset,
    /// `None` is null, which is what a `read_uncommitted` fetch gets.
    pub aborted: Option<&'a [AbortedTransaction]>,
    pub preferred_replica: NodeId,
    pub diverging_epoch: Option<DivergingEpoch>,
    pub current_leader: Option<CurrentLeader>,
    /// `None` goes out as empty.
    pub records: Option<R>,
}

impl<R> PartitionResponse<'_, R> {
    /// A partition with nothing set, to fill in with struct update syntax.
    pub fn new(index: i32) -> Self {
        Self {
            index,
            error: None,
            high_watermark: Offset::NONE,
            last_stable_offset: Offset::NONE,
            log_start_offset: Offset::NONE,
            aborted: None,
            preferred_replica: NodeId::NONE,
            diverging_epoch: None,
            current_leader: None,
            records: None,
        }
    }

    pub fn failed(index: i32, error: ErrorCode) -> Self {
        Self { error: Some(error), ..Self::new(index) }
    }
}

#[derive(Debug)]
pub struct ResponseWriter<R> {
    reply: Reply<R>,
    version: i16,
}

impl<R: Payload> ResponseWriter<R> {
    /// `error` is for the request as a whole, such as an unknown session.
    pub fn new(
        correlation_id: i32,
        version: i16,
        throttle_time_ms: i32,
        error: Option<ErrorCode>,
        session_id: i32,
    ) -> Self {
        let mut reply = Reply::new(correlation_id, version >= FLEXIBLE_SINCE, 512);
        reply.fields.i32(throttle_time_ms);
        if version >= SESSIONS_SINCE {
            reply.fields.error(error);
            reply.fields.i32(session_id);
        }
        reply.begin_topics();
        Self { reply, version }
    }

    /// Adds a partition. Neighbours of one topic are listed together.
    pub fn partition(&mut self, topic: &TopicRef, partition: PartitionResponse<'_, R>) {
        self.reply.begin_partition(topic);
        let out = &mut self.reply.fields;
        out.i32(partition.index);
        out.error(partition.error);
        out.i64(partition.high_watermark.0);
        out.i64(partition.last_stable_offset.0);
        if self.version >= 5 {
            out.i64(partition.log_start_offset.0);
        }
        out.length(partition.aborted.map(<[_]>::len));
        for aborted in partition.aborted.unwrap_or_default() {
            out.i64(aborted.producer_id.0);
            out.i64(aborted.first_offset.0);
            out.tag_count(0);
        }
        if self.version >= 11 {
            out.i32(partition.preferred_replica.0);
        }
        self.reply.records(partition.records);
        if self.version < FLEXIBLE_SINCE {
            return;
        }
        let out = &mut self.reply.fields;
        out.tag_count(partition.diverging_epoch.iter().len() + partition.current_leader.iter().len());
        if let Some(diverging) = partition.diverging_epoch {
            out.tag(0, |out| {
                out.i32(diverging.epoch.0);
                out.i64(diverging.end_offset.0);
                out.tag_count(0);
            });
        }
        if let Some(leader) = partition.current_leader {
            out.tag(1, |out| out.leader(leader));
        }
    }

    /// The whole frame, with its length. It fails only if that is over 2 GiB.
    pub fn finish(mut self, endpoints: &[NodeEndpoint<'_>]) -> Result<Parts<R>, WireError> {
        self.reply.end_topics();
        self.reply.fields.endpoints(if self.version >= 16 { endpoints } else { &[] });
        self.reply.into_parts()
    }
}
