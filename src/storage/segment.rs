//! One file of a log, with the bytes that are still on their way to it.
//!
//! A segment's bytes are, in order: synced, written to the file, in the tail, and waiting for the round. Only the
//! first two are in the file, and no byte ever changes.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::lock::Mutex;
use serde::{Deserialize, Serialize};

use super::Disk;
use super::index::Index;
use super::layout::SegmentName;
use super::tail::Tail;
use crate::types::{Offset, PartitionId, Timestamp};
use crate::wire::batch::Header;

/// What a checkpoint saves of a segment.
#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    pub name: SegmentName,
    pub size: u32,
    /// The offset after the last batch.
    pub end: Offset,
    /// The largest timestamp of any record.
    pub latest: Timestamp,
    /// By our clock, since producers choose the records' timestamps.
    pub first_append: Timestamp,
    pub last_append: Timestamp,
    /// When the first of the tombstones that compaction has seen here may go.
    pub first_horizon: Option<Timestamp>,
    pub index: Index,
}

impl Summary {
    pub fn empty(name: SegmentName) -> Self {
        let [latest, first_append, last_append] = [Timestamp::NONE; 3];
        let index = Index::default();
        Self { name, size: 0, end: name.base, latest, first_append, last_append, first_horizon: None, index }
    }

    pub fn note(&mut self, batch: Header, now: Timestamp) {
        self.index.note(batch.base_offset(), self.size, self.latest);
        if self.size == 0 {
            self.first_append = now;
        }
        self.size += batch.size() as u32;
        self.end = batch.next_offset();
        self.latest = self.latest.max(batch.max_timestamp());
        self.last_append = now;
    }
}

pub struct Segment<D: Disk> {
    pub partition: PartitionId,
    pub name: SegmentName,
    pub state: RefCell<SegmentState<D>>,
    /// Held while the file is opened, synced or removed. The kernel reports a failed write to only one of two
    /// syncs that overlap.
    pub busy: Mutex<()>,
}

pub struct SegmentState<D: Disk> {
    pub summary: Summary,
    pub tail: Tail,
    pub written: u32,
    /// Up to where zeros may follow what is written.
    pub padded: u32,
    /// Up to where blocks may have been taken ahead of the writes.
    pub allocated: u32,
    pub synced: u32,
    /// Up to where writeback has been started.
    pub written_back: u32,
    /// Up to where a checkpoint describes it.
    pub checkpointed: u32,
    pub file: Option<D::File>,
    /// The handle was used since the cache last looked for one to close.
    pub used: bool,
    /// No longer part of its log: the file is not to be opened, written or synced.
    pub retired: bool,
}

impl<D: Disk> Segment<D> {
    /// A segment whose `summary.size` bytes are all durable.
    pub fn new(partition: PartitionId, summary: Summary) -> Rc<Self> {
        let (name, size) = (summary.name, summary.size);
        let state = SegmentState {
            summary,
            tail: Tail::default(),
            written: size,
            padded: 0,
            allocated: 0,
            synced: size,
            written_back: size,
            checkpointed: size,
            file: None,
            used: false,
            retired: false,
        };
        Rc::new(Self { partition, name, state: state.into(), busy: Mutex::new(()) })
    }

    pub fn path(&self) -> PathBuf {
        self.name.log(self.partition)
    }

    pub fn size(&self) -> u32 {
        self.state.borrow().summary.size
    }

    /// The most that the file takes on the disk.
    pub fn file_size(&self) -> u32 {
        let state = self.state.borrow();
        state.written.max(state.padded).max(state.allocated)
    }

    pub fn end(&self) -> Offset {
        self.state.borrow().summary.end
    }

    pub fn latest(&self) -> Timestamp {
        self.state.borrow().summary.latest
    }

    pub fn has_tail(&self) -> bool {
        !self.state.borrow().tail.is_empty()
    }

    pub fn is_dirty(&self) -> bool {
        let state = self.state.borrow();
        state.written > state.synced
    }
}
