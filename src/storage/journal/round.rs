//! The bytes of one round: a header, a table of entries, and the entries' batches.
//!
//! The header's checksum covers the table. Each entry has a checksum of its own, so that damage to its batches costs
//! only one partition. That covers the start of each batch, up to the batch's own checksum of the rest.

use std::io::IoSlice;
use std::ops::Range;

use bytes::{Buf, BufMut};
use uuid::Uuid;

use crate::types::{Offset, PartitionId, TopicId};
use crate::wire::batch::CRC_END;
use crate::wire::{self, checksum};

pub const MAGIC: &[u8; 4] = b"PSjr";
pub const HEADER_LEN: usize = 44;
const CHECKED_FROM: usize = 8;
const ENTRY_LEN: usize = 53;

/// Buffers that a huge round has grown past this are given back.
const KEPT_CAPACITY: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// Batches that take the log from `follows` to `end`.
    Append = 1,
    /// The log was durable up to `end`, with bytes that are not in the journal.
    Synced = 2,
    /// The batch after `follows` begins at `end`. No checksum covers a batch's offset, so a gap needs a witness.
    Gap = 3,
    /// The log was cut to `end`. In place of batches, this holds what the log knew after that.
    Truncated = 4,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// Random, so that neither an earlier run nor a producer's bytes can pass for a round.
    pub generation: u64,
    pub sequence: u64,
    /// Every round below this sequence number was known to be durable.
    pub synced_below: u64,
}

pub struct Entry<'a> {
    pub kind: EntryKind,
    pub partition: PartitionId,
    pub follows: Offset,
    pub end: Offset,
    /// The log's watermark when an append was written.
    pub watermark: Offset,
    /// Where the batches start, from the start of the round.
    pub position: usize,
    /// `None` if they are torn or damaged.
    pub batches: Option<&'a [u8]>,
}

fn extend_checksum(crc: u32, batch: &[u8]) -> u32 {
    wire::extend_checksum(crc, &batch[..CRC_END])
}

fn checksum_of_whole(bytes: &[u8]) -> Option<u32> {
    let whole = wire::batches(bytes).take_while(|batch| batch.is_sound()).map(wire::Batch::bytes);
    let (len, crc) = whole.fold((0, 0), |(len, crc), batch| (len + batch.len(), extend_checksum(crc, batch)));
    (len == bytes.len()).then_some(crc)
}

pub struct RoundBuilder {
    head: Vec<u8>,
    batches: Vec<u8>,
}

impl Default for RoundBuilder {
    fn default() -> Self {
        Self { head: vec![0; HEADER_LEN], batches: Vec::new() }
    }
}

impl RoundBuilder {
    pub fn is_empty(&self) -> bool {
        self.head.len() == HEADER_LEN
    }

    /// Adds a partition's batches, and returns them joined.
    pub fn append<'a>(
        &mut self,
        partition: PartitionId,
        offsets: Range<Offset>,
        watermark: Offset,
        batches: impl Iterator<Item = &'a [u8]>,
    ) -> &[u8] {
        let start = self.batches.len();
        let mut crc = 0;
        for batch in batches {
            crc = extend_checksum(crc, batch);
            self.batches.extend_from_slice(batch);
        }
        self.entry(EntryKind::Append, partition, offsets, watermark, (self.batches.len() - start, crc));
        &self.batches[start..]
    }

    pub fn synced(&mut self, partition: PartitionId, end: Offset) {
        self.entry(EntryKind::Synced, partition, end..end, Offset::NONE, (0, 0));
    }

    pub fn gap(&mut self, partition: PartitionId, offsets: Range<Offset>) {
        self.entry(EntryKind::Gap, partition, offsets, Offset::NONE, (0, 0));
    }

    pub fn truncated(&mut self, partition: PartitionId, end: Offset, cut: &[u8]) {
        self.batches.extend_from_slice(cut);
        self.entry(EntryKind::Truncated, partition, end..end, Offset::NONE, (cut.len(), checksum(cut)));
    }

    fn entry(
        &mut self,
        kind: EntryKind,
        partition: PartitionId,
        offsets: Range<Offset>,
        watermark: Offset,
        (len, crc): (usize, u32),
    ) {
        let mut entry = [0; ENTRY_LEN];
        let mut fields = &mut entry[..];
        fields.put_u8(kind as u8);
        fields.put_slice(partition.topic.0.as_bytes());
        fields.put_i32(partition.index);
        fields.put_i64(offsets.start.0);
        fields.put_i64(offsets.end.0);
        fields.put_i64(watermark.0);
        fields.put_u32(len as u32);
        fields.put_u32(crc);
        self.head.extend_from_slice(&entry);
    }

    /// The finished round. Call `clear` before the next.
    pub fn finish(&mut self, generation: u64, sequence: u64, synced_below: u64) -> [IoSlice<'_>; 2] {
        let entries = (self.head.len() - HEADER_LEN) / ENTRY_LEN;
        let mut fields = &mut self.head[CHECKED_FROM..];
        fields.put_u64(generation);
        fields.put_u64(sequence);
        fields.put_u64(synced_below);
        fields.put_u32(entries as u32);
        fields.put_u64(self.batches.len() as u64);
        let crc = checksum(&self.head[CHECKED_FROM..]);
        let mut fields = &mut self.head[..];
        fields.put_slice(MAGIC);
        fields.put_u32(crc);
        [IoSlice::new(&self.head), IoSlice::new(&self.batches)]
    }

    pub fn clear(&mut self) {
        self.head.truncate(HEADER_LEN);
        self.batches.clear();
        self.batches.shrink_to(KEPT_CAPACITY);
    }
}

