//! The follower's side of replication: applies the leader's pushes to the log, and reports on them.

use std::rc::Rc;

use bytes::BytesMut;

use super::{Partition, Replicas, Reported, Role};
use crate::metadata::LogEnd;
use crate::replication::{Holding, Marks, Push, Report, truncation_point};
use crate::storage::Disk;
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, Timestamp};
use crate::wire::{Header, batches, sound_len};

pub struct Received {
    pub epoch: LeaderEpoch,
    pub push: Push,
    pub batches: BytesMut,
}

/// What is left to do for a push before it is answered.
enum Rest<D: Disk> {
    Answer(Option<Report>),
    Settle { partition: Rc<Partition<D>>, end: Offset, marks: Marks },
    Truncate { partition: Rc<Partition<D>>, from: LogEnd, to: LogEnd },
}

impl<D: Disk> Replicas<D> {
    /// Applies pushes now, in order. The future gives a report for each that needs one. The metadata must be at least
    /// as new as the leader's was when it sent a probe.
    pub fn receive(
        &self,
        leader: NodeId,
        pushes: Vec<(PartitionId, Received)>,
        now: Timestamp,
    ) -> impl Future<Output = Vec<Option<Reported>>> + use<D> {
        for (id, received) in pushes.iter().filter(|(_, received)| !received.batches.is_empty()) {
            let Some(partition) = self.in_use(*id) else { continue };
            batches(&received.batches).for_each(|batch| partition.log.warm(batch.header().producer_id()));
        }
        let apply = |(id, received): (PartitionId, Received)| {
            let epoch = received.epoch;
            let rest = match self.replica(id) {
                Ok(partition) if partition.follows(leader, epoch) => partition.apply(received, now),
                Err(ErrorCode::KafkaStorageError) => Rest::Answer(Some(Report::Unable)),
                // The leader is about to learn of newer metadata.
                _ => Rest::Answer(None),
            };
            (id, epoch, rest)
        };
        let applied: Vec<_> = pushes.into_iter().map(apply).collect();
        async move {
            let mut reports = Vec::with_capacity(applied.len());
            for (id, epoch, rest) in applied {
                let report = match rest {
                    Rest::Answer(report) => report,
                    Rest::Settle { partition, end, marks } => {
                        partition.settle(leader, epoch, end, marks).await
                    }
                    Rest::Truncate { partition, from, to } => {
                        Box::pin(partition.truncate(leader, epoch, from, to, now)).await
                    }
                };
                reports.push(report.map(|report| Reported { partition: id, epoch, report }));
            }
            reports
        }
    }
}

impl<D: Disk> Partition<D> {
    fn follows(&self, node: NodeId, epoch: LeaderEpoch) -> bool {
        self.epoch.get() == epoch
            && matches!(*self.role.borrow(), Role::Follower { leader, .. } if leader == node)
    }

    fn apply(self: Rc<Self>, Received { push, batches, .. }: Received, now: Timestamp) -> Rest<D> {
        let Self { log, store, .. } = &*self;
        match push {
            Push::Probe => Rest::Answer(Some(Report::Ends(self.log_end()))),
            Push::Truncate { from, to } => Rest::Truncate { partition: self, from, to },
            Push::Restart { at } => {
                if log.end() < at {
                    store.restart(log, at);
                }
                Rest::Answer(Some(Report::Ends(self.log_end())))
            }
            Push::Watermark(watermark) => {
                self.learn_watermark(watermark);
                Rest::Answer(None)
            }
            Push::Append { follows, marks } => {
                if !self.copy(follows, batches, now) {
                    return Rest::Answer(Some(Report::Unable));
                }
                if log.sync_through() < marks.sync_through.min(log.end()) {
                    store.request_sync(log);
                }
                self.learn_watermark(marks.watermark);
                Rest::Settle { end: log.end(), partition: self, marks }
            }
        }
    }

    /// A leader whose term goes on must not wait for a replica that is moving to another directory.
    fn parting_report(&self, epoch: LeaderEpoch) -> Option<Report> {
        (self.epoch.get() == epoch).then_some(Report::Unable)
    }

    /// An older one may come later, over a stream that the leader has given up. It would not say the newer one again.
    fn learn_watermark(&self, watermark: Offset) {
        self.log.set_ceiling(watermark.min(self.log.end()).max(self.log.ceiling()));
    }

    /// Appends batches that have their offsets, if they are whole and come next. Says whether it did.
    pub(super) fn copy(&self, follows: Offset, bytes: BytesMut, now: Timestamp) -> bool {
        let Self { log, store, .. } = self;
        if follows != log.end() || (!bytes.is_empty() && self.lacks_room(bytes.len(), now)) {
            return false;
        }
        let first = Header::parse(&bytes).map_or(follows, Header::base_offset);
        if sound_len(&bytes, first) < bytes.len() {
            tracing::error!("the leader's copy of partition {} is damaged after offset {follows}", log.id);
            return false;
        }
        if first < log.end() {
            // Only an empty log can end inside one of the leader's batches, and only after an unclean election.
            if log.start() == log.end() {
                store.restart(log, first);
            }
            return false;
        }
        self.append_each(bytes, None, now);
        true
    }

    async fn settle(&self, leader: NodeId, epoch: LeaderEpoch, end: Offset, marks: Marks) -> Option<Report> {
        let Self { log, store, .. } = self;
        let is_settled = || {
            let end = end.min(log.end());
            log.written() >= end && log.synced() >= marks.sync_through.min(end) && !store.holds_writers_back()
        };
        store.progress().until(|| is_settled() || !self.follows(leader, epoch)).await;
        if !self.follows(leader, epoch) {
            return self.parting_report(epoch);
        }
        if store.trim(log, marks.start) {
            store.want_checkpoint();
        }
        Some(Report::Holds(Holding { start: log.start(), written: log.written(), synced: log.synced() }))
    }

    async fn truncate(
        &self,
        leader: NodeId,
        epoch: LeaderEpoch,
        from: LogEnd,
        to: LogEnd,
        now: Timestamp,
    ) -> Option<Report> {
        let Self { log, store, .. } = self;
        let (point, watermark) = (truncation_point(&**log, to), log.watermark());
        let wanted = || self.follows(leader, epoch) && self.log_end() == from;
        if let Err(error) = store.truncate(log, point, now, wanted).await {
            tracing::warn!("cannot truncate partition {} yet: {error}", log.id);
            return Some(Report::Unable);
        }
        if log.end() < watermark {
            let (id, lost) = (log.id, watermark - log.end());
            tracing::warn!("partition {id} gives up {lost} committed records that its new leader lacks");
        }
        if self.follows(leader, epoch) {
            Some(Report::Ends(self.log_end()))
        } else {
            self.parting_report(epoch)
        }
    }
}
