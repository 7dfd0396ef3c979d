//! The read path: whole batches from an offset, up to one that the reader may not pass.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;

use super::log::{LogState, Mark};
use super::segment::Segment;
use super::{Disk, Log, Store};
use crate::types::Offset;
use crate::wire::batch::Header;

/// Less than this is copied, since it then shares one send with the rest of the reply.
const MIN_FILE_RANGE: u32 = 16 << 10;

#[derive(Clone, Copy)]
pub struct ReadLimits {
    pub bytes: u32,
    /// Return the first batch even if it is larger than `bytes`.
    pub at_least_one: bool,
    /// How much may be copied. Anything larger is given as a range of the file.
    pub memory: usize,
}

#[derive(Clone)]
pub struct FileRange<F> {
    pub file: F,
    pub position: u64,
    pub len: u64,
}

/// Whole batches: a range of a file, followed by bytes in memory.
#[derive(Clone)]
pub struct Records<F> {
    pub in_file: Option<FileRange<F>>,
    pub in_memory: Bytes,
    /// The offset after the last batch.
    pub end: Offset,
}

impl<F> Default for Records<F> {
    fn default() -> Self {
        Self { in_file: None, in_memory: Bytes::new(), end: Offset::NONE }
    }
}

impl<F> Records<F> {
    pub fn size(&self) -> usize {
        self.in_file.as_ref().map_or(0, |range| range.len as usize) + self.in_memory.len()
    }
}

/// The readable rest of a segment, from the batch that holds an offset.
struct Span<D: Disk> {
    segment: Rc<Segment<D>>,
    start: u32,
    end: Mark,
}

impl<D: Disk> LogState<D> {
    /// The first segment with written records from `offset` on, and where those end.
    fn segment_from(&self, offset: Offset) -> Option<(Rc<Segment<D>>, Mark)> {
        let first = self.sealed.partition_point(|segment| segment.end() <= offset);
        let segment = self.sealed.get(first).unwrap_or(&self.active);
        let whole = Mark { offset: segment.end(), segment: segment.name, position: segment.size() };
        let end = if whole.offset <= self.written.offset { whole } else { self.written };
        (offset < end.offset && end.segment == segment.name).then(|| (segment.clone(), end))
    }

    fn known_position(&self, segment: &Segment<D>, offset: Offset) -> Option<u32> {
        let mut marks = self.read_ends.iter().chain([&self.settled]);
        marks.find(|mark| (mark.offset, mark.segment) == (offset, segment.name)).map(|mark| mark.position)
    }

    fn remember(&mut self, mark: Mark) {
        if !self.read_ends.contains(&mark) {
            self.read_ends.rotate_right(1);
            self.read_ends[0] = mark;
        }
    }
}

/// Runs a read from `offset` again if compaction took its segment away. One that trimming overtook fails.
pub(super) async fn retrying<D: Disk, T>(
    log: &Log<D>,
    offset: Offset,
    read: impl AsyncFn() -> io::Result<T>,
) -> io::Result<T> {
    let swaps = || log.state.borrow().cleaning.swaps;
    loop {
        let before = swaps();
        match read().await {
            Err(error)
                if error.kind() == ErrorKind::NotFound && swaps() > before && offset >= log.start() => {}
            outcome => return outcome,
        }
    }
}

impl<D: Disk> Store<D> {
    /// Where the batch that holds `offset` begins, or the next after a gap. It is `limit` if there is none before that.
    async fn position(
        &self,
        log: &Log<D>,
        segment: &Rc<Segment<D>>,
        offset: Offset,
        limit: u32,
    ) -> io::Result<u32> {
        if let Some(position) = log.state.borrow().known_position(segment, offset) {
            return Ok(position.min(limit));
        }
        let found = self.seek_offset(segment, limit, offset).await?;
        Ok(found.map_or(limit, |found| found.position))
    }

    /// The first segment with any of `offsets`, and where they end in it.
    pub(super) async fn extent(
        &self,
        log: &Log<D>,
        offsets: Range<Offset>,
    ) -> io::Result<Option<(Rc<Segment<D>>, Mark)>> {
        let found = log.state.borrow().segment_from(offsets.start).filter(|_| !offsets.is_empty());
        let Some((segment, mut end)) = found else { return Ok(None) };
        if offsets.end < end.offset {
            end.position = self.position(log, &segment, offsets.end, end.position).await?;
            end.offset = offsets.end;
            log.state.borrow_mut().remember(end);
        }
        Ok(Some((segment, end)))
    }

