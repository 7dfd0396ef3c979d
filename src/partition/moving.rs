//! Moves a replica from one of this node's data directories to another.
//!
//! The copy follows the replica like a follower does. Once it is close, the replica stops serving for a moment: the
//! copy gets the rest and is synced, and the controller records its directory. Only then does the old log go.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::io::ErrorKind::NotFound;
use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::replicas::empty;
use super::{Partition, Replicas};
use crate::controller::ReplicaNews;
use crate::replication::{divergence, truncation_point};
use crate::runtime::{Condition, Pace};
use crate::storage::{Disk, ReadLimits};
use crate::types::{DirectoryId, ErrorCode, PartitionId, Timestamp};

const STEP: ReadLimits = ReadLimits { bytes: 256 << 10, at_least_one: true, memory: 256 << 10 };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Finishing,
    Copied,
}

#[derive(Default)]
pub(super) struct Moves {
    /// Done one at a time, in this order.
    wanted: RefCell<IndexMap<PartitionId, DirectoryId, RandomState>>,
    /// The replica that does not serve.
    paused: Cell<Option<(PartitionId, Stage)>>,
    /// How many have ended, well or not.
    ended: Cell<u64>,
    pub changed: Condition,
}

impl Moves {
    pub fn is_paused(&self, id: PartitionId) -> bool {
        self.paused.get().is_some_and(|(paused, _)| paused == id)
    }

    pub fn target(&self, id: PartitionId) -> Option<DirectoryId> {
        self.wanted.borrow().get(&id).copied()
    }

    pub fn want(&self, id: PartitionId, directory: DirectoryId) {
        self.wanted.borrow_mut().insert(id, directory);
        self.changed.notify();
    }

    pub fn news(&self, partition: PartitionId, version: u32) -> Option<ReplicaNews> {
        let directory =
            self.target(partition).filter(|_| self.paused.get() == Some((partition, Stage::Copied)))?;
        Some(ReplicaNews::Moved { partition, version, directory })
    }
}

impl<D: Disk> Replicas<D> {
    /// Starts a move, in place of any earlier one. Naming the replica's present directory cancels.
    pub fn move_to(&self, id: PartitionId, directory: DirectoryId) -> Result<(), ErrorCode> {
        self.store_in(directory)?;
        self.replica(id).map_err(|code| match code {
            ErrorCode::NotLeaderOrFollower => ErrorCode::ReplicaNotAvailable,
            code => code,
        })?;
        self.moves.want(id, directory);
        Ok(())
    }

    pub fn moving_to(&self, id: PartitionId) -> Option<DirectoryId> {
        self.moves.target(id)
    }

    /// Waits for the next move to end. Even one that fails, and so changes no metadata, may replace its [`Partition`].
    pub async fn until_a_move_ends(&self) {
        let before = self.moves.ended.get();
        self.moves.changed.until(|| self.moves.ended.get() > before).await;
    }

    /// Does the moves, for ever. `throttle` is told of the bytes that are copied.
    pub async fn run_moves(&self, now: impl Fn() -> Timestamp, throttle: impl AsyncFn(usize)) -> Infallible {
        let Moves { wanted, paused, ended, changed } = &self.moves;
        loop {
            let (id, directory) =
                changed.until_some(|| wanted.borrow().first().map(|(&id, &to)| (id, to))).await;
            if let Err(error) = self.copy_to(id, directory, &now, &throttle).await {
                tracing::error!("cannot move partition {id} to another directory: {error}");
            }
            paused.set(None);
            if self.moves.target(id) == Some(directory) {
                wanted.borrow_mut().shift_remove(&id);
            }
            self.keep_only_home(id);
            ended.update(|count| count + 1);
            changed.notify();
        }
    }

