//! How records leave a partition: by retention, by compaction and on request.

use super::Partition;
use crate::metadata::Intake;
use crate::storage::{Compaction, Disk, Retention};
use crate::types::{ErrorCode, Offset, Timestamp};

impl<D: Disk> Partition<D> {
    /// Applies `retention.ms` and `retention.bytes`. Followers take their start from the leader, and a mirror's copy
    /// from its source.
    pub fn expire(&self, now: Timestamp) {
        let config = self.config.borrow();
        let retention = Retention { age: config.retention, bytes: config.retention_bytes };
        let decides = self.term().is_some() && self.intake.get() == Intake::Clients;
        if config.delete && decides && self.store.expire(&self.log, retention, now) {
            self.store.want_checkpoint();
            self.call_followers();
        }
    }

    /// How the log is to be compacted, if it is.
    pub fn compaction(&self) -> Option<Compaction> {
        let config = self.config.borrow();
        config.compact.then(|| Compaction {
            rolling: self.rolling.get(),
            also_deletes: config.delete,
            delete_retention: config.delete_retention,
            min_lag: config.min_compaction_lag,
            max_lag: config.max_compaction_lag,
            min_dirty_ratio: config.min_cleanable_dirty_ratio,
            keeps_markers: !self.all_in_sync.get(),
        })
    }

    /// Deletes the records below `offset`, or all with `NONE`, and returns the new start. A checkpoint must follow.
    pub fn delete_before(&self, offset: Offset) -> Result<Offset, ErrorCode> {
        let offset = if offset == Offset::NONE { self.high_watermark() } else { offset };
        if self.config.borrow().compact && !self.config.borrow().delete {
            return Err(ErrorCode::PolicyViolation);
        }
        self.refuse_if_mirrored().map_err(|refusal| refusal.code)?;
        if !self.is_established() {
            return Err(ErrorCode::LeaderNotAvailable);
        }
        if !(Offset(0)..=self.high_watermark()).contains(&offset) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        self.store.trim(&self.log, offset);
        self.call_followers();
        Ok(self.log.start())
    }

    /// Waits until no follower in sync starts below `start`. Each makes that durable with its next checkpoint.
    pub async fn trimmed_everywhere(&self, start: Offset) -> Result<(), ErrorCode> {
        let outcome = || match self.with_leader(|leader| leader.holdings().all(|(_, it)| it.start >= start)) {
            Some(everywhere) => everywhere.then_some(Ok(())),
            None => Some(Err(ErrorCode::NotLeaderOrFollower)),
        };
        self.store.progress().until_some(outcome).await
    }
}
