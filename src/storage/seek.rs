//! Finds a batch in a segment: through the index to a place near it, and from there header by header.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexMap;

use super::index::{self, Entry, Index, Lead, PAGE_ENTRIES, PAGE_LEN};
use super::layout::SegmentName;
use super::segment::Segment;
use super::{Disk, Store};
use crate::runtime::Pace;
use crate::types::{Offset, PartitionId};
use crate::wire::batch::{HEADER_LEN, Header};

const CACHED_PAGES: usize = 512;
const PAGES_PER_WRITE: usize = 32;

/// How much is read at a time while walking headers.
const WINDOW: u32 = 4096;

/// An index of fewer entries is rebuilt about as quickly as a file is opened.
const MIN_SAVED_ENTRIES: usize = 4;

type PageKey = (PartitionId, SegmentName, usize);

/// Index pages that were read lately. One at random makes way for the next.
#[derive(Default)]
pub struct PageCache(RefCell<IndexMap<PageKey, Rc<[Entry]>>>);

/// A batch that was looked for.
#[derive(Clone, Copy)]
pub struct Found {
    pub position: u32,
    pub size: u32,
    pub base_offset: Offset,
    pub next_offset: Offset,
}

impl<D: Disk> Store<D> {
    /// The first batch below position `limit` that is `wanted`. No such batch may precede an entry that is `not_past`.
    pub(super) async fn seek(
        &self,
        segment: &Rc<Segment<D>>,
        limit: u32,
        not_past: impl Fn(&Entry) -> bool,
        wanted: impl FnMut(u32, Header) -> bool,
    ) -> io::Result<Option<Found>> {
        let lead = segment.state.borrow().summary.index.lead(&not_past);
        let start = match lead {
            None => return Ok(None),
            Some(Lead::Entry(entry)) => entry,
            Some(Lead::Page { number, first, end }) => {
                let end = end.unwrap_or_else(|| segment.state.borrow().checkpointed);
                index::floor(&self.page(segment, number, first, end).await?, not_past).unwrap_or(first)
            }
        };
        self.walk(segment, start.position..limit, wanted).await
    }

    /// The batch below position `limit` that holds `offset`, or the next after a gap.
    pub(super) async fn seek_offset(
        &self,
        segment: &Rc<Segment<D>>,
        limit: u32,
        offset: Offset,
    ) -> io::Result<Option<Found>> {
        self.seek(segment, limit, |entry| entry.offset <= offset, |_, batch| batch.next_offset() > offset)
            .await
    }

    pub(super) async fn walk(
        &self,
        segment: &Rc<Segment<D>>,
        range: Range<u32>,
        mut wanted: impl FnMut(u32, Header) -> bool,
    ) -> io::Result<Option<Found>> {
        let (mut position, mut window, mut window_start) = (range.start, Vec::new(), range.start);
        let mut pace = Pace::default();
        while position < range.end {
            if (position - window_start) as usize + HEADER_LEN > window.len() {
                self.files.disk.step(&mut pace).await;
                window = self.bytes(segment, position..range.end.min(position + WINDOW)).await?;
                window_start = position;
            }
            let header = Header::parse(&window[(position - window_start) as usize..])
                .filter(|header| header.size() <= (range.end - position) as usize)
                .ok_or_else(|| self.damaged(segment, position))?;
            let size = header.size() as u32;
            if wanted(position, header) {
                let (base_offset, next_offset) = (header.base_offset(), header.next_offset());
                return Ok(Some(Found { position, size, base_offset, next_offset }));
            }
            position += size;
        }
        Ok(None)
    }

    pub(super) fn damaged(&self, segment: &Segment<D>, position: u32) -> io::Error {
        let path = self.files.disk.show(&segment.path());
        io::Error::new(ErrorKind::InvalidData, format!("{path:?} is damaged at position {position}"))
    }

