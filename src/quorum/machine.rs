//! Applies committed entries to the image, publishes it, and keeps its snapshot.
//!
//! A snapshot is taken once replaying the log would cost more than loading the last one. That keeps both the
//! time to start and the bytes written in proportion to the metadata.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, LogIdOptionExt, RaftSnapshotBuilder, Snapshot, StoredMembership};
use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;

use super::file::{FrameFile, damaged};
use super::stored::{SnapshotFrame, encoded_size};
use super::{Disk, Types};
use crate::metadata::{Image, Record};
use crate::types::Failure;

pub const FILE: &str = "snapshot";

/// Replay costs are in bytes of records, or what takes as long.
const ENTRY_COST: u64 = 512;
const MIN_SNAPSHOT_COST: u64 = 256 << 10;

const ROOM_CHECK: Duration = Duration::from_secs(1);

/// The image after some entry, with Raft's notes on that entry.
type State = SnapshotOf<Types, Image>;

pub struct Machine {
    applied: State,
    publisher: watch::Sender<Arc<Image>>,
    /// Of the entries since the last snapshot.
    replay_cost: u64,
    saved: SnapshotStore,
}

#[derive(Clone)]
struct SnapshotStore {
    disk: Disk,
    /// The snapshot on disk, and its file's size.
    current: watch::Sender<(Option<State>, u64)>,
    /// The leader's snapshot can come while this node saves its own.
    saving: Arc<Mutex<()>>,
}

pub struct Builder {
    state: State,
    store: SnapshotStore,
}

impl Machine {
    pub fn open(disk: Disk, publisher: watch::Sender<Arc<Image>>) -> Result<Self, Failure> {
        let (snapshot, size) = load(&disk)?.unzip();
        let applied = snapshot.clone().unwrap_or_else(empty_state);
        let current = watch::Sender::new((snapshot, size.unwrap_or(0)));
        let saved = SnapshotStore { disk, current, saving: Arc::default() };
        let machine = Self { applied, publisher, replay_cost: 0, saved };
        machine.publish();
        Ok(machine)
    }

    pub fn snapshot_index(&self) -> Option<u64> {
        self.saved.current.borrow().0.as_ref()?.meta.last_log_id.index()
    }

    fn publish(&self) {
        self.publisher.send_replace(Arc::new(self.applied.snapshot.clone()));
    }

    fn snapshot_is_due(&self) -> bool {
        let size = self.saved.current.borrow().1;
        self.replay_cost > size.max(MIN_SNAPSHOT_COST)
            && self.saved.disk.has_room_for_snapshot(size + self.replay_cost)
    }
}

pub(super) fn empty_state() -> State {
    Snapshot { meta: Default::default(), snapshot: Image::default() }
}

/// Returns what it costs to replay the entry.
pub(super) fn apply_entry(Snapshot { meta, snapshot: image }: &mut State, entry: EntryOf<Types>) -> u64 {
    meta.last_log_id = Some(entry.log_id);
    let mut cost = ENTRY_COST;
    match entry.payload {
        EntryPayload::Blank => {}
        EntryPayload::Membership(members) => {
            meta.last_membership = StoredMembership::new(Some(entry.log_id), members);
        }
        EntryPayload::Normal(batch) => {
            for record in batch.0.iter() {
                cost += replay_cost(image, record) as u64;
                image.apply(record);
            }
        }
    }
    cost
}

/// Some short records copy many partitions.
fn replay_cost(image: &Image, record: &Record) -> usize {
    const PARTITION_COST: usize = 8;
    encoded_size(record) + image.partitions_visited_by(record) * PARTITION_COST
}

fn load(disk: &Disk) -> Result<Option<(State, u64)>, Failure> {
    let path = disk.directory.join(FILE);
    let Some((file, frames)) = FrameFile::open(path.clone())? else { return Ok(None) };
    Ok(Some((restore(&path, frames)?, file.size())))
}

pub(super) fn restore(path: &Path, frames: Vec<SnapshotFrame>) -> Result<State, Failure> {
    SnapshotFrame::restore(frames).ok_or_else(|| damaged(path, "it is not a snapshot"))
}

impl SnapshotStore {
    async fn save(&self, state: State) -> io::Result<()> {
        let _saving = self.saving.lock().await;
        let is_newer = |saved: &State| saved.meta.last_log_id > state.meta.last_log_id;
        if self.current.borrow().0.as_ref().is_some_and(is_newer) {
            return Ok(());
        }
        loop {
            let (path, current, state) =
                (self.disk.directory.join(FILE), self.current.clone(), state.clone());
            let save = move || {
                let file = FrameFile::create_if_room(path, SnapshotFrame::all(&state))?;
                Ok(file.map(|file| current.send_replace((Some(state), file.size()))).is_some())
            };
            if self.disk.write(save).await? {
                return Ok(());
            }
            tracing::warn!("the metadata's snapshot waits for room on the disk");
            tokio::time::sleep(ROOM_CHECK).await;
        }
    }
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<State> {
        self.store.save(self.state.clone()).await?;
        Ok(self.state.clone())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.applied.meta.last_log_id, self.applied.meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (entries, responders): (Vec<_>, Vec<_>) = entries.try_collect().await?;
        let mut state = self.applied.clone();
        // An entry that changes many partitions must not hold up the beats.
        let apply =
            move || (entries.into_iter().map(|entry| apply_entry(&mut state, entry)).sum::<u64>(), state);
        let (cost, state) = spawn_blocking(apply).await?;
        (self.applied, self.replay_cost) = (state, self.replay_cost + cost);
        self.publish();
        responders.into_iter().flatten().for_each(|responder| responder.send(()));
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<Builder> {
        if force || self.snapshot_is_due() { Some(self.get_snapshot_builder().await) } else { None }
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        self.replay_cost = 0;
        Builder { state: self.applied.clone(), store: self.saved.clone() }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, image: Image) -> io::Result<()> {
        self.applied = Snapshot { meta: meta.clone(), snapshot: image };
        self.get_snapshot_builder().await.build_snapshot().await?;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<State>> {
        Ok(self.saved.current.borrow().0.clone())
    }
}
