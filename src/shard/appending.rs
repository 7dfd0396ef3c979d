//! A produce on its way through the shards: checked where it arrives, and appended by its partition's owner.

use std::rc::Rc;
use std::time::Instant;

use bytes::BytesMut;
use smallvec::SmallVec;

use super::Shard;
use crate::metrics::{self, Volume};
use crate::partition::{Acks, Appended, Partition, Receipt};
use crate::runtime::{compute, sleep_until, spawn};
use crate::types::{PartitionId, Refusal, Timestamp};
use crate::wire::{self, Header, Rejection, Rules, Scratch};

/// The most bytes that a shard decompresses for one batch by itself.
const INLINE_DECOMPRESSION: usize = 512 << 10;

pub(super) type Written = Result<(Appended, Receipt), Refusal>;

impl Shard {
    /// Checks a producer's batch, or leaves it untouched and returns `None` if that would stall the shard.
    pub fn try_admit(&self, batch: &mut BytesMut, rules: &Rules) -> Option<Result<(), Rejection>> {
        wire::try_admit(batch, rules, INLINE_DECOMPRESSION, &mut self.scratch.borrow_mut())
    }

    /// Checks a batch on a helper thread.
    pub async fn admit_heavy(&self, mut batch: BytesMut, rules: Rules) -> Result<BytesMut, Rejection> {
        let admit = move || wire::admit(&mut batch, &rules, &mut Scratch::new()).map(|()| batch);
        self.heavy(async { compute(admit).await }).await
    }

    /// Runs work that may decompress a huge batch, once no other such work of this shard is running.
    pub async fn heavy<T>(&self, work: impl Future<Output = T>) -> T {
        self.budgets.heavy_work.room().await;
        let _alone = self.budgets.heavy_work.charge(1);
        work.await
    }

    /// Appends admitted batches to partitions of this shard, now. The future ends when they may be acknowledged, or at
    /// the deadline.
    pub fn produce(
        &self,
        batches: Vec<(PartitionId, BytesMut)>,
        acks: Acks,
        now: Timestamp,
        deadline: Instant,
    ) -> impl Future<Output = Vec<Result<Appended, Box<Rejection>>>> + use<> {
        let partitions: SmallVec<[_; 1]> = batches.iter().map(|&(id, _)| self.partition(id)).collect();
        if let Some(header) = batches.get(1).and_then(|(_, batch)| Header::parse(batch)) {
            partitions.iter().flatten().for_each(|partition| partition.log.warm(header.producer_id()));
        }
        let append = |((_, batch), partition): (_, Result<Rc<Partition>, _>)| {
            produce_to(&partition?, batch, acks, now)
        };
        acknowledge(batches.into_iter().zip(partitions).map(append).collect(), deadline)
    }
}

pub(super) fn produce_to(partition: &Rc<Partition>, batch: BytesMut, acks: Acks, now: Timestamp) -> Written {
    let records_in = Header::parse(&batch).map_or(0, |header| header.record_count().unsigned_abs().into());
    let volume = Volume { bytes_in: batch.len() as u64, records_in, bytes_out: 0 };
    partition.produce(batch, acks, now).inspect(|_| {
        metrics::count(|counters| counters.transfer(partition.log.id.topic, volume));
        time_flush(partition);
    })
}

/// Waits for the receipt of each batch, until the deadline.
pub(super) async fn acknowledge(
    written: Vec<Written>,
    deadline: Instant,
) -> Vec<Result<Appended, Box<Rejection>>> {
    let mut outcomes = Vec::with_capacity(written.len());
    for each in written {
        let outcome = match each {
            Ok((appended, receipt)) if receipt.is_redeemed() => Ok(appended),
            Ok((appended, receipt)) => {
                receipt.redeem_by(deadline).await.map(|()| appended).map_err(Refusal::from)
            }
            Err(refusal) => Err(refusal),
        };
        outcomes.push(outcome.map_err(|refusal| Box::new(refusal.into())));
    }
    outcomes
}

/// Must follow each append of a leader, for the sake of `flush.ms`.
pub(super) fn time_flush(partition: &Rc<Partition>) {
    if let Some(due) = partition.start_flush_timer(Instant::now) {
        let partition = Rc::downgrade(partition);
        spawn(async move {
            sleep_until(due).await;
            partition.upgrade().inspect(|partition| partition.handle_flush_timer(due));
        });
    }
}
