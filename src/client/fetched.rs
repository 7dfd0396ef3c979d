//! What a fetch brought for one partition.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::AbortedTransaction;

use super::{Error, Result};
use crate::types::{Offset, Verdict};
use crate::wire::batch::HEADER_LEN;
use crate::wire::{Batch, Header, Marker, Record, Scratch, batches};

/// Whole batches whose checksums match. The first may begin before the offset that was asked for.
pub struct Fetched {
    pub partition: i32,
    /// The offset that was asked for.
    pub from: Offset,
    /// The offset after the last one delivered. Offsets in between may be missing, after compaction.
    pub next: Offset,
    pub high_watermark: Offset,
    bytes: Bytes,
    /// The first offsets of the batches that were aborted, in order.
    aborted: Vec<Offset>,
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
        Ok(Self { partition, from, next, high_watermark, bytes, aborted: Vec::new() })
    }

    /// Leaves out the batches of these transactions. Each lasts until its producer's next abort marker.
    pub(super) fn without(mut self, mut transactions: Vec<AbortedTransaction>) -> Self {
        if transactions.is_empty() {
            return self;
        }
        transactions.sort_by_key(|it| Reverse(it.first_offset));
        let mut aborting = HashSet::new();
        for batch in batches(&self.bytes).filter(|batch| batch.header().is_transactional()) {
            let header = batch.header();
            while let Some(begun) = transactions.pop_if(|it| it.first_offset < header.next_offset().0) {
                aborting.insert(begun.producer_id.0);
            }
            if Marker::read(batch).is_some_and(|marker| marker.verdict == Verdict::Abort) {
                aborting.remove(&header.producer_id().0);
            } else if aborting.contains(&header.producer_id().0) {
                self.aborted.push(header.base_offset());
            }
        }
        self
    }

    /// The batches that hold wanted records. Transaction markers are left out.
    pub fn batches(&self) -> impl Iterator<Item = Batch<'_>> {
        batches(&self.bytes).filter(|batch| {
            let header = batch.header();
            !header.is_control()
                && header.next_offset() > self.from
                && header.base_offset() < self.next
                && self.aborted.binary_search(&header.base_offset()).is_err()
        })
    }

    /// Shows `visit` each record between `from` and `next`, until it fails.
    pub fn try_for_each<E: From<Error>>(
        &self,
        scratch: &mut Scratch,
        mut visit: impl FnMut(Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.batches().try_for_each(|batch| self.open(batch, scratch, &mut visit))
    }

    /// Shows `visit` each record, until it returns false. A batch can inflate to many megabytes, so after each
    /// one that memory is freed, and other tasks and timeouts get their turn.
    pub(super) async fn scan(
        &self,
        scratch: &mut Scratch,
        mut visit: impl FnMut(Record<'_>) -> bool,
    ) -> Result<()> {
        let mut goes_on = true;
        for batch in self.batches() {
            self.open(batch, scratch, |record| {
                goes_on = goes_on && visit(record);
                Ok::<_, Error>(())
            })?;
            scratch.trim();
            tokio::task::yield_now().await;
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    fn open<E: From<Error>>(
        &self,
        batch: Batch<'_>,
        scratch: &mut Scratch,
        mut visit: impl FnMut(Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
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
        Ok(())
    }
}
