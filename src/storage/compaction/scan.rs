//! Walks the batches of sealed segments through one buffer, and checks each before a visitor sees it.
//!
//! The walk goes in short slices. Work whose length cannot be known or cut, which is any compressed batch and a very
//! large plain one, is done on a helper thread: the scan moves there and back.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use super::pass::Pass;
use crate::storage::Disk;
use crate::storage::segment::Segment;
use crate::types::Offset;
use crate::wire::batch::HEADER_LEN;
use crate::wire::{Batch, BatchError, Codec, Header, Scratch};

/// Work is counted in bytes, and a record as this many more.
const RECORD_COST: usize = 128;
/// A slice ends after this much, which takes some tens of microseconds.
const SLICE_COST: usize = 64 << 10;
const HEAVY_COST: usize = 256 << 10;

/// A batch of this many buffers is read only if another batch follows it, since a damaged length can be gigabytes.
const DOUBTFUL_BUFFERS: usize = 16;

pub trait Visitor: Send + 'static {
    fn visit(&mut self, batch: Batch, scratch: &mut Scratch) -> Result<(), BatchError>;
}

/// Where a scan is in its segment.
#[derive(Default)]
pub struct Cursor {
    buffer: Vec<u8>,
    /// The part of the buffer that holds the bytes from `position` on.
    unread: Range<usize>,
    pub position: u32,
    /// The offset after the last batch that was visited.
    pub offset: Offset,
    segment_end: Offset,
    /// No batch from here on has been removed, so a gap is damage. The CRC does not cover a batch's offset.
    dense_from: Offset,
    scratch: Scratch,
}

pub struct Scan<V> {
    pub cursor: Cursor,
    pub visitor: V,
}

fn cost(batch: Header) -> usize {
    batch.size() + batch.record_count().max(0) as usize * RECORD_COST
}

fn is_heavy(batch: Header) -> bool {
    batch.codec() != Codec::None || cost(batch) > HEAVY_COST
}

impl Cursor {
    pub fn new(dense_from: Offset) -> Self {
        Self { dense_from, ..Self::default() }
    }

    pub fn enter<D: Disk>(&mut self, segment: &Segment<D>) {
        (self.unread, self.position) = (0..0, 0);
        (self.offset, self.segment_end) = (segment.name.base, segment.end());
    }

    fn batch(&self) -> Option<Batch<'_>> {
        Batch::parse(&self.buffer[self.unread.clone()])
    }

    pub fn needs_read(&self) -> bool {
        self.batch().is_none()
    }
}

impl<V: Visitor> Scan<V> {
    /// Visits batches from the buffer. Returns `None` with the cursor at one that is damaged.
    fn slice(&mut self, on_shard: bool) -> Option<()> {
        let (cursor, mut spent) = (&mut self.cursor, 0);
        while let Some(batch) = Batch::parse(&cursor.buffer[cursor.unread.clone()]) {
            let header = batch.header();
            if on_shard && (spent >= SLICE_COST || is_heavy(header)) {
                break;
            }
            let (base, next) = (header.base_offset(), header.next_offset());
            let follows = base == cursor.offset || (cursor.offset..cursor.dense_from).contains(&base);
            (follows && next <= cursor.segment_end && batch.is_sound()).then_some(())?;
            self.visitor.visit(batch, &mut cursor.scratch).ok()?;
            spent += cost(header);
            cursor.unread.start += header.size();
            cursor.position += header.size() as u32;
            cursor.offset = next;
        }
        Some(())
    }
}

impl<D: Disk> Pass<'_, D> {
    /// Visits at least one more batch of `segment`.
    pub async fn advance<V: Visitor>(
        &mut self,
        mut scan: Box<Scan<V>>,
        segment: &Rc<Segment<D>>,
    ) -> io::Result<Box<Scan<V>>> {
        while scan.cursor.needs_read() {
            self.refill(&mut scan.cursor, segment).await?;
        }
        let whole;
        if scan.cursor.batch().is_some_and(|batch| is_heavy(batch.header())) {
            (whole, scan) = self.store.files.disk.offload(move || (scan.slice(false), scan)).await;
        } else {
            whole = scan.slice(true);
        }
        whole.ok_or_else(|| self.damaged(segment, scan.cursor.position))?;
        self.step().await?;
        Ok(scan)
    }

    /// Moves the cursor on to the batch that holds `offset`, or past the segment. Says whether it moved.
    pub async fn skip_to(
        &mut self,
        cursor: &mut Cursor,
        segment: &Rc<Segment<D>>,
        offset: Offset,
    ) -> io::Result<bool> {
        let mut place = (segment.size(), segment.end());
        if offset < segment.end() {
            let found = self.store.seek_offset(segment, place.0, offset).await;
            // Where the offsets have no gaps, any other batch has a damaged one.
            place = match found.map_err(|error| self.note_damage(segment, error))? {
                Some(found) if found.base_offset <= offset || found.base_offset < cursor.dense_from => {
                    (found.position, found.base_offset)
                }
                found => return Err(self.damaged(segment, found.map_or(place.0, |found| found.position))),
            };
        }
        let moves = place.0 > cursor.position;
        if moves {
            ((cursor.position, cursor.offset), cursor.unread) = (place, 0..0);
        }
        Ok(moves)
    }

    async fn refill(&mut self, cursor: &mut Cursor, segment: &Rc<Segment<D>>) -> io::Result<()> {
        let (held, left) = (cursor.unread.len(), (segment.size() - cursor.position) as usize);
        let needed = match Header::parse(&cursor.buffer[cursor.unread.clone()]) {
            None if held < HEADER_LEN && HEADER_LEN <= left => HEADER_LEN,
            Some(header) if header.size() <= left => header.size(),
            _ => return Err(self.damaged(segment, cursor.position)),
        };
        let wanted = needed.max(self.piece).min(left);
        if cursor.buffer.len() < wanted {
            if needed > self.piece * DOUBTFUL_BUFFERS && needed < left {
                let (mut next, position) = ([0; HEADER_LEN], cursor.position + needed as u32);
                let next = &mut next[..HEADER_LEN.min(left - needed)];
                self.read(segment, position, next).await?;
                Header::parse(next).ok_or_else(|| self.damaged(segment, cursor.position))?;
            }
            let mut buffer = std::mem::take(&mut cursor.buffer);
            let grown = self.store.files.disk.offload(move || {
                buffer.resize(wanted, 0);
                buffer
            });
            cursor.buffer = grown.await;
        }
        cursor.buffer.copy_within(cursor.unread.clone(), 0);
        cursor.unread = 0..wanted;
        self.read(segment, cursor.position + held as u32, &mut cursor.buffer[held..wanted]).await
    }

    pub async fn read(
        &mut self,
        segment: &Rc<Segment<D>>,
        mut position: u32,
        into: &mut [u8],
    ) -> io::Result<()> {
        let files = &self.store.files;
        for piece in into.chunks_mut(self.piece) {
            let file = files.handle(segment).await?;
            let count = files.disk.read_into(&file, position.into(), piece).await?;
            position += count as u32;
            if count < piece.len() {
                return Err(self.damaged(segment, position));
            }
            self.done.bytes_read += count as u64;
            self.step().await?;
        }
        Ok(())
    }
}
