//! The second half of a pass: decides what stays of each batch, and gathers the bytes of the new segment.

use std::ops::Range;

use super::keys::Keys;
use super::scan::Visitor;
use super::table::{GROUP, KeyHash};
use super::transactions::Markers;
use crate::storage::layout::SegmentName;
use crate::storage::segment::Summary;
use crate::types::{Offset, Timestamp};
use crate::wire::batch::Records;
use crate::wire::{Batch, BatchBuilder, BatchError, Header, Scratch};

/// How far ahead one search for a survivor goes, so that it is short.
const SEARCH_OFFSETS: i64 = 1 << 20;

/// Half of what a position can express is for `segment.bytes`, and most of the rest for records that grow.
const MAX_SEGMENT_BYTES: usize = 7 << 29;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Removed,
    Kept,
    KeptTombstone,
}

/// The segment that is being made. Nothing is gathered for as long as it is the same as its first source.
pub struct Output {
    pub summary: Summary,
    pub differs: bool,
    /// The bytes at the start of the first source that are still to be copied. They go before `gathered`.
    pub owed: u32,
    pub gathered: Vec<u8>,
}

impl Output {
    /// Starts over for a segment at `base`.
    pub fn restart(&mut self, base: Offset) -> Summary {
        self.differs = false;
        std::mem::replace(&mut self.summary, Summary::empty(SegmentName::first(base)))
    }

    pub fn diverge(&mut self) {
        if !std::mem::replace(&mut self.differs, true) {
            self.owed = self.summary.size;
        }
    }

    fn push(&mut self, batch: &[u8], horizon: Option<Timestamp>) -> Result<(), BatchError> {
        let fits = self.summary.size as usize + batch.len() <= MAX_SEGMENT_BYTES;
        let header = Header::parse(batch).filter(|_| fits).ok_or(BatchError::TooLarge(MAX_SEGMENT_BYTES))?;
        self.summary.note(header, Timestamp::NONE);
        self.summary.first_horizon = self.summary.first_horizon.into_iter().chain(horizon).min();
        if self.differs {
            self.gathered.extend_from_slice(batch);
        }
        Ok(())
    }
}

pub struct Sieve {
    pub keys: Keys,
    pub output: Output,
    markers: Markers,
    /// Where each producer's last batch starts, in order. A replica rebuilds their sequences from these.
    last_batches: Vec<Offset>,
    now: Timestamp,
    /// The horizon of the tombstones that this pass is the first to see.
    new_horizon: Timestamp,
    /// Of the records of the batch at hand.
    fates: Vec<Fate>,
    /// Clean records of that batch, which are looked up together.
    waiting: Vec<(KeyHash, usize)>,
}

impl Sieve {
    pub fn new(
        keys: Keys,
        markers: Markers,
        last_batches: Vec<Offset>,
        now: Timestamp,
        new_horizon: Timestamp,
    ) -> Self {
        let summary = Summary::empty(SegmentName::first(Offset(0)));
        let output = Output { summary, differs: false, owed: 0, gathered: Vec::new() };
        Self { keys, output, markers, last_batches, now, new_horizon, fates: Vec::new(), waiting: Vec::new() }
    }

    /// The batches that lie wholly between `from` and the offset returned can be removed unread.
    pub fn next_needed(&self, from: Offset) -> Offset {
        let Range { start, end } = self.keys.range;
        if !(start..end).contains(&from) {
            return from;
        }
        let last_batch = self.last_batches.get(self.last_batches.partition_point(|&batch| batch < from));
        let bound = (from + SEARCH_OFFSETS).min(end + -1).min(last_batch.copied().unwrap_or(end));
        self.keys.first_survivor(from..bound).unwrap_or(bound)
    }

    fn judge(&mut self, records: Records, tombstones_expired: bool) -> Result<(), BatchError> {
        let Range { start, end } = self.keys.range;
        self.fates.clear();
        for record in records {
            let record = record?;
            let tombstone = record.value.is_none();
            let kept = match record.key {
                _ if record.offset >= end => true,
                None => false,
                Some(_) if record.offset >= start => self.keys.survives(record.offset),
                Some(_) if tombstone && tombstones_expired => false,
                Some(key) => {
                    self.waiting.push((self.keys.table.hash(key), self.fates.len()));
                    true
                }
            };
            self.fates.push(match (kept, tombstone) {
                (false, _) => Fate::Removed,
                (true, false) => Fate::Kept,
                (true, true) => Fate::KeptTombstone,
            });
            if self.waiting.len() == GROUP {
                self.remove_superseded();
            }
        }
        self.remove_superseded();
        Ok(())
    }