    async fn span(&self, log: &Log<D>, mut offsets: Range<Offset>) -> io::Result<Option<Span<D>>> {
        while let Some((segment, end)) = self.extent(log, offsets.clone()).await? {
            let start = self.position(log, &segment, offsets.start, end.position).await?;
            if start < end.position {
                return Ok(Some(Span { segment, start, end }));
            }
            offsets.start = end.offset;
        }
        Ok(None)
    }

    /// How many bytes a read of `offsets` would find. Nothing is copied, and `u32::MAX` stands for plenty.
    pub async fn readable(&self, log: &Log<D>, offsets: Range<Offset>) -> io::Result<u32> {
        let span = retrying(log, offsets.start, async || self.span(log, offsets.clone()).await).await?;
        Ok(span.map_or(0, |span| {
            if span.end.offset < offsets.end { u32::MAX } else { span.end.position - span.start }
        }))
    }

    /// Where a copy that ends at `end` must start again, if trimming has taken the batch that it needs next. That is
    /// the first batch left, which may begin below the log's start.
    pub async fn restart_point(&self, log: &Log<D>, end: Offset) -> io::Result<Option<Offset>> {
        let start = log.start();
        if end >= start {
            return Ok(None);
        }
        let Some((segment, last)) = log.state.borrow().segment_from(start) else { return Ok(Some(start)) };
        let found = self.seek_offset(&segment, last.position, start).await?;
        Ok(Some(found.map_or(start, |batch| batch.base_offset.min(start))).filter(|&first| end < first))
    }

    /// Reads within one segment, from the batch that holds the first of `offsets` or the next after a gap.
    pub async fn read(
        &self,
        log: &Log<D>,
        offsets: Range<Offset>,
        limits: ReadLimits,
    ) -> io::Result<Records<D::File>> {
        retrying(log, offsets.start, async || self.try_read(log, offsets.clone(), limits).await).await
    }

    async fn try_read(
        &self,
        log: &Log<D>,
        offsets: Range<Offset>,
        limits: ReadLimits,
    ) -> io::Result<Records<D::File>> {
        let Some(Span { segment, start, mut end }) = self.span(log, offsets).await? else {
            return Ok(Records::default());
        };
        let cap = start.saturating_add(limits.bytes);
        if cap < end.position {
            let crosses_cap = |position, batch: Header| position + batch.size() as u32 > cap;
            let over = self.seek(&segment, end.position, |entry| entry.position <= cap, crosses_cap).await?;
            let over = over.ok_or(ErrorKind::NotFound)?;
            let last = match over.position == start {
                true if limits.at_least_one => over,
                true => return Ok(Records::default()),
                // A gap may follow the batch before it, so only that one knows where the read ends.
                false => {
                    let is_last = |position, batch: Header| position + batch.size() as u32 >= over.position;
                    let last =
                        self.seek(&segment, over.position, |entry| entry.position < over.position, is_last);
                    last.await?.ok_or(ErrorKind::NotFound)?
                }
            };
            if last.next_offset > end.offset {
                // No checksum covers a batch's offset, and the reader would skip to where this one claims to end.
                return Err(self.damaged(&segment, last.position));
            }
            (end.offset, end.position) = (last.next_offset, last.position + last.size);
            if end.position <= start {
                // No checksum covers a batch's length, and this one reaches over the batch that the read begins with.
                return Err(self.damaged(&segment, over.position));
            }
        }
        log.state.borrow_mut().remember(end);

        let file_end = || segment.state.borrow().written.clamp(start, end.position);
        let mut split = file_end();
        if split - start < MIN_FILE_RANGE && (end.position - start) as usize <= limits.memory {
            split = start;
        } else if (end.position - split) as usize > limits.memory {
            self.flush(log).await?;
            split = file_end();
        }
        let in_memory = self.bytes(&segment, split..end.position).await?.into();
        let in_file = match split - start {
            0 => None,
            len => Some(FileRange {
                file: self.files.handle(&segment).await?,
                position: start.into(),
                len: len.into(),
            }),
        };
        Ok(Records { in_file, in_memory, end: end.offset })
    }

    /// Moves all of `records` into memory, which lets go of their file.
    pub async fn copy_out(&self, records: &mut Records<D::File>) -> io::Result<()> {
        let Some(FileRange { file, position, len }) = records.in_file.take() else { return Ok(()) };
        let mut bytes = self.files.disk.read(&file, position, len as usize).await?;
        if bytes.len() < len as usize {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        bytes.reserve_exact(records.in_memory.len());
        bytes.extend_from_slice(&records.in_memory);
        records.in_memory = bytes.into();
        Ok(())
    }
}
