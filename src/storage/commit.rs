//! The write path. Appends gather during a turn of the shard's loop, and one round writes them all.
//!
//! One sync is in flight at a time, while later rounds gather behind it.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use futures_util::future::{join, join_all};

use super::journal::RoundBuilder;
use super::log::{LogState, Mark};
use super::{Disk, Log, Store};
use crate::metrics::Histogram;
use crate::runtime::Condition;
use crate::types::{Offset, Timestamp};
use crate::wire::Batch;

/// A round that would sync more segments than this journals the other large appends.
const MAX_SYNCED_SEGMENTS: usize = 4;

/// When a log starts a new segment.
#[derive(Clone, Copy)]
pub struct Rolling {
    pub bytes: u32,
    pub age: Duration,
}

/// One checked batch that carries its epoch, and an offset at the log's end or past it.
pub struct Append {
    pub batch: BytesMut,
    pub rolling: Rolling,
    pub now: Timestamp,
}

pub(super) struct Rounds<D: Disk> {
    gathered: RefCell<Vec<Rc<Log<D>>>>,
    builder: RefCell<RoundBuilder>,
    /// A round is to be written, even if only to say how far the last sync went.
    due: Cell<bool>,
    written: Cell<u64>,
    to_sync: RefCell<Vec<Rc<Log<D>>>>,
    /// How many rounds the syncs that were asked for must cover, and how many they have.
    sync_wanted: Cell<u64>,
    synced: Cell<u64>,
    sync_times: RefCell<Histogram>,
    work: Condition,
    pub advanced: Condition,
}

impl<D: Disk> Default for Rounds<D> {
    fn default() -> Self {
        Self {
            gathered: RefCell::default(),
            builder: RefCell::default(),
            due: Cell::new(false),
            written: Cell::new(0),
            to_sync: RefCell::default(),
            sync_wanted: Cell::new(0),
            synced: Cell::new(0),
            sync_times: RefCell::default(),
            work: Condition::default(),
            advanced: Condition::default(),
        }
    }
}

impl<D: Disk> Store<D> {
    /// Adds a batch to this turn's round.
    pub fn append(&self, log: &Rc<Log<D>>, Append { batch, rolling, now }: Append) {
        let whole = Batch::parse(&batch).expect("batches are checked before they are appended");
        let header = whole.header();
        let outgrown = {
            let state = log.state.borrow();
            assert!(header.base_offset() >= state.facts.end, "offsets only rise");
            let summary = &state.active.state.borrow().summary;
            let too_large = u64::from(summary.size) + batch.len() as u64 > u64::from(rolling.bytes);
            summary.size > 0 && (too_large || now.since(summary.first_append) > rolling.age)
        };
        if outgrown {
            self.roll(log);
        }
        let mut state = log.state.borrow_mut();
        let (gap, tentative) = (state.facts.end..header.base_offset(), state.ceiling != Offset::MAX);
        if !gap.is_empty() {
            self.journal_fact(log, &mut state, |round| round.gap(log.id, gap));
        }
        state.facts.note(whole, now, tentative);
        state.active.state.borrow_mut().summary.note(header, now);
        self.spend_space(batch.len());
        state.pending.push(batch);
        self.gather(log, &mut state);
    }

    /// Adds an entry to the round without which the log's later bytes cannot be recovered.
    pub(super) fn journal_fact(
        &self,
        log: &Rc<Log<D>>,
        state: &mut LogState<D>,
        entry: impl FnOnce(&mut RoundBuilder),
    ) {
        entry(&mut self.rounds.builder.borrow_mut());
        state.facts_journaled_below = self.journal.borrow().next_sequence + 1;
        self.gather(log, state);
    }

    pub(super) fn roll(&self, log: &Rc<Log<D>>) {
        self.write_pending(log);
        let mut state = log.state.borrow_mut();
        state.roll();
        self.queue_flush(log, &mut state);
    }

    /// Writes the round now, if it holds batches of `log`.
    pub fn write_pending(&self, log: &Log<D>) {
        if !log.state.borrow().pending.is_empty() {
            self.write_round();
        }
    }

    /// Asks that all of `log` so far be made durable. Readers see it once it is.
    pub fn request_sync(&self, log: &Rc<Log<D>>) {
        let mut state = log.state.borrow_mut();
        state.sync_through = state.facts.end;
        self.rounds.sync_wanted.set(self.rounds.written.get() + 1);
        self.gather(log, &mut state);
    }

    fn gather(&self, log: &Rc<Log<D>>, state: &mut LogState<D>) {
        if !std::mem::replace(&mut state.queued.for_round, true) {
            self.rounds.gathered.borrow_mut().push(log.clone());
            self.schedule_round();
        }
    }

    fn schedule_round(&self) {
        if !self.rounds.due.replace(true) {
            self.rounds.work.notify();
        }
    }

    /// Notified whenever a round or a sync has ended.
    pub fn progress(&self) -> &Condition {
        &self.rounds.advanced
    }

    pub(super) async fn commit_rounds(&self) {
        loop {
            self.rounds.work.until(|| self.rounds.due.get()).await;
            self.write_round();
        }
    }

