//! Raft's log and vote: one file, and a copy in memory that snapshots keep short.
//!
//! Votes and entries are appended. Removing entries rewrites the file, or on a full disk appends a frame that says so.
//! openraft makes one call at a time, and each returns only after its sync.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};

use super::file::{FrameFile, damaged};
use super::network::PART_BYTES;
use super::stored::{LogFrame, encoded_size};
use super::{Disk, Types, Voter};
use crate::types::{ClusterId, Failure};

pub const FILE: &str = "log";

/// A write that takes this long has hung, and other nodes should take over.
const STUCK_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct LogStore {
    disk: Disk,
    owner: Voter,
    cluster: Arc<OnceLock<ClusterId>>,
    file: Arc<Mutex<FrameFile>>,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
pub(super) struct Contents {
    has_owner: bool,
    writing_since: Option<Instant>,
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    /// By index, with no gap after `purged`.
    pub(super) entries: BTreeMap<u64, EntryOf<Types>>,
}

impl Contents {
    /// Checks that the frames are this node's, and join up with each other and with the snapshot.
    pub(super) fn of(
        frames: Vec<LogFrame>,
        disk: &Disk,
        snapshot: Option<u64>,
        owner: Voter,
        cluster: &OnceLock<ClusterId>,
    ) -> Result<Self, Failure> {
        let path = disk.directory.join(FILE);
        let mut contents = Self::default();
        for frame in frames {
            match frame {
                LogFrame::Owner(_, writer) if writer != owner => {
                    return Err(disk.foreign(format!("it was written by {writer}, and this is {owner}")));
                }
                LogFrame::Owner(stored, _) => match *cluster.get_or_init(|| stored) {
                    known if known == stored => contents.has_owner = true,
                    known => return Err(disk.foreign(format!("it belongs to cluster {stored}, not {known}"))),
                },
                LogFrame::Vote(vote) => contents.vote = Some(vote.raft()),
                LogFrame::Purged(id) => contents.purge(id.log_id()),
                LogFrame::Truncated(from) => contents.truncate(from),
                LogFrame::Entry(id, payload) => {
                    let expected = contents.last().map_or(0, |last| last.index.saturating_add(1));
                    let entry = payload.entry(id);
                    if entry.log_id.index != expected {
                        return Err(damaged(&path, format!("entry {expected} is missing")));
                    }
                    contents.entries.insert(expected, entry);
                }
            }
        }
        if contents.purged.index() > snapshot {
            return Err(damaged(&path, "the snapshot that holds its earlier entries is missing or too old"));
        }
        Ok(contents)
    }

    fn last(&self) -> Option<LogIdOf<Types>> {
        self.entries.values().next_back().map(|entry| entry.log_id).or(self.purged)
    }

    fn truncate(&mut self, from: u64) {
        self.entries.retain(|&index, _| index < from);
    }

    fn purge(&mut self, last: LogIdOf<Types>) {
        self.entries.retain(|&index, _| index > last.index);
        self.purged = Some(last).into_iter().chain(self.purged).max_by_key(|id| id.index);
    }

    fn frames(&self) -> Vec<LogFrame> {
        let purged = self.purged.map(|id| LogFrame::Purged(id.into()));
        self.vote
            .iter()
            .map(|&vote| LogFrame::Vote(vote.into()))
            .chain(purged)
            .chain(self.entries.values().map(LogFrame::from))
            .collect()
    }
}

impl LogStore {
    /// `snapshot` is the index of the snapshot's last entry, which the log must join up with.
    pub(super) fn open(
        disk: Disk,
        snapshot: Option<u64>,
        owner: Voter,
        cluster: Arc<OnceLock<ClusterId>>,
    ) -> Result<Self, Failure> {
        let path = disk.directory.join(FILE);
        let (file, frames) = match FrameFile::open(path.clone())? {
            Some(opened) => opened,
            None if snapshot.is_some() => return Err(damaged(&path, "it is missing")),
            None => (FrameFile::create::<LogFrame>(path.clone(), [])?, Vec::new()),
        };
        let contents = Contents::of(frames, &disk, snapshot, owner, &cluster)?;
        Ok(Self {
            disk,
            owner,
            cluster,
            file: Arc::new(Mutex::new(file)),
            contents: Arc::new(Mutex::new(contents)),
        })
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        lock(&self.contents)
    }

    pub(super) fn last(&self) -> Option<LogIdOf<Types>> {
        self.contents().last()
    }

    pub fn is_stuck(&self) -> bool {
        self.contents().writing_since.is_some_and(|since| since.elapsed() > STUCK_AFTER)
    }

    /// Puts the owner before `frames`. A node is in its cluster from the moment that it first votes or appends.
    fn owned(&self, frames: Vec<LogFrame>) -> io::Result<Vec<LogFrame>> {
        let cluster = self.cluster.get().ok_or_else(|| io::Error::other("the node has no cluster"))?;
        self.contents().has_owner = true;
        Ok(std::iter::once(LogFrame::Owner(*cluster, self.owner)).chain(frames).collect())
    }

    async fn write(
        &self,
        work: impl FnOnce(&mut FrameFile) -> Result<(), Failure> + Send + 'static,
    ) -> io::Result<()> {
        let file = self.file.clone();
        self.contents().writing_since = Some(Instant::now());
        let written = self.disk.write(move || work(&mut lock(&file))).await;
        self.contents().writing_since = None;
        written
    }

    async fn append_frames(&self, frames: Vec<LogFrame>) -> io::Result<()> {
        let has_owner = self.contents().has_owner;
        let frames = if has_owner { frames } else { self.owned(frames)? };
        self.write(|file| file.append(frames)).await
    }

    /// `removal` says what has gone from the contents.
    async fn rewrite(&self, removal: LogFrame) -> io::Result<()> {
        let frames = self.contents().frames();
        let frames = self.owned(frames)?;
        self.write(|file| file.replace(frames, removal)).await
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.contents().entries.range(range).map(|(_, entry)| entry.clone()).collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<EntryOf<Types>>> {
        let (contents, mut bytes) = (self.contents(), 0);
        let fits = |entry: &&EntryOf<Types>| {
            let had_room = bytes < PART_BYTES;
            bytes += encoded_size(&LogFrame::from(*entry));
            had_room
        };
        Ok(contents.entries.range(start..end).map(|(_, entry)| entry).take_while(fits).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.contents().vote)
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.contents();
        Ok(LogState { last_purged_log_id: contents.purged, last_log_id: contents.last() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.append_frames(vec![LogFrame::Vote((*vote).into())]).await?;
        self.contents().vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        let entries = Vec::from_iter(entries);
        self.append_frames(entries.iter().map(LogFrame::from).collect()).await?;
        self.contents().entries.extend(entries.into_iter().map(|entry| (entry.log_id.index, entry)));
        callback.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.contents().truncate(last.next_index());
        self.rewrite(LogFrame::Truncated(last.next_index())).await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.contents().purge(last);
        self.rewrite(LogFrame::Purged(last.into())).await
    }
}
