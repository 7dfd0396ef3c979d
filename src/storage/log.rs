//! One partition's log, as its shard sees it.
//!
//! Offsets obey `start <= watermark <= settled <= written <= end`. A batch is settled once it is written, and synced if
//! its producer asked for that. The watermark follows, up to the ceiling that replication sets.

use std::cell::{Ref, RefCell};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use bytes::BytesMut;
use smallvec::SmallVec;

use super::Disk;
use super::compaction::Cleaning;
use super::facts::{Facts, SavedLog};
use super::layout::SegmentName;
use super::producers::{ProducerSummary, Sequenced, Standing};
use super::segment::{Segment, Summary};
use crate::runtime::Signal;
use crate::types::{LeaderEpoch, Offset, PartitionId, ProducerId, Refusal, Timestamp};
use crate::wire::Header;

/// A place between two batches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    pub offset: Offset,
    pub segment: SegmentName,
    pub position: u32,
}

pub struct Log<D: Disk> {
    pub id: PartitionId,
    pub(super) state: RefCell<LogState<D>>,
}

pub(super) struct LogState<D: Disk> {
    pub facts: Facts,
    pub active: Rc<Segment<D>>,
    pub sealed: Vec<Rc<Segment<D>>>,
    /// The sealed segments before this one are wholly described by a checkpoint.
    pub checkpointed_segments: usize,
    /// Batches of the active segment that wait for this turn's round.
    pub pending: SmallVec<[BytesMut; 1]>,
    pub written: Mark,
    pub settled: Mark,
    /// How far the other replicas let the watermark go.
    pub ceiling: Offset,
    pub synced: Offset,
    /// How far producers have asked for a sync.
    pub sync_through: Offset,
    /// The end of the last append that skipped the journal.
    pub unjournaled_end: Offset,
    /// Recovery needs the journal's rounds below this sequence number to make sense of the log's files.
    pub facts_journaled_below: u64,
    pub queued: Queued,
    /// Where recent reads ended, since that is where the next ones start.
    pub read_ends: [Mark; 8],
    pub watchers: Vec<Weak<Signal>>,
    pub cleaning: Cleaning<D>,
}

/// The store's queues that hold this log.
#[derive(Default)]
pub(super) struct Queued {
    pub for_round: bool,
    pub for_sync: bool,
    pub for_flush: bool,
}

impl<D: Disk> Log<D> {
    pub(super) fn new(saved: SavedLog) -> Rc<Self> {
        let SavedLog { id, facts, segments } = saved;
        let mut sealed: Vec<_> = segments.into_iter().map(|summary| Segment::new(id, summary)).collect();
        let active = sealed.pop().expect("a log has an active segment");
        let end = Mark { offset: facts.end, segment: active.name, position: active.size() };
        let state = LogState {
            ceiling: facts.watermark,
            facts,
            active,
            checkpointed_segments: sealed.len(),
            sealed,
            pending: SmallVec::new(),
            written: end,
            settled: end,
            synced: end.offset,
            sync_through: end.offset,
            unjournaled_end: end.offset,
            facts_journaled_below: 0,
            queued: Queued::default(),
            read_ends: [end; 8],
            watchers: Vec::new(),
            cleaning: Cleaning::default(),
        };
        Rc::new(Self { id, state: state.into() })
    }

