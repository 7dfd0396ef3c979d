//! The logs of one shard in one data directory, and the state that their tasks share.

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::pin;
use std::rc::Rc;

use foldhash::fast::RandomState;
use futures_util::future::{Either, join, join3, join5, select};
use indexmap::IndexMap;

use super::checkpoint::{Checkpoints, Run};
use super::commit::Rounds;
use super::compaction::Compactions;
use super::files::Files;
use super::journal::{Journal, JournalFile};
use super::log::SavedLog;
use super::seek::PageCache;
use super::upkeep::Upkeep;
use super::{Disk, Limits, Log, Share};
use crate::runtime::Pace;
use crate::types::{Failure, Offset, PartitionId, Timestamp};

/// Free space is looked up again after this many bytes, as a share of the reserve, or after this many milliseconds.
const SPACE_CHECKS_PER_RESERVE: u64 = 256;
const SPACE_CHECK_MS: i64 = 1000;

pub struct Store<D: Disk> {
    pub(super) files: Files<D>,
    pub(super) run: Run,
    pub(super) logs: RefCell<IndexMap<PartitionId, Rc<Log<D>>, RandomState>>,
    pub(super) journal: RefCell<Journal<D>>,
    pub(super) rounds: Rounds<D>,
    pub(super) upkeep: Upkeep<D>,
    pub(super) checkpoints: Checkpoints,
    pub(super) compactions: Compactions<D>,
    pub(super) index_pages: PageCache,
    /// Bytes that may be appended, and until when, before free space is looked up again.
    pub(super) space_grant: Cell<(u64, Timestamp)>,
    pub(super) full: Cell<bool>,
}

impl<D: Disk> Store<D> {
    /// Opens a shard's share of what recovery found. Nothing moves until [`Store::run`] is polled.
    pub async fn open(disk: D, limits: Limits, share: Share) -> io::Result<Self> {
        let mut journal_files = Vec::new();
        for path in &share.journal_files {
            journal_files.push(JournalFile::open(&disk, path).await?);
        }
        Ok(Self {
            files: Files::new(disk, limits),
            run: share.run,
            logs: RefCell::new(share.logs.into_iter().map(|saved| (saved.id, Log::new(saved))).collect()),
            journal: Journal::new(share.generation, journal_files).into(),
            rounds: Rounds::default(),
            upkeep: Upkeep::default(),
            checkpoints: Checkpoints::default(),
            compactions: Compactions::default(),
            index_pages: PageCache::default(),
            space_grant: Cell::default(),
            full: Cell::new(false),
        })
    }

    /// Does the store's work for ever, or until the disk fails. After that nothing more is acknowledged.
    pub async fn run(&self) -> Failure {
        let live = join3(self.commit_rounds(), self.sync_rounds(), self.files.sync_for_room());
        let background = join5(
            self.flush_tails(),
            self.prepare_journal_files(),
            self.take_checkpoints(),
            self.remove_logs(),
            self.run_compactions(),
        );
        match select(pin!(self.files.failure()), pin!(join(live, background))).await {
            Either::Left((cause, _)) => {
                let directory = self.files.disk.show("".as_ref());
                Failure::new(format!("cannot write to the data directory {directory:?}: {cause}"))
                    .help("check the disk and the kernel's log, then start again: what was acknowledged is recovered")
            }
            Either::Right(_) => unreachable!("the store's tasks never end"),
        }
    }

    /// Fails if the disk has.
    pub fn check(&self) -> io::Result<()> {
        self.files.vital(Ok(()))
    }

    /// Gives up on `work` if the disk fails, after which the store's own tasks have ended.
    pub async fn unless_failed<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        match select(pin!(work), pin!(self.files.failure())).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right((cause, _)) => Err(io::Error::other(cause)),
        }
    }

    /// The log of a partition. A new one costs nothing on disk until it is written to.
    pub fn log(&self, id: PartitionId) -> Rc<Log<D>> {
        self.logs.borrow_mut().entry(id).or_insert_with(|| Log::new(SavedLog::empty(id, Offset(0)))).clone()
    }

    pub fn existing_log(&self, id: PartitionId) -> Option<Rc<Log<D>>> {
        self.logs.borrow().get(&id).cloned()
    }

    pub fn logs(&self) -> Vec<Rc<Log<D>>> {
        self.logs.borrow().values().cloned().collect()
    }

    pub fn tail_bytes(&self) -> u64 {
        self.files.tail_memory.get()
    }

    /// The free space that producers may not use.
    pub fn reserve_bytes(&self) -> u64 {
        self.files.limits.reserve
    }

    /// Whether a producer of `wanted` bytes must be refused, because only the reserve is left. Another program may have
    /// taken the space since the last look, and only as much as the grant is sure to fit in the journal's files.
    pub fn is_full(&self, wanted: usize, now: Timestamp) -> bool {
        let (bytes, until) = self.space_grant.get();
        if bytes <= wanted as u64 || now >= until || self.full.get() {
            let reserve = self.files.limits.reserve;
            let full = self.files.disk.free_bytes().is_ok_and(|free| free < reserve);
            self.space_grant.set((reserve / SPACE_CHECKS_PER_RESERVE, Timestamp(now.0 + SPACE_CHECK_MS)));
            match (self.full.replace(full), full) {
                (false, true) => {
                    tracing::warn!("less than {reserve} bytes of disk are free: produces are refused")
                }
                (true, false) => tracing::info!("the disk has room again"),
                _ => {}
            }
            self.rounds.advanced.notify();
        }
        self.full.get()
    }

    pub(super) fn spend_space(&self, bytes: usize) {
        self.space_grant.update(|(left, until)| (left.saturating_sub(bytes as u64), until));
    }

    /// Waits while memory, the journal or the page cache holds as much as it may.
    ///
    /// Appends themselves never wait, so they cannot overtake each other. Holding back their replies is what
    /// pauses producers.
    pub async fn room(&self) {
        self.rounds.advanced.until(|| !self.holds_writers_back()).await;
    }

    pub fn holds_writers_back(&self) -> bool {
        !self.has_room() && !self.full.get()
    }

    /// Lets other work run, if this work has had its slice.
    pub async fn step(&self, pace: &mut Pace) {
        self.files.disk.step(pace).await;
    }

    fn has_room(&self) -> bool {
        let Files { limits, tail_memory, unsynced_bytes, .. } = &self.files;
        tail_memory.get() <= limits.tails
            && unsynced_bytes.get() <= limits.unsynced
            && self.journal.borrow().live_bytes <= limits.journal
    }

    /// Whether even the appends that may use the reserve must be refused, because nothing can be drained.
    pub fn is_stuck(&self) -> bool {
        self.full.get() && !self.has_room()
    }

    /// Logs why background work must wait, and waits.
    pub(super) async fn back_off(&self, work: &str, error: &io::Error) {
        tracing::warn!("cannot {work}, and will try again: {error}");
        self.space_grant.take();
        self.is_full(0, Timestamp::NONE);
        self.files.disk.back_off().await;
    }
}
