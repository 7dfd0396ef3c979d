//! What a consumer gets from one partition.

use std::io;

use super::{Partition, Role};
use crate::storage::{Disk, ReadLimits, Records};
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Offset};
use crate::wire::fetch::{AbortedTransaction, DivergingEpoch, Isolation};

#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub offset: Offset,
    pub max_bytes: u32,
    pub isolation: Isolation,
    pub leader_epoch: LeaderEpoch,
    /// The epoch of the last batch that the consumer has read.
    pub last_read_epoch: LeaderEpoch,
    /// A replica in the consumer's rack. Only a consumer that has one may read from a follower.
    pub nearby: Option<NodeId>,
}

pub struct Fetched<F> {
    pub records: Records<F>,
    pub high_watermark: Offset,
    pub stable: Offset,
    /// For a consumer of committed records: those that reach into `records`, in the order of their markers.
    pub aborted: Vec<AbortedTransaction>,
    pub log_start: Offset,
    /// Where the consumer's idea of the log parts from ours. It then gets no records.
    pub diverging: Option<DivergingEpoch>,
    /// The replica that the consumer should read from. It then gets no records.
    pub redirect: Option<NodeId>,
}

impl<D: Disk> Partition<D> {
    fn check_position(&self, wanted: Wanted) -> Result<Option<DivergingEpoch>, ErrorCode> {
        self.check_epoch(wanted.leader_epoch)?;
        match *self.role.borrow() {
            Role::Leader(_) => {}
            // Only the leader can tell a consumer that its position is wrong.
            Role::Follower { in_sync: true, .. }
                if wanted.nearby.is_some()
                    && (self.log.start()..=self.log.end()).contains(&wanted.offset) =>
            {
                return Ok(None);
            }
            Role::Follower { .. } | Role::Gone => return Err(ErrorCode::NotLeaderOrFollower),
        }
        if wanted.offset < self.log.start() {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        if wanted.last_read_epoch.0 >= 0 {
            let (epoch, end_offset) =
                self.epoch_end(wanted.last_read_epoch).ok_or(ErrorCode::OffsetOutOfRange)?;
            if epoch < wanted.last_read_epoch || end_offset < wanted.offset {
                return Ok(Some(DivergingEpoch { epoch, end_offset }));
            }
        }
        if wanted.offset > self.log.end() { Err(ErrorCode::OffsetOutOfRange) } else { Ok(None) }
    }

    /// The follower in the consumer's rack, if that is in sync and has what the consumer wants next.
    fn redirect(&self, wanted: Wanted) -> Option<NodeId> {
        let nearby = wanted.nearby?;
        let holding = self.with_leader(|leader| leader.holdings().find(|&(node, _)| node == nearby))??.1;
        (holding.start..=holding.written).contains(&wanted.offset).then_some(nearby)
    }

    /// How many bytes count towards a fetch's `min_bytes`, or `None` if it should be answered now.
    pub async fn available(&self, wanted: Wanted) -> Option<u32> {
        if self.check_position(wanted) != Ok(None) || self.redirect(wanted).is_some() {
            return None;
        }
        let readable = self
            .store
            .readable(&self.log, wanted.offset..self.readable_end(wanted.isolation))
            .await
            .ok()
            .filter(|&bytes| bytes < u32::MAX)?;
        Some(readable.min(wanted.max_bytes.max(1)))
    }

    pub async fn fetch(&self, wanted: Wanted, limits: ReadLimits) -> Result<Fetched<D::File>, ErrorCode> {
        let diverging = self.check_position(wanted)?;
        let redirect = self.redirect(wanted).filter(|_| diverging.is_none());
        let limits = ReadLimits { bytes: limits.bytes.min(wanted.max_bytes), ..limits };
        let (mut records, mut aborted) = Default::default();
        if diverging.is_none()
            && redirect.is_none()
            && wanted.offset < self.readable_end(wanted.isolation)
            && (limits.bytes > 0 || limits.at_least_one)
        {
            let read = match wanted.isolation {
                Isolation::ReadCommitted => Box::pin(self.read_committed(wanted.offset, limits)).await,
                Isolation::ReadUncommitted => self
                    .store
                    .read(&self.log, wanted.offset..self.high_watermark(), limits)
                    .await
                    .map(|it| (it, Vec::new())),
            };
            // The log may have been trimmed meanwhile.
            self.check_position(wanted)?;
            (records, aborted) = read.map_err(|error| self.read_failed(error))?;
        }
        Ok(Fetched {
            records,
            high_watermark: self.high_watermark(),
            stable: self.log.stable(),
            aborted,
            log_start: self.log.start(),
            diverging,
            redirect,
        })
    }

    async fn read_committed(
        &self,
        from: Offset,
        limits: ReadLimits,
    ) -> io::Result<(Records<D::File>, Vec<AbortedTransaction>)> {
        let Self { log, store, .. } = self;
        loop {
            let floor = log.aborts_floor();
            let records = store.read(log, from..log.stable(), limits).await?;
            let aborts = store.aborts(log, from..records.end).await;
            // Otherwise compaction has replaced these records, and the index may no longer list all that were aborted.
            if log.aborts_floor() <= floor.max(from) {
                let listed = aborts?
                    .into_iter()
                    .map(|it| AbortedTransaction { producer_id: it.producer, first_offset: it.first });
                return Ok((records, listed.collect()));
            }
        }
    }

    /// A fetch whose outcome holds no file open. Only a first batch may exceed `limits.memory`.
    pub async fn fetch_copy(
        &self,
        wanted: Wanted,
        limits: ReadLimits,
    ) -> Result<Fetched<D::File>, ErrorCode> {
        let bytes = limits.bytes.min(limits.memory.try_into().unwrap_or(u32::MAX));
        let mut fetched = self.fetch(wanted, ReadLimits { bytes, ..limits }).await?;
        self.store.copy_out(&mut fetched.records).await.map_err(|error| self.read_failed(error))?;
        Ok(fetched)
    }
}
