//! Checkpoints, which bound recovery and free the journal.
//!
//! A checkpoint is one file for all the logs of a shard. It lists their segments with what is synced of each, and
//! their producers and epochs at that offset. It is also what makes dropping or replacing a segment durable.

use std::cell::{Cell, RefCell};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use super::aborts::Saved;
use super::facts::SavedLog;
use super::layout::CHECKPOINTS;
use super::segment::Segment;
use super::{Disk, Log, Store, sealed_file};
use crate::runtime::{Condition, Pace};
use crate::types::Offset;

/// One shard of one start of the node. A start counts only once all its shards have a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub number: u64,
    pub shard: usize,
    pub shards: usize,
}

impl Run {
    pub fn path(self) -> PathBuf {
        Path::new(CHECKPOINTS).join(format!("{}-{}-of-{}", self.number, self.shard, self.shards))
    }

    pub fn parse(name: &str) -> Option<Self> {
        let [number, shard, "of", shards] = name.split('-').collect::<Vec<_>>()[..] else { return None };
        // The number is also the upper half of a revision.
        let number = number.parse::<u32>().ok()?.into();
        let (shard, shards) = (shard.parse().ok()?, shards.parse().ok()?);
        (shard < shards).then_some(Self { number, shard, shards })
    }
}

/// The rounds that a checkpoint does not cover.
#[derive(Serialize, Deserialize)]
pub struct JournalStart {
    pub generation: u64,
    pub sequence: u64,
}

pub fn encode(value: &impl Serialize, into: &mut Vec<u8>) {
    *into = postcard::to_extend(value, std::mem::take(into)).expect("a vector takes any value");
}

pub async fn read<D: Disk>(disk: &D, run: Run) -> io::Result<(JournalStart, Vec<SavedLog>)> {
    let bytes = sealed_file::read(disk, &run.path()).await?;
    let decode = || {
        let (start, mut rest) = postcard::take_from_bytes(&bytes).ok()?;
        let mut logs = Vec::new();
        while !rest.is_empty() {
            let log: SavedLog;
            (log, rest) = postcard::take_from_bytes(rest).ok()?;
            log.segments.last()?;
            logs.push(log);
        }
        Some((start, logs))
    };
    decode().ok_or_else(|| sealed_file::damaged(disk, &run.path()))
}

#[derive(Default)]
pub(super) struct Checkpoints {
    wanted: Cell<bool>,
    begun: Cell<u64>,
    /// The number of the last checkpoint that ended, and its error if it failed.
    ended: RefCell<(u64, Option<String>)>,
    progress: Condition,
}

/// A segment as one checkpoint describes it.
struct Described<D: Disk> {
    log: Rc<Log<D>>,
    segment: Rc<Segment<D>>,
    size: u32,
    sealed: bool,
    lineage: u64,
}

impl<D: Disk> Store<D> {
    /// Makes every log durable as it is now, and removes the files of dropped segments.
    pub async fn checkpoint(&self) -> io::Result<()> {
        let Checkpoints { begun, ended, progress, .. } = &self.checkpoints;
        let number = begun.get() + 1;
        self.want_checkpoint();
        self.unless_failed(progress.until(|| ended.borrow().0 >= number).map(Ok)).await?;
        ended.borrow().1.as_deref().map_or(Ok(()), |error| Err(io::Error::other(error)))
    }

    /// Leaves every record in its segment, synced, and nothing else there. No append may follow.
    pub async fn close(&self) -> io::Result<()> {
        self.checkpoint().await?;
        for log in self.logs() {
            let active = log.state.borrow().active.clone();
            self.files.shorten(&active, active.size()).await;
        }
        Ok(())
    }

    /// Asks for a checkpoint without waiting for it.
    pub fn want_checkpoint(&self) {
        self.checkpoints.wanted.set(true);
        self.upkeep.work.notify();
    }

    pub(super) fn checkpoint_is_due(&self) -> bool {
        let limits = &self.files.limits;
        self.checkpoints.wanted.get()
            || self.journal.borrow().live_bytes * 2 > limits.journal
            || self.files.unsynced_bytes.get() * 2 > limits.unsynced
    }