    /// A copy of bytes that a round has written, from the file and the tail.
    pub(super) async fn bytes(&self, segment: &Rc<Segment<D>>, range: Range<u32>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        // The tail may be flushed while the file is read.
        loop {
            let position = range.start + bytes.len() as u32;
            let in_file = {
                let state = segment.state.borrow();
                if state.retired {
                    return Err(ErrorKind::NotFound.into());
                }
                if position == range.end || position >= state.written {
                    let start = position.saturating_sub(state.written) as usize;
                    state.tail.copy(start, (range.end - position) as usize, &mut bytes);
                    return Ok(bytes);
                }
                (range.end.min(state.written) - position) as usize
            };
            let file = self.files.handle(segment).await?;
            let read = self.files.disk.read(&file, position.into(), in_file).await?;
            if read.len() < in_file {
                return Err(self.damaged(segment, position + read.len() as u32));
            }
            if bytes.is_empty() { bytes = read } else { bytes.extend(read) }
        }
    }

    async fn page(
        &self,
        segment: &Rc<Segment<D>>,
        number: usize,
        first: Entry,
        end: u32,
    ) -> io::Result<Rc<[Entry]>> {
        let key = (segment.partition, segment.name, number);
        if let Some(page) = self.index_pages.0.borrow().get(&key) {
            return Ok(page.clone());
        }
        let page: Rc<[Entry]> = match self.read_page(segment, number, first).await {
            Some(entries) => entries.into(),
            None => self.rebuild_page(segment, number, first, end).await?.into(),
        };
        let mut cache = self.index_pages.0.borrow_mut();
        if cache.len() >= CACHED_PAGES {
            cache.swap_remove_index(fastrand::usize(..CACHED_PAGES));
        }
        cache.insert(key, page.clone());
        Ok(page)
    }

    async fn read_page(&self, segment: &Segment<D>, number: usize, first: Entry) -> Option<Vec<Entry>> {
        let disk = &self.files.disk;
        let file = disk.open(&segment.name.index(segment.partition)).await.ok()?;
        index::decode_page(&disk.read(&file, (number * PAGE_LEN) as u64, PAGE_LEN).await.ok()?, first)
    }

    async fn rebuild_page(
        &self,
        segment: &Rc<Segment<D>>,
        number: usize,
        first: Entry,
        end: u32,
    ) -> io::Result<Vec<Entry>> {
        let (mut rebuilt, mut latest) = (Index::default(), first.latest_before);
        let note = |position, header: Header| {
            rebuilt.note(header.base_offset(), position, latest);
            latest = latest.max(header.max_timestamp());
            false
        };
        self.walk(segment, first.position..end, note).await?;
        let (_, entries) = rebuilt.take_finished(end, true);
        self.write_pages(segment, number, &entries).await;
        Ok(entries)
    }

    /// Moves the pages that a checkpoint has made final from memory to the index file.
    pub(super) async fn save_index(&self, segment: &Segment<D>, sealed: bool) {
        let (number, entries) = {
            let state = &mut *segment.state.borrow_mut();
            state.summary.index.take_finished(state.checkpointed, sealed)
        };
        self.write_pages(segment, number, &entries).await;
    }

    async fn write_pages(&self, segment: &Segment<D>, number: usize, entries: &[Entry]) {
        if entries.len() < MIN_SAVED_ENTRIES {
            return;
        }
        let _busy = segment.busy.lock().await;
        let disk = &self.files.disk;
        if !segment.state.borrow().retired
            && let Ok(file) = disk.create(&segment.name.index(segment.partition)).await
        {
            let (mut position, mut pace) = ((number * PAGE_LEN) as u64, Pace::default());
            for pages in entries.chunks(PAGES_PER_WRITE * PAGE_ENTRIES).map(index::encode_pages) {
                // A page that fails to be written is rebuilt when it is needed.
                drop(disk.write(&file, position, &mut [IoSlice::new(&pages)]));
                position += pages.len() as u64;
                disk.step(&mut pace).await;
            }
        }
    }
}
