//! Takes back the end of a log, which a follower does where it parts from its leader.
//!
//! No byte on disk changes. The log goes on in a new *lineage* of segment files, and one journal entry says so. If that
//! entry is lost, recovery finds the old log as it was. The files that were cut off go after the next checkpoint.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::checkpoint::encode;
use super::facts::Facts;
use super::index::Entry;
use super::layout::{SegmentName, partition_folder};
use super::log::Mark;
use super::producers::Producers;
use super::segment::{Segment, Summary};
use super::{Disk, Log, Store};
use crate::types::{Offset, Timestamp};
use crate::wire::{Header, Marker, batches};

/// What the journal keeps of a truncation: all that the log knows after it.
#[derive(Serialize, Deserialize)]
pub(super) struct Cut {
    pub lineage: u64,
    pub facts: Facts,
}

impl Cut {
    pub fn keeps_nothing(&self) -> bool {
        self.facts.start >= self.facts.end
    }

    pub fn first_segment(&self) -> Summary {
        Summary::empty(SegmentName { base: self.facts.end, revision: self.lineage })
    }
}

/// The last segment that stays, up to the last batch that does.
struct Kept<D: Disk> {
    segment: Rc<Segment<D>>,
    end: Offset,
    size: u32,
    latest: Timestamp,
}

impl<D: Disk> Store<D> {
    /// Drops every batch that reaches past `offset`. Finding the place may take a while, and nothing is dropped if the
    /// log has changed by then or the cut is no longer `wanted`.
    pub async fn truncate(
        &self,
        log: &Rc<Log<D>>,
        offset: Offset,
        now: Timestamp,
        wanted: impl Fn() -> bool,
    ) -> io::Result<()> {
        let shape = || {
            let state = log.state.borrow();
            (state.lineage(), state.facts.start, state.facts.end, state.cleaning.swaps)
        };
        let before = shape();
        if offset >= log.end() {
            return Ok(());
        }
        self.write_pending(log);
        let kept = self.last_kept(log, offset).await?.filter(|kept| kept.end > log.start());
        let rebuilt = match &kept {
            Some(kept) if !log.state.borrow().facts.producers.can_undo_to(kept.end) => {
                Some(self.producers_before(log, kept.end, now).await?)
            }
            _ => None,
        };
        if shape() != before || !wanted() {
            return Ok(());
        }
        let Some(kept) = kept else {
            self.restart(log, offset.min(log.start()));
            return Ok(());
        };
        if kept.end < log.watermark() && self.is_compacting(log) {
            return Err(io::Error::new(ErrorKind::ResourceBusy, "the log is being compacted"));
        }
        self.keep(log, kept, rebuilt);
        Ok(())
    }

    /// Drops all of a log, and has it go on from `offset`.
    pub fn restart(&self, log: &Rc<Log<D>>, offset: Offset) {
        self.write_pending(log);
        {
            let mut state = log.state.borrow_mut();
            let aborts = state.facts.transactions.aborts.emptied();
            state.facts = Facts::empty(offset);
            state.facts.transactions.aborts = aborts;
            state.settled.offset = offset;
        }
        self.branch(log, 0);
    }

    /// Moves the files of a damaged log out of the way, and starts it again from nothing.
    pub async fn set_aside(&self, log: &Rc<Log<D>>, now: Timestamp) -> io::Result<()> {
        let (disk, folder) = (&self.files.disk, partition_folder(log.id));
        if !disk.list(&folder).await?.is_empty() {
            disk.rename(&folder, &folder.with_extension(format!("damaged-{now}"))).await?;
        }
        self.restart(log, Offset(0));
        Ok(())
    }

    async fn last_kept(&self, log: &Log<D>, mut offset: Offset) -> io::Result<Option<Kept<D>>> {
        loop {
            let begins_below = |segment: &&Rc<Segment<D>>| segment.name.base < offset && segment.size() > 0;
            let Some(segment) = log.state.borrow().segments().rfind(begins_below).cloned() else {
                return Ok(None);
            };
            let (skipped, mut last) = (Cell::new(Timestamp::NONE), None);
            let not_past = |entry: &Entry| {
                if entry.offset < offset {
                    skipped.update(|latest| latest.max(entry.latest_before));
                }
                entry.offset < offset
            };
            let goes = |position, batch: Header| {
                if batch.next_offset() <= offset {
                    let latest =
                        last.map_or(skipped.get(), |(_, _, latest)| latest).max(batch.max_timestamp());
                    last = Some((batch.next_offset(), position + batch.size() as u32, latest));
                }
                batch.next_offset() > offset
            };
            let first_to_go = self.seek(&segment, segment.size(), not_past, goes).await?;
            if let Some((end, size, latest)) = last {
                return Ok(Some(Kept { segment, end, size, latest }));
            }
            // The last batch that stays lies before the place that the index led to.
            let base = first_to_go.map(|batch| batch.base_offset).filter(|&base| base < offset);
            offset = base.unwrap_or(segment.name.base);
        }
    }