    pub(super) async fn take_checkpoints(&self) {
        let checkpoints = &self.checkpoints;
        loop {
            self.upkeep.work.until(|| self.checkpoint_is_due()).await;
            checkpoints.wanted.set(false);
            checkpoints.begun.update(|number| number + 1);
            let outcome = self.take_checkpoint().await;
            checkpoints
                .ended
                .replace((checkpoints.begun.get(), outcome.as_ref().err().map(io::Error::to_string)));
            checkpoints.progress.notify();
            self.rounds.advanced.notify();
            if let Err(error) = outcome {
                checkpoints.wanted.set(true);
                self.back_off("take a checkpoint", &error).await;
            }
        }
    }

    async fn take_checkpoint(&self) -> io::Result<()> {
        let Self { files, .. } = self;
        let (start, covered_bytes) = {
            let journal = self.journal.borrow();
            (
                JournalStart { generation: journal.generation, sequence: journal.next_sequence },
                journal.live_bytes,
            )
        };
        let (mut content, mut described, mut shrunk) = (Vec::new(), Vec::new(), Vec::new());
        let (mut with_aborts, mut pace) = (Vec::new(), Pace::default());
        encode(&start, &mut content);
        for log in self.logs().into_iter().filter(|log| Self::has_history(log)) {
            while !Self::is_flushed(&log) {
                self.write_pending(&log);
                self.flush(&log).await?;
            }
            Self::describe(&log, &mut content, &mut described);
            with_aborts.extend(Saved::of(&log));
            let replaced = log.state.borrow().cleaning.replaced.len();
            if replaced > 0 || log.state.borrow().trimmed_segments(log.start()) > 0 {
                let lineage = log.state.borrow().lineage();
                shrunk.push((log.start(), lineage, replaced, log));
            }
            files.disk.step(&mut pace).await;
        }

        files.sync(described.iter().map(|each| each.segment.clone()).collect()).await?;
        sealed_file::replace(&files.disk, &self.run.path(), &content).await?;
        files.sync_folder(Path::new(CHECKPOINTS)).await?;
        self.journal.borrow_mut().free(start.sequence, covered_bytes);
        self.rounds.advanced.notify();

        for Described { log, segment, size, sealed, lineage } in described {
            if lineage != log.state.borrow().lineage() {
                continue;
            }
            segment.state.borrow_mut().checkpointed = size;
            if sealed {
                let mut state = log.state.borrow_mut();
                let covered = state.sealed.partition_point(|earlier| earlier.name.base <= segment.name.base);
                state.checkpointed_segments = state.checkpointed_segments.max(covered);
            }
            self.save_index(&segment, sealed).await;
            if sealed {
                files.shorten(&segment, size).await;
            }
        }
        // Only those that were gone when their log was described: the checkpoint lists any that went since.
        let mut unlisted = Vec::new();
        for (start, lineage, replaced, log) in shrunk {
            let mut state = log.state.borrow_mut();
            if lineage == state.lineage() {
                unlisted.extend(state.take_trimmed(start));
            }
            unlisted.extend(state.cleaning.replaced.drain(..replaced));
        }
        for segment in unlisted {
            files.remove(&segment).await;
        }
        for saved in with_aborts {
            if let Err(error) = self.tidy_aborts(saved).await {
                tracing::warn!(
                    "cannot move a partition's aborted transactions from memory to a file: {error}"
                );
            }
        }
        Ok(())
    }

    fn has_history(log: &Log<D>) -> bool {
        log.end() > Offset(0) || log.state.borrow().lineage() > 0 || log.damage().is_some()
    }

    fn is_flushed(log: &Log<D>) -> bool {
        let state = log.state.borrow();
        state.pending.is_empty() && !state.recent_segments().any(|segment| segment.has_tail())
    }

    /// Encodes a [`SavedLog`] without copying the log's state first.
    fn describe(log: &Rc<Log<D>>, content: &mut Vec<u8>, described: &mut Vec<Described<D>>) {
        let state = log.state.borrow();
        if state.is_removed() {
            return;
        }
        let trimmed = state.trimmed_segments(state.facts.start);
        encode(&(log.id, &state.facts, state.sealed.len() - trimmed + 1), content);
        state.segments().skip(trimmed).for_each(|segment| encode(&segment.state.borrow().summary, content));
        for segment in state.recent_segments() {
            let (size, sealed) = (segment.size(), !Rc::ptr_eq(segment, &state.active));
            if sealed || size > segment.state.borrow().checkpointed {
                let (log, segment) = (log.clone(), segment.clone());
                described.push(Described { log, segment, size, sealed, lineage: state.lineage() });
            }
        }
    }
}