    async fn copy_to(
        &self,
        id: PartitionId,
        directory: DirectoryId,
        now: &impl Fn() -> Timestamp,
        throttle: &impl AsyncFn(usize),
    ) -> io::Result<()> {
        let (view, mut pace) = (self.view(), Pace::default());
        let (Ok(source), Ok(store), Some(topic)) =
            (self.replica(id), self.store_in(directory), view.image.topic(id.topic))
        else {
            return Ok(());
        };
        if Rc::ptr_eq(&source.store, &store) {
            return Ok(());
        }
        let copy = Partition::new(store.clone(), store.log(id), self, &view, topic);
        let is_wanted = || {
            self.moves.target(id) == Some(directory)
                && self.in_use(id).is_some_and(|it| Rc::ptr_eq(&it, &source))
        };
        let mut is_close = false;
        while !is_close && is_wanted() {
            let bytes = store.unless_failed(copy.copy_step(&source, now())).await?;
            is_close = copy.log.end() >= source.log.written();
            throttle(bytes).await;
            store.step(&mut pace).await;
        }
        // If the move fails, the replica comes back in the same epoch, and would know nothing of its proposal.
        let is_proposing = || source.with_leader(|leader| leader.proposal().is_some()) == Some(true);
        self.moves.changed.until(|| !is_wanted() || !is_proposing()).await;
        if !is_wanted() {
            return Ok(());
        }

        self.moves.paused.set(Some((id, Stage::Finishing)));
        self.retire(id);
        let finish = async {
            while copy.log.end() != source.log.end() || divergence(&*source.log, copy.log_end()).is_some() {
                copy.copy_step(&source, now()).await?;
            }
            copy.log.inherit_producers(&source.log);
            store.request_sync(&copy.log);
            store.progress().until(|| copy.log.synced() >= copy.log.end()).await;
            copy.log.set_ceiling(source.log.watermark());
            store.trim(&copy.log, source.log.start());
            // Only a checkpoint holds the producers whose batches were trimmed.
            store.checkpoint().await
        };
        store.unless_failed(finish).await?;
        self.moves.paused.set(Some((id, Stage::Copied)));
        self.news.raise(id);
        self.moves.changed.until(|| self.is_settled(id, directory)).await;
        Ok(())
    }

    /// Whether the controller has recorded the move, or no longer can.
    fn is_settled(&self, id: PartitionId, directory: DirectoryId) -> bool {
        let view = self.view();
        let placed = view.image.partition(id).and_then(|state| state.directory_of(view.node()));
        let has_failed = view.image.broker(view.node()).is_none_or(|it| !it.directories.contains(&directory));
        has_failed || placed.is_none_or(|placed| placed == directory)
    }

    /// Empties the partition's logs but for the one that the metadata names, and has that one serve.
    fn keep_only_home(&self, id: PartitionId) {
        let view = self.view();
        let Some((topic, state)) = view.image.topic(id.topic).zip(view.image.partition(id)) else { return };
        for (_, store) in self.stores().into_iter().filter(|it| state.directory_of(view.node()) != Some(it.0))
        {
            store.existing_log(id).inspect(|log| empty(&store, log));
        }
        drop(self.replica(id));
        self.follow_partition(&view, topic, id, state);
    }
}

impl<D: Disk> Partition<D> {
    /// Gets closer to being a copy of `source`, and says how many bytes that took.
    async fn copy_step(&self, source: &Self, now: Timestamp) -> io::Result<usize> {
        let Self { log, store, .. } = self;
        if let Some(theirs) = divergence(&*source.log, self.log_end()) {
            return store.truncate(log, truncation_point(&**log, theirs), now, || true).await.map(|()| 0);
        }
        source.store.write_pending(&source.log);
        source.store.check()?;
        // The topic can be deleted under any wait, and what is then written to its log would never be freed.
        let check_kept = || store.existing_log(log.id).filter(|it| Rc::ptr_eq(it, log)).ok_or(NotFound);
        if let Some(first) = source.store.restart_point(&source.log, log.end()).await? {
            check_kept()?;
            store.restart(log, first);
        }
        let mut records = source.store.read(&source.log, log.end()..source.log.written(), STEP).await?;
        source.store.copy_out(&mut records).await?;
        check_kept()?;
        if divergence(&*source.log, self.log_end()).is_some() {
            // The source was truncated under the read.
            return Ok(0);
        }
        let bytes = records.size();
        if !self.copy(log.end(), records.in_memory.into(), now) {
            return Err(io::Error::other("the directory is full, or the replica is damaged"));
        }
        log.set_ceiling(source.log.watermark().min(log.end()));
        store.room().await;
        Ok(bytes)
    }
}
