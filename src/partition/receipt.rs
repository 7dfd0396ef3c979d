//! When a write may be acknowledged.

use std::rc::Rc;
use std::time::Instant;

use super::{Acks, Partition, Role};
use crate::runtime::timeout_at;
use crate::storage::{Disk, HostDisk};
use crate::types::{ErrorCode, LeaderEpoch, Offset};

/// Stands for a partition's log up to some batch, and for what its producer was promised.
pub struct Receipt<D: Disk = HostDisk> {
    pub(super) partition: Rc<Partition<D>>,
    pub(super) term: LeaderEpoch,
    pub(super) end: Offset,
    pub(super) acks: Acks,
    pub(super) synced: bool,
}

impl<D: Disk> Clone for Receipt<D> {
    fn clone(&self) -> Self {
        Self { partition: self.partition.clone(), ..*self }
    }
}

impl<D: Disk> Receipt<D> {
    /// Waits until the promise is kept. After an error the batch may or may not stay in the log.
    pub async fn redeem(&self) -> Result<(), ErrorCode> {
        self.partition.store.progress().until_some(|| self.outcome()).await
    }

    /// Like `redeem`, but waits for other nodes only until `deadline`, or until this node is cut off from them. It then
    /// holds the writer back for as long as the store has no room for more.
    pub async fn redeem_by(&self, deadline: Instant) -> Result<(), ErrorCode> {
        let partition = &self.partition;
        let needs_others = self.acks == Acks::All
            && partition.with_leader(|leader| leader.followers().next()).flatten().is_some();
        let given_up = || (!partition.in_touch.get()).then_some(Err(ErrorCode::RequestTimedOut));
        match needs_others {
            true => {
                let outcome = partition.store.progress().until_some(|| self.outcome().or_else(given_up));
                timeout_at(deadline, outcome).await.ok_or(ErrorCode::RequestTimedOut)??;
            }
            false => self.redeem().await?,
        }
        let is_gone = || matches!(*partition.role.borrow(), Role::Gone);
        partition.store.progress().until(|| !partition.store.holds_writers_back() || is_gone()).await;
        Ok(())
    }

    /// Whether `redeem_by` would succeed at once.
    pub fn is_redeemed(&self) -> bool {
        self.outcome() == Some(Ok(())) && !self.partition.store.holds_writers_back()
    }

    fn outcome(&self) -> Option<Result<(), ErrorCode>> {
        let Self { partition, end, synced, .. } = self;
        let log = &partition.log;
        let outcome = partition.with_leader(|leader| {
            let is_kept = match self.acks {
                Acks::None | Acks::Leader => log.written() >= *end,
                // The watermark may have passed a batch before its duplicate asked for a sync.
                Acks::All => {
                    log.watermark() >= *end && (!synced || leader.holdings().all(|(_, it)| it.synced >= *end))
                }
            };
            if is_kept && (!synced || log.synced() >= *end) {
                return Some(Ok(()));
            }
            let is_stuck = self.acks == Acks::All && !leader.has_enough_in_sync();
            is_stuck.then_some(Err(ErrorCode::NotEnoughReplicasAfterAppend))
        });
        // The next leader may have the batch, and only a timeout leaves that open.
        outcome
            .filter(|_| partition.epoch.get() == self.term)
            .unwrap_or(Some(Err(ErrorCode::RequestTimedOut)))
    }
}

impl<D: Disk> Partition<D> {
    /// A receipt for all that the log holds now, which asks for no further sync.
    pub fn receipt(self: &Rc<Self>) -> Receipt<D> {
        let (term, end) = (self.epoch.get(), self.log.end());
        Receipt { partition: self.clone(), term, end, acks: Acks::All, synced: false }
    }
}
