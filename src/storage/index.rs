//! A segment's sparse index by offset, position and time.
//!
//! Entries come in pages. The first entry of every page stays in memory and is saved by checkpoints, so a look-up
//! needs one page whatever the segment's size. A page that is missing or damaged is rebuilt from its few megabytes
//! of the segment, so the index file is never synced.

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use crate::types::{Offset, Timestamp};
use crate::wire::checksum;

/// The bytes of a segment between two entries, unless one batch is larger.
const INTERVAL: u32 = 16 << 10;
pub const PAGE_LEN: usize = 4096;
const PAGE_HEADER_LEN: usize = 8;
const ENTRY_LEN: usize = 20;
pub const PAGE_ENTRIES: usize = (PAGE_LEN - PAGE_HEADER_LEN) / ENTRY_LEN;

/// The start of a batch. All three fields only grow along a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub offset: Offset,
    pub position: u32,
    /// The largest timestamp of the segment's earlier batches.
    pub latest_before: Timestamp,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Index {
    first_of_pages: Vec<Entry>,
    /// The entries of the last pages, which are not in the file yet. All of those but the last are full.
    #[serde(skip)]
    recent: Vec<Entry>,
    #[serde(skip)]
    next_position: u32,
}

/// Where to start looking for a batch.
pub enum Lead {
    Entry(Entry),
    /// Somewhere in a page that is not in memory. Its batches end at `end`, or with the segment.
    Page {
        number: usize,
        first: Entry,
        end: Option<u32>,
    },
}

impl Index {
    /// Takes note of the segment's next batch.
    pub fn note(&mut self, offset: Offset, position: u32, latest_before: Timestamp) {
        if position >= self.next_position {
            let entry = Entry { offset, position, latest_before };
            if self.recent.len().is_multiple_of(PAGE_ENTRIES) {
                self.first_of_pages.push(entry);
            }
            self.recent.push(entry);
            self.next_position = position.saturating_add(INTERVAL);
        }
    }

    pub(super) fn first_of_pages(&self) -> &[Entry] {
        &self.first_of_pages
    }

    fn first_recent_page(&self) -> usize {
        self.first_of_pages.len() - self.recent.len().div_ceil(PAGE_ENTRIES)
    }

    /// Leads to the last entry that is `not_past` the wanted batch, or to the first.
    pub fn lead(&self, not_past: impl Fn(&Entry) -> bool) -> Option<Lead> {
        let number = self.first_of_pages.partition_point(&not_past).saturating_sub(1);
        let first = *self.first_of_pages.get(number)?;
        if number >= self.first_recent_page() {
            return floor(&self.recent, not_past).map(Lead::Entry);
        }
        Some(Lead::Page { number, first, end: self.first_of_pages.get(number + 1).map(|next| next.position) })
    }

    /// Takes out of memory the pages that a later page follows at or below `durable`, and with `sealed` all of them.
    /// Returns the number of the first.
    pub(super) fn take_finished(&mut self, durable: u32, sealed: bool) -> (usize, Vec<Entry>) {
        let first = self.first_recent_page();
        let followed =
            self.first_of_pages[first..].iter().skip(1).take_while(|next| next.position <= durable);
        let count = if sealed { self.recent.len() } else { followed.count() * PAGE_ENTRIES };
        let rest = self.recent.split_off(count);
        (first, std::mem::replace(&mut self.recent, rest))
    }

    /// Forgets the batches from `position` on. A saved page may still name some, and no look-up reaches those.
    pub(super) fn cut(&mut self, position: u32) {
        self.first_of_pages.retain(|entry| entry.position < position);
        self.recent.retain(|entry| entry.position < position);
    }

    /// Forgets the last page that begins below `offset` and all after it, and says where that page began.
    pub(super) fn rewind(&mut self, offset: Offset) -> Option<Entry> {
        self.forget_recent();
        self.first_of_pages.retain(|entry| entry.offset < offset);
        self.first_of_pages.pop()
    }

    /// Forgets what a restart forgets: the next batch starts a page.
    pub(super) fn forget_recent(&mut self) {
        (self.recent, self.next_position) = (Vec::new(), 0);
    }
}

pub fn floor(entries: &[Entry], not_past: impl Fn(&Entry) -> bool) -> Option<Entry> {
    entries.get(entries.partition_point(not_past).saturating_sub(1)).copied()
}

pub fn encode_pages(entries: &[Entry]) -> Vec<u8> {
    let mut pages = Vec::new();
    for entries in entries.chunks(PAGE_ENTRIES) {
        let mut body = Vec::with_capacity(PAGE_LEN);
        body.put_u32(entries.len() as u32);
        for entry in entries {
            body.put_i64(entry.offset.0);
            body.put_u32(entry.position);
            body.put_i64(entry.latest_before.0);
        }
        body.resize(PAGE_LEN - 4, 0);
        pages.put_u32(checksum(&body));
        pages.extend(body);
    }
    pages
}

/// The entries of a page, if it is whole and starts with `first`.
pub fn decode_page(mut page: &[u8], first: Entry) -> Option<Vec<Entry>> {
    if page.len() != PAGE_LEN || page.get_u32() != checksum(page) {
        return None;
    }
    let count = page.get_u32() as usize;
    let decode = |mut bytes: &[u8]| Entry {
        offset: Offset(bytes.get_i64()),
        position: bytes.get_u32(),
        latest_before: Timestamp(bytes.get_i64()),
    };
    let entries: Vec<Entry> = page.chunks_exact(ENTRY_LEN).take(count).map(decode).collect();
    (entries.first() == Some(&first)).then_some(entries)
}
