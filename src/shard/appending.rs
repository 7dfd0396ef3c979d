//! A produce on its way through the shards: checked where it arrives, and appended by its partition's owner.

use std::rc::Rc;

use bytes::BytesMut;

use super::Shard;
use crate::partition::{Acks, Appended, Partition};
use crate::runtime::{sleep, spawn, unblock};
use crate::types::{ErrorCode, PartitionId, Refusal, Timestamp};
use crate::wire::{self, Rejection, Rules, Scratch};

/// The most bytes that a shard decompresses for one batch by itself.
const INLINE_DECOMPRESSION: usize = 512 << 10;

impl Shard {
    /// Checks a producer's batch, or leaves it untouched and returns `None` if that would stall the shard.
    pub fn try_admit(&self, batch: &mut BytesMut, rules: &Rules) -> Option<Result<(), Rejection>> {
        wire::try_admit(batch, rules, INLINE_DECOMPRESSION, &mut self.scratch.borrow_mut())
    }

    /// Checks a batch on a helper thread.
    pub async fn admit_heavy(&self, mut batch: BytesMut, rules: Rules) -> Result<BytesMut, Rejection> {
        let admit = move || wire::admit(&mut batch, &rules, &mut Scratch::new()).map(|()| batch);
        self.heavy(async { unblock(admit).await }).await
    }

    /// Runs work that may decompress a huge batch, once no other such work of this shard is running.
    pub async fn heavy<T>(&self, work: impl Future<Output = T>) -> T {
        self.budgets.heavy_work.room().await;
        let _alone = self.budgets.heavy_work.charge(1);
        work.await
    }

    /// Appends admitted batches to partitions of this shard, now. The future says when they may be acknowledged.
    pub fn produce(
        self: Rc<Self>,
        batches: Vec<(PartitionId, BytesMut)>,
        acks: Acks,
        now: Timestamp,
    ) -> impl Future<Output = Vec<Result<Appended, Box<Rejection>>>> {
        let (full, mut synced) = (self.store.is_full(now), false);
        let mut append = |(id, batch)| {
            let partition = self.partition(id)?;
            if full {
                return Err(Refusal::new(ErrorCode::KafkaStorageError, "the broker's disk is full"));
            }
            let appended = self.append(&partition, batch, acks, now)?;
            synced |= appended.synced;
            Ok(appended)
        };
        let outcomes =
            batches.into_iter().map(|each| append(each).map_err(|refusal| Box::new(refusal.into())));
        let outcomes = outcomes.collect();
        let ticket = self.store.ticket(synced);
        async move {
            self.store.redeem(ticket).await;
            self.store.room().await;
            outcomes
        }
    }

    pub(super) fn append(
        &self,
        partition: &Rc<Partition>,
        batch: BytesMut,
        acks: Acks,
        now: Timestamp,
    ) -> Result<Appended, Refusal> {
        let appended = partition.append(batch, acks, now)?;
        if let Some(interval) = partition.start_flush_timer() {
            let partition = Rc::downgrade(partition);
            spawn(async move {
                sleep(interval).await;
                partition.upgrade().inspect(|partition| partition.flush());
            });
        }
        Ok(appended)
    }
}
