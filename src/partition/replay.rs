//! Reads a coordinator's partition.

use std::error::Error;

use super::Partition;
use crate::coordination::Replay;
use crate::runtime::Pace;
use crate::storage::{Disk, ReadLimits};
use crate::types::LeaderEpoch;
use crate::wire::{Scratch, batches};

const STEP: ReadLimits = ReadLimits { bytes: 1 << 20, at_least_one: true, memory: usize::MAX };

impl<D: Disk> Partition<D> {
    /// When this returns, the loader has seen the whole log and all of that is committed, unless the term is over.
    pub async fn replay<L: Replay + Default>(&self, term: LeaderEpoch) -> Result<L, Box<dyn Error>> {
        let (Self { log, store, .. }, mut loader) = (self, L::default());
        let start = log.start();
        let (mut offset, mut scratch, mut pace) = (start, Scratch::new(), Pace::default());
        let damaged_at = |offset| format!("the batch at offset {offset} is damaged").into();
        let is_over = || self.term() != Some(term);
        // Markers may arrive meanwhile.
        while offset < log.end() && !is_over() {
            store.progress().until(|| log.watermark() > offset || is_over()).await;
            let (from, to) = (offset, log.watermark());
            let mut records = store.read(log, from..to, STEP).await?;
            store.copy_out(&mut records).await?;
            for batch in batches(&records.in_memory) {
                let (first, next) = (batch.header().base_offset(), batch.header().next_offset());
                // No checksum covers the offsets. Only the log's first batch may begin below where reading starts.
                let is_in_order = (first >= offset || offset == start) && next <= records.end;
                if !is_in_order || !batch.crc_matches() {
                    return Err(damaged_at(offset));
                }
                loader.replay_batch(batch, &mut scratch)?;
                offset = next;
                store.step(&mut pace).await;
            }
            if records.size() == 0 {
                offset = to;
            } else if offset <= from {
                return Err(damaged_at(offset));
            }
        }
        Ok(loader)
    }
}