    fn remove_superseded(&mut self) {
        let table = &self.keys.table;
        table.prefetch(self.waiting.iter().map(|&(hash, _)| hash));
        for (_, index) in self.waiting.drain(..).filter(|&(hash, _)| table.contains(hash)) {
            self.fates[index] = Fate::Removed;
        }
    }

    fn visit_marker(&mut self, batch: Batch, scratch: &mut Scratch) -> Result<(), BatchError> {
        let (header, stamped) = (batch.header(), batch.header().delete_horizon());
        if header.record_count() == 0 {
            return self.keep_none(batch);
        }
        // One on a dirty marker came from the leader, and this replica may have kept more of the transaction.
        let own = stamped.filter(|_| header.next_offset() <= self.keys.range.start);
        // A pass with nothing dirty passes over segments, and so cannot know what is left of a transaction.
        let is_needed = self.markers.needed_by.remove(&header.producer_id()) || self.keys.range.is_empty();
        let horizon = match own {
            Some(horizon) if horizon > self.now => own,
            Some(_) if header.base_offset() < self.markers.removable_below => {
                return self.keep_none(batch);
            }
            None if is_needed => None,
            _ => Some(self.new_horizon),
        };
        if horizon == stamped {
            return self.output.push(batch.bytes(), horizon);
        }
        let mut copy = BatchBuilder::with_horizon(header, horizon);
        for record in batch.records(scratch)? {
            copy.keep(&record?);
        }
        self.output.diverge();
        self.output.push(&copy.finish_plain(), horizon)
    }

    /// A batch with no records stays if it is a producer's last. So does the last of the cleaned range, since that
    /// is what takes a consumer to the range's end.
    fn keep_none(&mut self, batch: Batch) -> Result<(), BatchError> {
        let header = batch.header();
        let needed = header.next_offset() >= self.keys.range.end
            || self.last_batches.binary_search(&header.base_offset()).is_ok();
        if needed && header.record_count() == 0 {
            return self.output.push(batch.bytes(), None);
        }
        self.output.diverge();
        if needed {
            self.output.push(&BatchBuilder::emptied(header), None)?;
        }
        Ok(())
    }
}

impl Visitor for Sieve {
    fn visit(&mut self, batch: Batch, scratch: &mut Scratch) -> Result<(), BatchError> {
        let (header, Range { start, end }) = (batch.header(), self.keys.range.clone());
        let (base, next) = (header.base_offset(), header.next_offset());
        if base >= end {
            return self.output.push(batch.bytes(), None);
        }
        if header.is_control() {
            return self.visit_marker(batch, scratch);
        }
        if base >= start && next <= end && self.keys.first_survivor(base..next).is_none() {
            return self.keep_none(batch);
        }

        // A horizon counts only once all of its batch is clean. One on a dirty batch came from the producer.
        let old_horizon = header.delete_horizon().filter(|_| next <= start);
        let records = batch.records(scratch)?;
        self.judge(records.clone(), old_horizon.is_some_and(|horizon| horizon <= self.now))?;
        if self.fates.iter().all(|&fate| fate == Fate::Removed) {
            return self.keep_none(batch);
        }
        if header.is_transactional() {
            self.markers.needed_by.insert(header.producer_id());
        }
        let needs_horizon = next <= end && self.fates.contains(&Fate::KeptTombstone);
        let horizon = needs_horizon.then(|| old_horizon.unwrap_or(self.new_horizon));
        if !self.fates.contains(&Fate::Removed) && (horizon.is_none() || horizon == old_horizon) {
            return self.output.push(batch.bytes(), horizon);
        }

        let mut copy = horizon
            .map_or_else(|| BatchBuilder::like(header), |at| BatchBuilder::with_horizon(header, Some(at)));
        for (record, _) in records.zip(&self.fates).filter(|&(_, &fate)| fate != Fate::Removed) {
            copy.keep(&record?);
        }
        self.output.diverge();
        self.output.push(&copy.finish(header.codec(), None, scratch)?, horizon)
    }
}
