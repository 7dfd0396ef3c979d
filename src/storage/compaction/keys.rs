//! What the first half of a pass learns of the dirty records: their keys, and which records are their key's last.
//!
//! The second is a bit for each offset. With it no dirty key is hashed twice, and a stretch in which nothing
//! survives is not even read again.

use std::ops::Range;

use super::scan::Visitor;
use super::table::{Full, GROUP, KeyHash, Table};
use super::transactions::Aborted;
use crate::types::Offset;
use crate::wire::{Batch, BatchError, Scratch};

/// The bits get at most this share of the memory.
const BITS_SHARE: usize = 16;

pub struct Keys {
    /// The offsets that are covered. The end comes down to the first record that there is no memory for.
    pub range: Range<Offset>,
    pub table: Table,
    aborted: Aborted,
    last_of_key: Vec<u64>,
    /// Records that go into the table together, each with its distance from the range's start.
    waiting: Vec<(KeyHash, u32)>,
}

impl Keys {
    pub fn new(dirty: Range<Offset>, aborted: Aborted, memory: usize) -> Self {
        let max_words = (memory / BITS_SHARE / 8).clamp(1, u32::MAX as usize / 64);
        let offsets = ((dirty.end - dirty.start) as usize).min(max_words * 64);
        let words = offsets.div_ceil(64);
        Self {
            range: dirty.start..dirty.start + offsets as i64,
            table: Table::new(memory.saturating_sub(words * 8), offsets),
            aborted,
            last_of_key: Vec::with_capacity(words),
            waiting: Vec::with_capacity(GROUP),
        }
    }

    pub fn memory(&self) -> usize {
        self.table.memory() + self.last_of_key.capacity() * 8
    }

    /// Takes in the records that still wait.
    pub fn settle(&mut self) {
        self.table.prefetch(self.waiting.iter().map(|&(hash, _)| hash));
        if let Some(&(_, last)) = self.waiting.last() {
            self.last_of_key.resize(self.last_of_key.len().max(last as usize / 64 + 1), 0);
        }
        for (hash, place) in self.waiting.drain(..) {
            let before = match self.table.insert(hash, place) {
                Ok(before) => before,
                Err(Full) => return self.range.end = self.range.start + i64::from(place),
            };
            for place in before.into_iter().chain([place]) {
                self.last_of_key[place as usize / 64] ^= 1 << (place % 64);
            }
        }
    }

    /// Counts a marker as a survivor, so that it is read again.
    fn spare(&mut self, marker: Offset) {
        if self.range.contains(&marker) {
            let place = (marker - self.range.start) as usize;
            self.last_of_key.resize(self.last_of_key.len().max(place / 64 + 1), 0);
            self.last_of_key[place / 64] |= 1 << (place % 64);
        }
    }

    /// The first of these covered offsets whose record is its key's last.
    pub fn first_survivor(&self, offsets: Range<Offset>) -> Option<Offset> {
        let [from, to] = [offsets.start, offsets.end].map(|offset| (offset - self.range.start) as usize);
        let words = self.last_of_key.iter().enumerate().take(to.div_ceil(64)).skip(from / 64);
        let mut masked = words.map(|(at, &word)| (at, word & u64::MAX << from.saturating_sub(at * 64)));
        let (at, word) = masked.find(|&(_, word)| word != 0)?;
        let found = self.range.start + (at * 64) as i64 + i64::from(word.trailing_zeros());
        (found < offsets.end).then_some(found)
    }

    pub fn survives(&self, covered: Offset) -> bool {
        let place = (covered - self.range.start) as usize;
        self.last_of_key.get(place / 64).is_some_and(|word| word >> (place % 64) & 1 != 0)
    }
}

impl Visitor for Keys {
    fn visit(&mut self, batch: Batch, scratch: &mut Scratch) -> Result<(), BatchError> {
        let header = batch.header();
        if header.is_control() {
            self.spare(header.base_offset());
        }
        if header.is_control() || (header.is_transactional() && self.aborted.holds(header)) {
            return Ok(());
        }
        let mut next = header.base_offset().max(self.range.start);
        for (record, index) in batch.records(scratch)?.zip(0..) {
            let record = record?;
            // Nobody looked inside a mirrored batch, and offsets must rise from one batch to the next.
            if !(header.base_offset()..header.next_offset()).contains(&record.offset) {
                return Err(BatchError::MalformedRecord(index));
            }
            if let Some(key) = record.key
                && (next..self.range.end).contains(&record.offset)
            {
                next = record.offset + 1;
                self.waiting.push((self.table.hash(key), (record.offset - self.range.start) as u32));
                if self.waiting.len() == GROUP {
                    self.settle();
                }
            }
        }
        Ok(())
    }
}
