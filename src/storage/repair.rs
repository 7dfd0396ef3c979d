//! Brings one log from its checkpoint to the end of what survived.
//!
//! First its files are read past the checkpoint, then the journal adds what they lack. Nothing is changed until the
//! log is known to reach every offset that was synced. One that does not is damaged, and stays as it was found.

use std::collections::BTreeSet;
use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};

use super::Disk;
use super::journal::{Entry, EntryKind};
use super::layout::{SegmentName, discard_marker, partition_folder};
use super::log::{Damage, SavedLog};
use super::segment::Summary;
use crate::types::{Offset, PartitionId, Timestamp};
use crate::wire::batch::{Header, batches};

const SCAN_STEP: usize = 1 << 20;

/// A journal entry, with its file and position if it is known to have been durable.
type Replayed<'a> = (Entry<'a>, Option<(&'a Path, usize)>);

pub struct Repair<'a, D> {
    pub disk: &'a D,
    pub now: Timestamp,
    /// The partitions that have a folder.
    pub folders: BTreeSet<PartitionId>,
    /// The partitions that the operator gives up, should they be damaged.
    pub discards: BTreeSet<PartitionId>,
}

pub struct Repaired {
    pub log: SavedLog,
    pub unsynced_files: Vec<PathBuf>,
    pub unsynced_folder: Option<PathBuf>,
}

impl SavedLog {
    fn active(&mut self) -> &mut Summary {
        self.segments.last_mut().expect("a log has an active segment")
    }

    fn note(&mut self, batch: Header, now: Timestamp) {
        self.facts.note(batch, now);
        self.active().note(batch, now);
    }
}