    fn facts(&self) -> Ref<'_, Facts> {
        Ref::map(self.state.borrow(), |state| &state.facts)
    }

    pub fn start(&self) -> Offset {
        self.facts().start
    }

    /// The offset that the next record gets.
    pub fn end(&self) -> Offset {
        self.facts().end
    }

    /// The end of what consumers may see.
    pub fn watermark(&self) -> Offset {
        self.facts().watermark
    }

    /// The last stable offset: the end of what readers of committed records may see.
    pub fn stable(&self) -> Offset {
        self.facts().stable()
    }

    pub fn unstable_transactions(&self) -> usize {
        self.facts().transactions.unstable()
    }

    /// Aborts below this are forgotten. Records that were read before it last rose may still belong to one of them.
    pub fn aborts_floor(&self) -> Offset {
        self.facts().transactions.aborts.floor()
    }

    pub fn synced(&self) -> Offset {
        self.state.borrow().synced
    }

    pub fn written(&self) -> Offset {
        self.state.borrow().written.offset
    }

    /// How far a sync has been asked for.
    pub fn sync_through(&self) -> Offset {
        self.state.borrow().sync_through
    }

    /// Lets the watermark go up to `ceiling` and no further. With `Offset::MAX` this is the only replica that counts.
    pub fn set_ceiling(&self, ceiling: Offset) {
        let mut state = self.state.borrow_mut();
        state.ceiling = ceiling;
        state.raise_watermark();
    }

    pub fn ceiling(&self) -> Offset {
        self.state.borrow().ceiling
    }

    /// How many records follow the last one that a sync was asked for.
    pub fn records_since_sync(&self) -> i64 {
        self.end() - self.state.borrow().sync_through
    }

    pub fn size(&self) -> u64 {
        self.state.borrow().segments().map(|segment| u64::from(segment.size())).sum()
    }

    /// Why the log is offline, if it is.
    pub fn damage(&self) -> Option<String> {
        self.facts().damage.as_ref().map(|damage| damage.cause.clone())
    }

    pub fn check_sequence(&self, batch: Header) -> Result<Sequenced, Refusal> {
        let facts = self.facts();
        facts.producers.check(batch, facts.end == Offset(0))
    }

    /// Reads what an append by `producer` will. Done for many logs in a row, their cache misses overlap.
    pub fn warm(&self, producer: ProducerId) {
        let state = self.state.borrow();
        std::hint::black_box((
            state.facts.producers.warm(producer),
            state.active.size(),
            state.pending.len(),
        ));
    }

    pub fn producers(&self) -> Vec<ProducerSummary> {
        self.facts().producers.summaries().collect()
    }

    pub fn producer(&self, id: ProducerId) -> Option<Standing> {
        self.facts().producers.standing(id)
    }

    pub fn note_marker_serial(&self, id: ProducerId, serial: u64) {
        self.state.borrow_mut().facts.producers.note_marker_serial(id, serial);
    }

    /// Takes over what no batch shows from a log that this is a whole copy of: the serial numbers of markers, and the
    /// producers whose batches have been trimmed. The next checkpoint makes the latter durable.
    pub fn inherit_producers(&self, original: &Self) {
        let facts = &mut self.state.borrow_mut().facts;
        facts.producers = original.facts().producers.clone();
        facts.transactions.cut(facts.end, facts.producers.open_transactions());
    }

    pub fn forget_producers_quiet_since(&self, time: Timestamp) {
        self.state.borrow_mut().facts.producers.forget_quiet_since(time);
    }

    /// The epoch that wrote `offset`.
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.facts().epochs.at(offset).filter(|_| offset < self.end())
    }

    /// The epoch of the last batch.
    pub fn last_epoch(&self) -> Option<LeaderEpoch> {
        self.facts().epochs.last()
    }

    /// The latest epoch up to `asked` that wrote here, and where it ends. Compaction may have blurred that.
    pub fn end_of_epoch(&self, asked: LeaderEpoch) -> (LeaderEpoch, RangeInclusive<Offset>) {
        self.facts().epochs.end_of(asked, self.end())
    }

    /// Raises `signal` once, when readers next have something new to see.
    pub fn watch(&self, signal: &Arc<Signal>) {
        let watchers = &mut self.state.borrow_mut().watchers;
        if !watchers.iter().any(|watcher| watcher.as_ptr() == Arc::as_ptr(signal)) {
            watchers.retain(|watcher| watcher.strong_count() > 0);
            watchers.push(Arc::downgrade(signal));
        }
    }

    pub fn wake_watchers(&self) {
        self.state.borrow_mut().wake_watchers();
    }
}

impl<D: Disk> LogState<D> {
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &Rc<Segment<D>>> {
        self.sealed.iter().chain([&self.active])
    }

    /// Every segment that may have a file, also those that are being made, or were replaced or cut off.
    pub fn segments_on_disk(&self) -> impl Iterator<Item = &Rc<Segment<D>>> {
        self.segments().chain(&self.cleaning.draft).chain(&self.cleaning.replaced)
    }

    pub fn is_removed(&self) -> bool {
        self.active.state.borrow().retired
    }

    /// The segments that may have a tail or unsynced bytes.
    pub fn recent_segments(&self) -> impl Iterator<Item = &Rc<Segment<D>>> {
        self.sealed[self.checkpointed_segments..].iter().chain([&self.active])
    }

    /// The revision in the names of new segments. Each truncation changes it.
    pub fn lineage(&self) -> u64 {
        self.active.name.revision
    }

    /// Starts a new segment. No batch may be pending.
    pub fn roll(&mut self) {
        let name = SegmentName { base: self.facts.end, revision: self.lineage() };
        let next = Segment::new(self.active.partition, Summary::empty(name));
        self.sealed.push(std::mem::replace(&mut self.active, next));
    }

    pub fn settle(&mut self, mark: Mark) {
        if mark.offset > self.settled.offset {
            self.settled = mark;
            self.raise_watermark();
        }
    }

    fn raise_watermark(&mut self) {
        if self.facts.raise_watermark(self.ceiling.min(self.settled.offset)) {
            self.wake_watchers();
        }
    }

    pub fn wake_watchers(&mut self) {
        self.watchers.drain(..).filter_map(|watcher| watcher.upgrade()).for_each(|signal| signal.raise());
    }
}