    /// Reads every batch's header, which only a cut far below the watermark needs.
    async fn producers_before(&self, log: &Log<D>, end: Offset, now: Timestamp) -> io::Result<Producers> {
        let segments: Vec<_> = log.state.borrow().segments().cloned().collect();
        let mut producers = log.state.borrow().facts.producers.quiet_from(segments[0].name.base);
        for segment in segments.iter().take_while(|segment| segment.name.base < end) {
            let mut last_markers = BTreeMap::new();
            let note = |position, batch: Header| {
                if batch.next_offset() <= end {
                    producers.note(batch, now, false);
                    if batch.is_control() && batch.record_count() > 0 {
                        last_markers.insert(batch.producer_id(), position..position + batch.size() as u32);
                    }
                }
                batch.next_offset() >= end
            };
            self.walk(segment, 0..segment.size(), note).await?;
            // A header does not show the coordinator's epoch.
            for place in last_markers.into_values() {
                let bytes = self.bytes(segment, place).await?;
                batches(&bytes).filter_map(Marker::read).for_each(|marker| producers.note_marker(marker));
            }
        }
        Ok(producers)
    }

    fn keep(&self, log: &Rc<Log<D>>, kept: Kept<D>, producers: Option<Producers>) {
        let Kept { segment, end, size, latest } = kept;
        {
            let mut state = segment.state.borrow_mut();
            (state.summary.size, state.summary.end, state.summary.latest) = (size, end, latest);
            state.summary.index.cut(size);
            state.checkpointed = state.checkpointed.min(size);
        }
        let count = {
            let mut state = log.state.borrow_mut();
            let facts = &mut state.facts;
            match producers {
                Some(producers) => facts.producers = producers,
                None => facts.producers.undo_to(end),
            }
            facts.transactions.cut(end, facts.producers.open_transactions());
            facts.epochs.cut(end);
            (facts.end, facts.watermark) = (end, facts.watermark.min(end));
            facts.first_dirty = facts.first_dirty.min(end);
            state.segments().take_while(|each| each.name.base <= segment.name.base).count()
        };
        self.branch(log, count);
    }

    /// Starts a new lineage after the log's first `kept` segments, at the end that its facts now give.
    fn branch(&self, log: &Rc<Log<D>>, kept: usize) {
        let mut state = log.state.borrow_mut();
        let (end, lineage) = (state.facts.end, self.next_revision());
        let active = Segment::new(log.id, Summary::empty(SegmentName { base: end, revision: lineage }));
        let mark = Mark { offset: end, segment: active.name, position: 0 };
        let old = std::mem::replace(&mut state.active, active);
        state.sealed.push(old);
        // They are not retired yet, since a checkpoint that is under way may list them, and must then sync them.
        let cut_off = state.sealed.split_off(kept);
        state.cleaning.replaced.extend(cut_off);
        state.checkpointed_segments = state.checkpointed_segments.min(kept.saturating_sub(1));
        state.written = mark;
        if state.settled.offset >= end {
            state.settled = mark;
        }
        state.ceiling = state.ceiling.min(end);
        // So that a sync follows, on any topic: a tail that came back after a power loss could win an election.
        state.synced = Offset::NONE;
        state.sync_through = state.sync_through.min(end);
        state.unjournaled_end = state.unjournaled_end.min(end);
        state.wake_watchers();

        let mut cut = Vec::new();
        encode(&(lineage, &state.facts), &mut cut);
        self.journal_fact(log, &mut state, |round| round.truncated(log.id, end, &cut));
        self.queue_flush(log, &mut state);
        if state.sync_through > state.synced {
            // A sync that is under way is about the old lineage, and will not count.
            drop(state);
            self.request_sync(log);
        }
        self.want_checkpoint();
    }
}