    fn write_round(&self) {
        let Self { rounds, files, .. } = self;
        let (mut gathered, mut builder) = (rounds.gathered.borrow_mut(), rounds.builder.borrow_mut());
        let mut synced_segments = 0;
        for log in gathered.iter() {
            self.place(log, &mut builder, &mut synced_segments);
        }
        // A round without logs was asked for by a sync, and says how far that went.
        let needed = !builder.is_empty() || gathered.is_empty();
        let written =
            if needed { self.journal.borrow_mut().write(&files.disk, &mut builder) } else { Ok(()) };
        builder.clear();
        // Letting go of a shared buffer waits for all earlier stores, so in `place` it would wait for each tail in turn.
        gathered.iter().for_each(|log| log.state.borrow_mut().pending.clear());
        rounds.due.set(false);
        if files.vital(written).is_err() {
            return;
        }
        for log in gathered.drain(..) {
            let mut state = log.state.borrow_mut();
            let position = state.active.size();
            state.written = Mark { offset: state.facts.end, segment: state.active.name, position };
            state.queued.for_round = false;
            if state.sync_through <= state.synced {
                let written = state.written;
                state.settle(written);
            } else if !std::mem::replace(&mut state.queued.for_sync, true) {
                rounds.to_sync.borrow_mut().push(log.clone());
            }
        }
        rounds.written.update(|count| count + 1);
        rounds.advanced.notify();
        if rounds.sync_wanted.get() > rounds.synced.get() {
            rounds.work.notify();
        }
        self.review_upkeep();
    }

    /// Puts a log's pending batches in its segment's file, or else in the round and the tail.
    fn place(&self, log: &Rc<Log<D>>, round: &mut RoundBuilder, synced_segments: &mut usize) {
        let Self { files, .. } = self;
        let state = &mut *log.state.borrow_mut();
        if state.pending.is_empty() {
            return;
        }
        let batches = || state.pending.iter().map(|batch| &batch[..]);
        let syncs = state.sync_through > state.synced;
        let large = batches().map(<[u8]>::len).sum::<usize>() as u64 >= files.limits.direct_append;
        let direct = large
            && !(syncs && *synced_segments >= MAX_SYNCED_SEGMENTS)
            && !state.sealed[state.checkpointed_segments..].iter().any(|earlier| earlier.has_tail());
        let mut segment = state.active.state.borrow_mut();
        // If the file is not open yet or the write fails, the journal takes the batches.
        let wants_flush = if direct && files.write_direct(&mut segment, &state.pending).is_ok() {
            state.unjournaled_end = state.facts.end;
            *synced_segments += usize::from(syncs);
            u64::from(segment.written - segment.written_back) >= files.limits.writeback
        } else {
            let before = segment.tail.memory();
            let offsets = state.written.offset..state.facts.end;
            segment.tail.push(round.append(log.id, offsets, state.facts.watermark, batches()));
            files.tail_memory.update(|memory| memory + segment.tail.memory() - before);
            direct || segment.tail.len() as u64 >= files.limits.one_tail
        };
        drop(segment);
        if wants_flush {
            self.queue_flush(log, state);
        }
    }

    pub(super) async fn sync_rounds(&self) {
        let rounds = &self.rounds;
        loop {
            rounds
                .work
                .until(|| rounds.sync_wanted.get().min(rounds.written.get()) > rounds.synced.get())
                .await;
            let began = Instant::now();
            if self.sync_written().await.is_err() {
                return std::future::pending().await;
            }
            rounds.sync_times.borrow_mut().observe(began.elapsed());
        }
    }

    pub fn sync_times(&self) -> Histogram {
        *self.rounds.sync_times.borrow()
    }

    /// Syncs the journal, and every file that holds unjournaled bytes of a log that asked for a sync.
    async fn sync_written(&self) -> io::Result<()> {
        let Self { rounds, files, .. } = self;
        let (written, sequence) = (rounds.written.get(), self.journal.borrow().next_sequence);
        let (mut logs, mut segments, mut needs_journal) = (Vec::new(), Vec::new(), false);
        for log in rounds.to_sync.take() {
            let mut state = log.state.borrow_mut();
            state.queued.for_sync = false;
            let unjournaled = state.unjournaled_end > state.synced;
            if unjournaled {
                segments.extend(state.recent_segments().cloned());
            }
            needs_journal |= !unjournaled
                || state.facts_journaled_below > self.journal.borrow().synced_below
                || state.recent_segments().any(|segment| segment.has_tail());
            logs.push((log.clone(), state.written, unjournaled));
        }

        let journal_files = if needs_journal { self.journal.borrow().unsynced_files() } else { Vec::new() };
        let journal = join_all(journal_files.iter().map(|file| files.disk.sync(file)));
        let (journal, segments) = join(journal, files.sync(segments)).await;
        files.vital(journal.into_iter().collect::<io::Result<()>>().and(segments))?;

        if needs_journal {
            self.journal.borrow_mut().synced_below = sequence;
        }
        for (log, mark, unjournaled) in logs {
            let mut state = log.state.borrow_mut();
            if mark.segment.revision != state.lineage() {
                continue;
            }
            state.synced = mark.offset;
            let visible = if state.sync_through <= mark.offset { state.written } else { mark };
            state.settle(visible);
            if unjournaled {
                rounds.builder.borrow_mut().synced(log.id, mark.offset);
            }
        }
        rounds.synced.set(written);
        rounds.advanced.notify();
        // Recovery can then tell damage to these bytes from a write that never finished.
        self.schedule_round();
        Ok(())
    }
}
