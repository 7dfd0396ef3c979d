//! Writes a new segment beside its sources, and puts it in their place.

use std::io::{self, ErrorKind};
use std::rc::Rc;

use super::pass::Pass;
use super::sieve::Output;
use crate::storage::Disk;
use crate::storage::layout::SegmentName;
use crate::storage::segment::{Segment, Summary};
use crate::types::{Offset, Timestamp};

/// A pass may use one part in this many of the reserve, since it may be what gives a full disk room again.
const RESERVE_SHARE: u64 = 8;

/// What compaction keeps in memory for one log.
pub struct Cleaning<D: Disk> {
    /// The file that a pass is writing.
    pub draft: Option<Rc<Segment<D>>>,
    /// Segments that have left the log, and whose files stay until a checkpoint no longer lists them.
    pub replaced: Vec<Rc<Segment<D>>>,
    /// How often segments have been replaced. It tells a reader why its segment has gone.
    pub swaps: u64,
    pub(super) paused_until: Timestamp,
    /// The end of a segment in which a pass met damage.
    pub(super) damaged_below: Offset,
}

impl<D: Disk> Default for Cleaning<D> {
    fn default() -> Self {
        let (draft, replaced, swaps, paused_until, damaged_below) = Default::default();
        Self { draft, replaced, swaps, paused_until, damaged_below }
    }
}

impl<D: Disk> Cleaning<D> {
    pub(super) fn is_paused(&self, log_start: Offset, now: Timestamp) -> bool {
        now < self.paused_until || log_start < self.damaged_below
    }
}

impl<D: Disk> Pass<'_, D> {
    /// Moves what the output owes and has gathered to its file.
    pub(super) async fn write_out(&mut self, output: &mut Output) -> io::Result<()> {
        let (first, owed) = (self.sources[0].clone(), std::mem::take(&mut output.owed) as usize);
        let mut buffer = std::mem::take(&mut self.copy_buffer);
        buffer.resize(buffer.len().max(owed.min(self.piece)), 0);
        for position in (0..owed).step_by(self.piece) {
            let piece = &mut buffer[..self.piece.min(owed - position)];
            self.read(&first, position as u32, piece).await?;
            self.write(piece).await?;
        }
        self.copy_buffer = buffer;

        // Even pieces, so that none is a tiny remainder.
        let pieces = (output.gathered.len() / self.piece).max(1);
        for piece in output.gathered.chunks(output.gathered.len().div_ceil(pieces).max(1)) {
            self.write(piece).await?;
        }
        output.gathered.clear();
        Ok(())
    }

    fn draft(&self) -> io::Result<Rc<Segment<D>>> {
        let log = &self.request.log;
        let mut state = log.state.borrow_mut();
        if state.is_removed() {
            return Err(ErrorKind::NotFound.into());
        }
        let start = || {
            let name = SegmentName { base: self.sources[0].name.base, revision: self.store.next_revision() };
            Segment::new(log.id, Summary::empty(name))
        };
        Ok(state.cleaning.draft.get_or_insert_with(start).clone())
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (store, files) = (self.store, &self.store.files);
        let limits = &files.limits;
        store.room().await;
        if files.disk.free_bytes()? < limits.reserve - limits.reserve / RESERVE_SHARE + bytes.len() as u64 {
            return Err(io::Error::new(
                ErrorKind::StorageFull,
                "the disk has no room for a compacted segment",
            ));
        }
        let draft = self.draft()?;
        files.handle(&draft).await?;
        let unsynced = {
            let mut state = draft.state.borrow_mut();
            files.write(&mut state, &[bytes])?;
            state.written - state.synced
        };
        store.spend_space(bytes.len());
        store.review_upkeep();
        self.done.bytes_written += bytes.len() as u64;
        // No checkpoint syncs a draft, so it must stay well below the level that starts one.
        if u64::from(unsynced) >= limits.writeback.min(limits.unsynced / 8) {
            self.sync(draft).await?;
        }
        self.step().await
    }

    async fn sync(&self, draft: Rc<Segment<D>>) -> io::Result<()> {
        self.store.files.sync(vec![draft]).await?;
        self.store.rounds.advanced.notify();
        Ok(())
    }

    /// Puts the output in the place of its sources if it differs from them, and counts them as clean.
    pub(super) async fn swap_in(&mut self, output: &mut Output, cleaned_end: Offset) -> io::Result<()> {
        let Some(sources_end) = self.sources.last().map(|last| last.end()) else { return Ok(()) };
        if output.differs {
            self.finish_draft(output).await?;
            self.check_lineage()?;
            self.replace_sources()?;
        }
        self.check_lineage()?;
        self.sources.clear();
        let awaiting_removal: u64 = {
            let mut state = self.request.log.state.borrow_mut();
            state.facts.first_dirty = state.facts.first_dirty.max(sources_end.min(cleaned_end));
            state.cleaning.replaced.iter().map(|segment| u64::from(segment.size())).sum()
        };
        if awaiting_removal >= self.store.files.limits.reserve {
            self.store.checkpoint().await?;
        }
        Ok(())
    }

    /// Makes the new file and its name durable. There is none if nothing stays of the sources.
    async fn finish_draft(&mut self, output: &mut Output) -> io::Result<()> {
        self.write_out(output).await?;
        let Some(draft) = self.request.log.state.borrow().cleaning.draft.clone() else { return Ok(()) };
        let first_append = self.sources[0].state.borrow().summary.first_append;
        let last_append = self.sources[self.sources.len() - 1].state.borrow().summary.last_append;
        {
            let summary = output.restart(draft.name.base);
            let mut state = draft.state.borrow_mut();
            state.summary = Summary { name: draft.name, first_append, last_append, ..summary };
            (state.checkpointed, state.written_back) = (state.written, state.written);
        }
        self.sync(draft.clone()).await?;
        self.store.save_index(&draft, true).await;
        Ok(())
    }

    fn replace_sources(&mut self) -> io::Result<()> {
        let state = &mut *self.request.log.state.borrow_mut();
        // Trimming takes segments from the front, so the others are there if the first is.
        let first = state.sealed.binary_search_by_key(&self.sources[0].name, |segment| segment.name);
        let first = first.ok().filter(|_| !state.is_removed()).ok_or(ErrorKind::NotFound)?;
        let (draft, count) = (state.cleaning.draft.take(), self.sources.len());
        state.checkpointed_segments = state.checkpointed_segments - count + usize::from(draft.is_some());
        for source in state.sealed.splice(first..first + count, draft) {
            self.store.files.retire(&source);
            self.done.bytes_replaced += u64::from(source.size());
            state.cleaning.replaced.push(source);
        }
        state.cleaning.swaps += 1;
        Ok(())
    }

    pub(super) async fn discard_draft(&self) {
        let log = &self.request.log;
        let Some(draft) = log.state.borrow().cleaning.draft.clone() else { return };
        self.store.files.remove(&draft).await;
        log.state.borrow_mut().cleaning.draft = None;
        self.store.rounds.advanced.notify();
    }
}
