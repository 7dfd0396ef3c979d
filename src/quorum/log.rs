//! Raft's log and vote: one file, and a copy in memory that snapshots keep short.
//!
//! Votes and entries are appended. Removing entries rewrites the file. openraft makes one call at a time, and
//! each returns only after its sync.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader, Vote};

use super::file::{FrameFile, damaged};
use super::stored::LogFrame;
use super::{Disk, Types};
use crate::types::Failure;

pub const FILE: &str = "log";

#[derive(Clone)]
pub struct LogStore {
    disk: Disk,
    file: Arc<Mutex<FrameFile>>,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
struct Contents {
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    /// By index, with no gap after `purged`.
    entries: BTreeMap<u64, EntryOf<Types>>,
}

impl Contents {
    fn last(&self) -> Option<LogIdOf<Types>> {
        self.entries.values().next_back().map(|entry| entry.log_id).or(self.purged)
    }

    fn frames(&self) -> Vec<LogFrame> {
        let purged = self.purged.map(|id| LogFrame::Purged(id.into()));
        self.vote
            .iter()
            .map(LogFrame::from)
            .chain(purged)
            .chain(self.entries.values().map(LogFrame::from))
            .collect()
    }
}

impl LogStore {
    /// `snapshot` is the index of the snapshot's last entry, which the log must join up with.
    pub fn open(disk: Disk, snapshot: Option<u64>) -> Result<Self, Failure> {
        let path = disk.directory.join(FILE);
        let (file, frames) = match FrameFile::open(path.clone())? {
            Some(opened) => opened,
            None if snapshot.is_some() => return Err(damaged(&path, "it is missing")),
            None => (FrameFile::create::<LogFrame>(path.clone(), [])?, Vec::new()),
        };
        let mut contents = Contents::default();
        for frame in frames {
            match frame {
                LogFrame::Vote { term, leader, committed } => {
                    contents.vote = Some(Vote { committed, ..Vote::new(term, leader) });
                }
                LogFrame::Purged(id) => contents.purged = Some(id.log_id()),
                LogFrame::Entry(id, payload) => {
                    let (entry, expected) = (payload.entry(id), contents.last().next_index());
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
        Ok(Self { disk, file: Arc::new(Mutex::new(file)), contents: Arc::new(Mutex::new(contents)) })
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        lock(&self.contents)
    }

    async fn append_frames(&self, frames: Vec<LogFrame>) -> io::Result<()> {
        let file = self.file.clone();
        self.disk.write(move || lock(&file).append(frames)).await
    }

    async fn rewrite(&self) -> io::Result<()> {
        let (path, frames) = (self.disk.directory.join(FILE), self.contents().frames());
        let rewrite = move || FrameFile::create(path, frames).inspect(FrameFile::reserve);
        let rewritten = self.disk.write(rewrite).await?;
        *lock(&self.file) = rewritten;
        Ok(())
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
        self.append_frames(vec![vote.into()]).await?;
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
        self.contents().entries.retain(|&index, _| index < last.next_index());
        self.rewrite().await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.contents().entries.retain(|&index, _| index > last.index);
        self.contents().purged = Some(last);
        self.rewrite().await
    }
}
