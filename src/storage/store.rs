//! The logs of one shard in one data directory, and the state that their tasks share.

use std::cell::RefCell;
use std::io;
use std::pin::pin;
use std::rc::Rc;

use foldhash::fast::RandomState;
use futures_util::future::{Either, join, join3, join5, select};
use indexmap::IndexMap;

use super::checkpoint::{Checkpoints, Run};
use super::commit::Rounds;
use super::compaction::Compactions;
use super::facts::SavedLog;
use super::files::Files;
use super::journal::{Journal, JournalFile};
use super::room::Space;
use super::seek::PageCache;
use super::upkeep::Upkeep;
use super::{Disk, Limits, Log, Share};
use crate::runtime::Pace;
use crate::types::{Failure, Offset, PartitionId};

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
    pub(super) space: Space,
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
            space: Space::default(),
        })
    }

    /// Does the store's work for ever, or until the disk fails. After that nothing more is acknowledged.
    pub async fn run(&self) -> Failure {
        // In this order: a round is written before a sync can begin that would count for it.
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

    /// Lets other work run, if this work has had its slice.
    pub async fn step(&self, pace: &mut Pace) {
        self.files.disk.step(pace).await;
    }
}
