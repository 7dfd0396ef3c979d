//! What a fetch brought for one partition.

use std::ops::Range;

use bytes::Bytes;

use super::{Error, Result};
use crate::types::Offset;
use crate::wire::batch::HEADER_LEN;
use crate::wire::{Batch, Header, Record, Scratch, batches};

/// Whole batches whose checksums match. The first may begin before the offset that was asked for.
pub struct Fetched {
    pub partition: i32,
    /// The offset that was asked for.
    pub from: Offset,
    /// The offset after the last one delivered. Offsets in between may be missing, after compaction.
    pub next: Offset,
    pub high_watermark: Offset,
    bytes: Bytes,
}

impl Fetched {
    /// Keeps the sound batches at the start of `bytes`. Damage is an error once it comes first, so the records
    /// before it are still delivered.
    pub(super) fn new(
        partition: i32,
        wanted: Range<Offset>,
        high_watermark: Offset,
        mut bytes: Bytes,
    ) -> Result<Self, String> {
        let (from, mut next, mut sound) = (wanted.start, wanted.start, 0);
        for batch in batches(&bytes).take_while(|batch| batch.crc_matches()) {
            next = batch.header().next_offset().clamp(next, wanted.end);
            sound += batch.bytes().len();
        }
        if next == from {
            // A broker cuts the last batch off at the byte limit. That is no damage.
            let rest = &bytes[sound..];
            if let Some(batch) = Batch::parse(rest) {
                return Err(format!(
                    "the checksum at offset {} does not match",
                    batch.header().base_offset()
                ));
            } else if rest.len() >= HEADER_LEN && Header::parse(rest).is_none() {
                return Err(format!("offset {from} is not in a batch of format 2"));
            }
        }
        bytes.truncate(sound);
        Ok(Self { partition, from, next, high_watermark, bytes })
    }

    /// The batches that hold wanted records. Transaction markers are left out.
    pub fn batches(&self) -> impl Iterator<Item = Batch<'_>> {
        batches(&self.bytes).filter(|batch| {
            let header = batch.header();
            !header.is_control() && header.next_offset() > self.from && header.base_offset() < self.next
        })
    }

    /// Shows `visit` each record between `from` and `next`, until it fails.
    pub fn try_for_each<E: From<Error>>(
        &self,
        scratch: &mut Scratch,
        mut visit: impl FnMut(Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for batch in self.batches() {
            let damaged = |error| Error::Damaged {
                subject: format!("partition {}", self.partition),
                cause: format!("at offset {}, {error}", batch.header().base_offset()),
            };
            for record in batch.records(scratch).map_err(damaged)? {
                let record = record.map_err(damaged)?;
                if (self.from..self.next).contains(&record.offset) {
                    visit(record)?;
                }
            }
        }
        Ok(())
    }
}