/// A round whose header and table are whole. Its batches may not be.
pub struct Round<'a> {
    pub header: Header,
    table: &'a [u8],
    batches: &'a [u8],
}

/// The header that `bytes` start with, unchecked, and the lengths of the table and the batches.
pub fn peek(bytes: &[u8]) -> Option<(Header, usize, usize)> {
    let mut fields = bytes.get(CHECKED_FROM..HEADER_LEN).filter(|_| bytes.starts_with(MAGIC))?;
    let header =
        Header { generation: fields.get_u64(), sequence: fields.get_u64(), synced_below: fields.get_u64() };
    Some((header, fields.get_u32() as usize * ENTRY_LEN, fields.get_u64() as usize))
}

impl<'a> Round<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, table_len, batches_len) = peek(bytes)?;
        let (head, rest) = bytes.split_at_checked(HEADER_LEN + table_len)?;
        let whole = (&head[MAGIC.len()..]).get_u32() == checksum(&head[CHECKED_FROM..]);
        whole.then(|| Self {
            header,
            table: &head[HEADER_LEN..],
            batches: &rest[..batches_len.min(rest.len())],
        })
    }

    pub fn len(&self) -> usize {
        HEADER_LEN + self.table.len() + self.batches.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let (batches, before_batches, mut next) = (self.batches, HEADER_LEN + self.table.len(), 0);
        self.table.chunks_exact(ENTRY_LEN).map(move |mut fields| {
            let kind = match fields.get_u8() {
                1 => EntryKind::Append,
                2 => EntryKind::Synced,
                3 => EntryKind::Gap,
                _ => EntryKind::Truncated,
            };
            let partition =
                PartitionId { topic: TopicId(Uuid::from_u128(fields.get_u128())), index: fields.get_i32() };
            let [follows, end, watermark] = [(); 3].map(|()| Offset(fields.get_i64()));
            let (start, len, crc) = (next, fields.get_u32() as usize, fields.get_u32());
            next += len;
            let batches = batches.get(start..next).filter(|bytes| match kind {
                EntryKind::Append => checksum_of_whole(bytes) == Some(crc),
                _ => checksum(bytes) == crc,
            });
            Entry { kind, partition, follows, end, watermark, position: before_batches + start, batches }
        })
    }
}

/// Gives the rounds at the start of `bytes` this generation and right checksums, whatever else they hold.
#[cfg(any(test, fuzzing))]
pub fn reseal_rounds(mut bytes: &mut [u8], generation: u64) {
    while let Some((_, table_len, batches_len)) = peek(bytes)
        && let Some(head) = bytes.split_off_mut(..HEADER_LEN + table_len)
    {
        let mut batches = bytes.split_off_mut(..batches_len.min(bytes.len())).unwrap();
        for entry in head[HEADER_LEN..].chunks_exact_mut(ENTRY_LEN) {
            let len = (&entry[ENTRY_LEN - 8..]).get_u32() as usize;
            let Some(own) = batches.split_off_mut(..len) else { break };
            wire::fuzz::reseal(own);
            let crc = match entry[0] == EntryKind::Append as u8 {
                true => wire::batches(own).map(wire::Batch::bytes).fold(0, extend_checksum),
                false => checksum(own),
            };
            (&mut entry[ENTRY_LEN - 4..]).put_u32(crc);
        }
        (&mut head[CHECKED_FROM..]).put_u64(generation);
        let crc = checksum(&head[CHECKED_FROM..]);
        (&mut head[MAGIC.len()..]).put_u32(crc);
    }
}
