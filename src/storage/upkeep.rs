//! Background work that keeps the write path from ever waiting: flushing tails, starting writeback, making journal
//! files and removing the files of deleted logs.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use futures_util::future::join;

use super::journal::JournalFile;
use super::layout::partition_folder;
use super::log::LogState;
use super::writeback::Writeback;
use super::{Disk, Log, Store};
use crate::runtime::{Condition, Pace};
use crate::types::PartitionId;

/// Tails are flushed from the first of these eighths of their budget down to the second.
const PRESSURE_EIGHTHS: (u64, u64) = (7, 6);

pub(super) struct Upkeep<D: Disk> {
    to_flush: RefCell<VecDeque<Rc<Log<D>>>>,
    pub writeback: Writeback<D>,
    to_remove: RefCell<VecDeque<Rc<Log<D>>>>,
    pub work: Condition,
}

impl<D: Disk> Default for Upkeep<D> {
    fn default() -> Self {
        Self {
            to_flush: RefCell::default(),
            writeback: Writeback::default(),
            to_remove: RefCell::default(),
            work: Condition::default(),
        }
    }
}

impl<D: Disk> Store<D> {
    /// Wakes the background tasks if a round has given them something to do.
    pub(super) fn review_upkeep(&self) {
        if self.tails_above(PRESSURE_EIGHTHS.0)
            || self.journal.borrow().wants_spare()
            || self.checkpoint_is_due()
        {
            self.upkeep.work.notify();
        }
    }

    fn tails_above(&self, eighths: u64) -> bool {
        self.files.tail_memory.get() * 8 > self.files.limits.tails * eighths
    }

    pub(super) fn queue_flush(&self, log: &Rc<Log<D>>, state: &mut LogState<D>) {
        if !std::mem::replace(&mut state.queued.for_flush, true) {
            self.upkeep.to_flush.borrow_mut().push_back(log.clone());
            self.upkeep.work.notify();
        }
    }

    pub(super) async fn flush_tails(&self) {
        let Upkeep { to_flush, work, .. } = &self.upkeep;
        let flushing = async {
            loop {
                work.until(|| !to_flush.borrow().is_empty() || self.tails_above(PRESSURE_EIGHTHS.0)).await;
                if let Err(error) = self.flush_due().await {
                    self.back_off("write to a segment", &error).await;
                }
            }
        };
        join(flushing, self.write_back()).await;
    }

    async fn flush_due(&self) -> io::Result<()> {
        let mut pace = Pace::default();
        for log in self.upkeep.to_flush.take() {
            log.state.borrow_mut().queued.for_flush = false;
            if let Err(error) = self.flush(&log).await {
                // The tail stays, and pressure or the next checkpoint comes back to it.
                tracing::warn!("cannot write to a segment of {}: {error}", log.id);
            }
            self.files.disk.step(&mut pace).await;
        }
        if self.tails_above(PRESSURE_EIGHTHS.0) {
            let tail_len = |log: &Log<D>| -> usize {
                log.state.borrow().recent_segments().map(|segment| segment.state.borrow().tail.len()).sum()
            };
            let mut logs = self.logs();
            logs.sort_by_cached_key(|log| Reverse(tail_len(log)));
            if logs.first().is_none_or(|log| tail_len(log) == 0) {
                // The rest belongs to segments that were cut off or removed, which only a checkpoint lets go.
                return self.checkpoint().await;
            }
            for log in logs.iter().take_while(|_| self.tails_above(PRESSURE_EIGHTHS.1)) {
                self.flush(log).await?;
                self.files.disk.step(&mut pace).await;
            }
        }
        Ok(())
    }

    /// Empties a log's tails into their files, oldest first.
    pub(super) async fn flush(&self, log: &Log<D>) -> io::Result<()> {
        let segments: Vec<_> = log.state.borrow().recent_segments().cloned().collect();
        for segment in segments {
            self.files.flush(&segment).await?;
            self.queue_writeback(&segment);
        }
        self.review_upkeep();
        self.rounds.advanced.notify();
        Ok(())
    }

    pub(super) async fn prepare_journal_files(&self) {
        loop {
            self.upkeep.work.until(|| self.journal.borrow().wants_spare()).await;
            match JournalFile::create(&self.files.disk, self.files.limits.journal_file).await {
                Ok((_, file)) => self.journal.borrow_mut().add_spare(file),
                Err(error) => self.back_off("make a journal file", &error).await,
            }
        }
    }

    /// Deletes a log. This needs no free space: what a checkpoint or the journal still says of it is a stray.
    pub fn remove(&self, id: PartitionId) {
        let Some(log) = self.logs.borrow_mut().swap_remove(&id) else { return };
        self.write_pending(&log);
        let mut state = log.state.borrow_mut();
        state.segments_on_disk().for_each(|segment| self.files.retire(segment));
        state.wake_watchers();
        self.upkeep.to_remove.borrow_mut().push_back(log.clone());
        self.upkeep.work.notify();
        self.rounds.advanced.notify();
    }

    pub(super) async fn remove_logs(&self) {
        loop {
            let log = self.upkeep.work.until_some(|| self.upkeep.to_remove.borrow_mut().pop_front()).await;
            let segments: Vec<_> = log.state.borrow().segments_on_disk().cloned().collect();
            for segment in segments {
                // A file that is being made would bring the folder back.
                drop(segment.busy.lock().await);
            }
            if let Err(error) = self.files.disk.remove(&partition_folder(log.id)).await {
                tracing::warn!("cannot remove a deleted partition, so the next start will: {error}");
            }
        }
    }
}
