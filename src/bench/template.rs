//! A Produce request that is encoded once, and patched in place for each use.

use std::ops::Range;

use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use memchr::memmem;

use super::{Shape, values};
use crate::client::{Client, Identity, Topic, frame, transactional_id};
use crate::types::{ProducerId, Timestamp};
use crate::wire::{BatchBuilder, Scratch, set_producer};

/// From this version on, lengths are varints.
const FLEXIBLE_VERSION: i16 = 9;
/// Stands for each key until it is drawn. No value holds these bytes.
const KEY_MARK: &[u8; 8] = b"\xff<<key>>";

pub struct Template {
    pub frame: Vec<u8>,
    slots: Vec<Slot>,
    keys: u32,
    rng: fastrand::Rng,
}

/// Where one partition's fields lie in the frame.
struct Slot {
    index_at: usize,
    batch: Range<usize>,
    keys_at: Vec<usize>,
}

impl Template {
    pub fn new(
        client: &Client,
        topic: &Topic,
        shape: &Shape,
        version: i16,
        seed: u64,
        transaction: Option<&str>,
    ) -> Result<Self, String> {
        let (mut rng, mut scratch, now) = (fastrand::Rng::with_seed(seed), Scratch::new(), Timestamp::now());
        let mut batches = Vec::new();
        for _ in 0..shape.batches {
            let mut batch = BatchBuilder::new();
            if transaction.is_some() {
                batch.transactional();
            }
            for _ in 0..shape.batch_records {
                let value = values::log_line(&mut rng, shape.record_bytes as usize);
                batch.push(now, (shape.keys > 0).then_some(&KEY_MARK[..]), Some(&value), &[]);
            }
            batches.push(
                batch.finish(shape.compression, None, &mut scratch).map_err(|e| e.to_string())?.freeze(),
            );
        }
        let unplaced = batches.iter().map(|batch| (0, batch.clone())).collect();
        let request: ProduceRequest = client
            .produce_request(topic, shape.acks, unplaced)
            .with_transactional_id(transaction.map(transactional_id));
        let frame = frame::encode(&request, version)?;
        let slots = locate(&frame, &batches, version).ok_or("a batch is missing from its own request")?;
        Ok(Self { frame, slots, keys: shape.keys, rng })
    }

    pub fn set_partition(&mut self, slot: usize, index: i32) {
        self.frame[self.slots[slot].index_at..][..4].copy_from_slice(&index.to_be_bytes());
    }

    /// Makes the batch a new one, with other keys and the next sequence, if it has them.
    pub fn renew(&mut self, slot: usize, producer: Option<Identity>, sequence: i32) {
        let Slot { batch, keys_at, .. } = &self.slots[slot];
        let batch = &mut self.frame[batch.clone()];
        for &at in keys_at {
            batch[at..][..KEY_MARK.len()].copy_from_slice(&hex(self.rng.u32(..self.keys)));
        }
        match producer {
            Some(producer) => set_producer(batch, producer.id, producer.epoch, sequence),
            // This only renews the checksum.
            None if !keys_at.is_empty() => set_producer(batch, ProducerId::NONE, -1, -1),
            None => {}
        }
    }
}

fn hex(number: u32) -> [u8; 8] {
    std::array::from_fn(|place| b"0123456789abcdef"[(number >> (28 - 4 * place)) as usize & 15])
}

/// Each batch follows its partition's index and its own length.
fn locate(frame: &[u8], batches: &[Bytes], version: i16) -> Option<Vec<Slot>> {
    let mut end = 0;
    let slots = batches.iter().map(|batch| {
        let start = end + memmem::find(&frame[end..], batch)?;
        end = start + batch.len();
        let length_bytes =
            if version < FLEXIBLE_VERSION { 4 } else { (batch.len() + 1).ilog2() as usize / 7 + 1 };
        let keys_at = memmem::find_iter(batch, KEY_MARK).collect();
        Some(Slot { index_at: start - length_bytes - 4, batch: start..end, keys_at })
    });
    slots.collect()
}