impl<D: Disk> Repair<'_, D> {
    pub async fn log(&self, saved: SavedLog, entries: Vec<Replayed<'_>>) -> io::Result<Repaired> {
        let (id, folder) = (saved.id, partition_folder(saved.id));
        let names = if self.folders.contains(&id) { self.disk.list(&folder).await? } else { Vec::new() };
        let logs = names.iter().filter(|name| name.ends_with(".log"));
        let present: BTreeSet<SegmentName> = logs.filter_map(|name| SegmentName::parse(name)).collect();

        let mut log = saved.clone();
        if let Some(cause) = self.check_listed(&saved, &present).await? {
            return self.take_offline(saved, cause, &entries).await;
        }
        let mut unsynced_files = self.scan(&mut log, &present).await?;
        let (path, kept) = (log.active().name.log(id), log.active().size);
        let (missing, stop) = self.replay(&mut log, &entries);
        if log.facts.end < needed(&saved, &entries) || stop.is_some() {
            let unreadable = || format!("{:?} is damaged at position {kept}", self.disk.show(&path));
            return self.take_offline(saved, stop.unwrap_or_else(unreadable), &entries).await;
        }

        if unsynced_files.last() == Some(&path) || !missing.is_empty() {
            let file = self.disk.create(&path).await?;
            self.disk.truncate(&file, kept.into()).await?;
            self.disk.write(
                &file,
                kept.into(),
                &mut missing.into_iter().map(IoSlice::new).collect::<Vec<_>>(),
            )?;
            unsynced_files.push(path);
            unsynced_files.dedup();
        }
        let listed: BTreeSet<SegmentName> = log.segments.iter().map(|segment| segment.name).collect();
        let is_stray = |name: &&String| SegmentName::parse(name).is_some_and(|name| !listed.contains(&name));
        let mut changed = !unsynced_files.is_empty();
        for stray in names.iter().filter(is_stray) {
            self.disk.remove(&folder.join(stray)).await?;
            changed = true;
        }
        log.facts.damage = None;
        log.segments.iter_mut().for_each(|segment| segment.index.forget_recent());
        Ok(Repaired { log, unsynced_files, unsynced_folder: changed.then_some(folder) })
    }

    /// Says what is wrong if a segment that the checkpoint lists is missing or too short.
    async fn check_listed(
        &self,
        saved: &SavedLog,
        present: &BTreeSet<SegmentName>,
    ) -> io::Result<Option<String>> {
        for segment in saved.segments.iter().filter(|segment| segment.size > 0) {
            let path = segment.name.log(saved.id);
            if !present.contains(&segment.name) {
                return Ok(Some(format!("{:?} is missing", self.disk.show(&path))));
            }
            let (size, synced) = (self.disk.size(&self.disk.open(&path).await?)?, segment.size);
            if size < synced.into() {
                return Ok(Some(format!(
                    "{:?} ends at position {size}, not at {synced}",
                    self.disk.show(&path)
                )));
            }
        }
        Ok(None)
    }

    /// Adds the whole batches that follow the checkpoint. Returns the files that hold anything past it.
    async fn scan(&self, log: &mut SavedLog, present: &BTreeSet<SegmentName>) -> io::Result<Vec<PathBuf>> {
        let mut grown = Vec::new();
        while present.contains(&log.active().name) {
            let path = log.active().name.log(log.id);
            let file = self.disk.open(&path).await?;
            let size = self.disk.size(&file)?;
            if size > log.active().size.into() {
                grown.push(path);
                self.scan_file(log, &file, size).await?;
            }
            let next = SegmentName::first(log.facts.end);
            if u64::from(log.active().size) < size || size == 0 || !present.contains(&next) {
                break;
            }
            log.segments.push(Summary::empty(next));
        }
        Ok(grown)
    }

    async fn scan_file(&self, log: &mut SavedLog, file: &D::File, size: u64) -> io::Result<()> {
        let mut wanted = SCAN_STEP;
        loop {
            let position = log.active().size;
            let left = (size.min(u32::MAX.into()) - u64::from(position)) as usize;
            let window = self.disk.read(file, position.into(), wanted.min(left)).await?;
            for batch in batches(&window) {
                if batch.header().base_offset() != log.facts.end || !batch.crc_matches() {
                    return Ok(());
                }
                log.note(batch.header(), self.now);
            }
            wanted = match Header::parse(&window) {
                _ if log.active().size > position => SCAN_STEP,
                Some(large) if large.size() > wanted && large.size() <= left => large.size(),
                _ => return Ok(()),
            };
        }
    }

    /// Adds the journal's batches that the files lack, and returns them. With them comes the cause, if the journal
    /// is damaged. An entry that is torn, or follows a gap, ends the log there.
    fn replay<'e>(&self, log: &mut SavedLog, entries: &[Replayed<'e>]) -> (Vec<&'e [u8]>, Option<String>) {
        let mut missing = Vec::new();
        for (entry, place) in entries.iter().filter(|(entry, _)| entry.kind == EntryKind::Append) {
            let end = log.facts.end;
            if entry.follows > end {
                break;
            }
            if entry.end <= end {
                continue;
            }
            let Some(bytes) = entry.batches else {
                return (
                    missing,
                    place.map(|(path, position)| format!("{path:?} is damaged at position {position}")),
                );
            };
            for batch in batches(bytes).filter(|batch| batch.header().base_offset() >= end) {
                log.note(batch.header(), self.now);
                missing.push(batch.bytes());
            }
        }
        (missing, None)
    }

    async fn take_offline(
        &self,
        mut log: SavedLog,
        cause: String,
        entries: &[Replayed<'_>],
    ) -> io::Result<Repaired> {
        let (id, folder) = (log.id, partition_folder(log.id));
        if let Some(damage) = log.facts.damage.as_ref().filter(|_| self.discards.contains(&id)) {
            if self.folders.contains(&id) {
                self.disk.rename(&folder, &folder.with_extension(format!("damaged-{}", self.now))).await?;
            }
            let log = SavedLog::empty(id, damage.needed);
            return Ok(Repaired { log, unsynced_files: Vec::new(), unsynced_folder: None });
        }

        // The journal is about to be reused, and may hold the only copy of these.
        let mut salvage: Vec<_> =
            entries.iter().filter_map(|(entry, _)| entry.batches).map(IoSlice::new).collect();
        let mut unsynced_files = Vec::new();
        if !salvage.is_empty() {
            let path = folder.join(format!("from-journal-{}.batches", self.now));
            self.disk.write(&self.disk.create(&path).await?, 0, &mut salvage)?;
            unsynced_files.push(path);
        }
        let journaled = entries.iter().map(|(entry, _)| entry.end).max().unwrap_or_default();
        let needed = needed(&log, entries).max(journaled);
        let marker = self.disk.show(&discard_marker(id));
        let cause =
            format!("{cause}; to give up the partition's records, make the file {marker:?} and restart");
        log.facts.damage.get_or_insert(Damage { cause, needed });
        Ok(Repaired { log, unsynced_folder: unsynced_files.first().map(|_| folder), unsynced_files })
    }
}

/// The offset up to which the log is known to have been durable, beyond what the journal's own rounds show.
fn needed(saved: &SavedLog, entries: &[Replayed<'_>]) -> Offset {
    let synced =
        entries.iter().filter(|(entry, _)| entry.kind == EntryKind::Synced).map(|(entry, _)| entry.end);
    synced.chain(saved.facts.damage.as_ref().map(|damage| damage.needed)).fold(saved.facts.end, Offset::max)
}
