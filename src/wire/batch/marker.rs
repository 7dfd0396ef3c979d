//! The control batch that ends a transaction in a partition.

use bytes::BytesMut;
use serde::{Deserialize, Serialize};

use super::{Batch, BatchBuilder, Records};
use crate::types::{LeaderEpoch, Producer, Timestamp, Verdict};
use crate::wire::Codec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub producer: Producer,
    pub verdict: Verdict,
    /// The leader epoch of the coordinator's partition, which fences its predecessors.
    pub coordinator_epoch: LeaderEpoch,
}

impl Marker {
    /// `None` for any other batch, and for a marker that compaction has emptied.
    pub fn read(batch: Batch) -> Option<Self> {
        let header = Some(batch.header()).filter(|it| it.is_control() && it.codec() == Codec::None)?;
        let record = Records::new(header, batch.payload()).next()?.ok()?;
        // The key and the value each open with a version.
        let verdict = match record.key?.get(2..4)? {
            [0, 0] => Verdict::Abort,
            [0, 1] => Verdict::Commit,
            _ => return None,
        };
        let coordinator_epoch = LeaderEpoch(i32::from_be_bytes(*record.value?.get(2..)?.first_chunk()?));
        Some(Self { producer: header.producer(), verdict, coordinator_epoch })
    }

    pub fn batch(self, now: Timestamp) -> BytesMut {
        let key = [0, 0, 0, u8::from(self.verdict == Verdict::Commit)];
        let [a, b, c, d] = self.coordinator_epoch.0.to_be_bytes();
        let mut builder = BatchBuilder::with_capacity(80);
        builder.producer(self.producer.id, self.producer.epoch, -1).transactional().control();
        builder.push(now, Some(&key), Some(&[0, 0, a, b, c, d]), &[]);
        builder.finish_plain()
    }
}
