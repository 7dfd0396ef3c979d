//! Brings one log from its checkpoint to the end of what survived.
//!
//! First its files are read past the checkpoint, then the journal adds what they lack, and so on after each truncation.
//! Nothing is changed until the log is known to reach every offset that was synced. One that does not is damaged, and
//! stays as it was found.

use std::collections::BTreeSet;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::path::PathBuf;

use super::Disk;
use super::aborts::Aborts;
use super::facts::{Damage, Facts, SavedLog};
use super::journal::EntryKind;
use super::layout::{SegmentName, discard_marker, partition_folder};
use super::segment::Summary;
use super::stretches::{History, Replayed, Stretch, damage_of, history};
use crate::types::{Offset, PartitionId, Timestamp};
use crate::wire::batch::{Batch, Header, batches};

const SCAN_STEP: usize = 1 << 20;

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

/// A file whose torn end is to be cut off, and what the journal has to put there.
struct Mend<'a> {
    path: PathBuf,
    kept: u32,
    missing: Vec<&'a [u8]>,
}

/// Which batches a scan may take.
struct Bounds {
    limit: Offset,
    /// Below this a checkpoint vouches for any gap.
    checkpointed: Offset,
    gaps: BTreeSet<(Offset, Offset)>,
}

impl Bounds {
    fn new(stretch: &Stretch, checkpointed: Offset) -> Self {
        let gaps = stretch.entries.iter().filter(|(entry, _)| entry.kind == EntryKind::Gap);
        let gaps = gaps.map(|(entry, _)| (entry.follows, entry.end)).collect();
        Self { limit: stretch.limit(), checkpointed, gaps }
    }

    fn admit(&self, end: Offset, batch: Header) -> bool {
        let base = batch.base_offset();
        let follows =
            base == end || (end..self.checkpointed).contains(&base) || self.gaps.contains(&(end, base));
        follows && batch.next_offset() <= self.limit
    }
}

impl SavedLog {
    /// Whether it has the shape that reads and compaction rely on.
    fn is_coherent(&self) -> bool {
        let holds_its_index =
            |it: &Summary| it.index.first_of_pages().iter().all(|page| page.position < it.size);
        let precedes_end =
            |it: &Summary| it.name.base < self.facts.end || (it.name.base, it.size) == (self.facts.end, 0);
        self.segments.is_sorted_by(|one, next| one.name < next.name)
            && self.segments.last().is_none_or(precedes_end)
            && self.segments.iter().all(holds_its_index)
    }

    fn note(&mut self, batch: Batch, now: Timestamp) {
        self.facts.note(batch, now, true);
        self.active().note(batch.header(), now);
    }
}

/// Offers `take` the batches in a range of a file, until it declines one or no whole one begins. Says where that was.
pub async fn take_batches<D: Disk>(
    disk: &D,
    file: &D::File,
    range: Range<u32>,
    mut take: impl FnMut(Batch) -> bool,
) -> io::Result<u32> {
    let (mut position, mut wanted) = (range.start, SCAN_STEP);
    loop {
        let (from, left) = (position, (range.end - position) as usize);
        let window = disk.read(file, from.into(), wanted.min(left)).await?;
        for batch in batches(&window) {
            if !take(batch) {
                return Ok(position);
            }
            position += batch.bytes().len() as u32;
        }
        wanted = match Header::parse(&window) {
            _ if position > from => SCAN_STEP,
            Some(large) if large.size() > wanted && large.size() <= left => large.size(),
            _ => return Ok(position),
        };
    }
}

impl<D: Disk> Repair<'_, D> {
    pub async fn log(&self, saved: SavedLog, entries: Vec<Replayed<'_>>) -> io::Result<Repaired> {
        let (id, folder) = (saved.id, partition_folder(saved.id));
        let names = if self.folders.contains(&id) { self.disk.list(&folder).await? } else { Vec::new() };
        let logs = names.iter().filter(|name| name.ends_with(".log"));
        let present: BTreeSet<SegmentName> = logs.filter_map(|name| SegmentName::parse(name)).collect();

        let mut log = saved.clone();
        let History { stretches, checkpointed, needed, mut damage } = history(&mut log, &entries);
        if let Some(cause) = self.check_listed(&log, &present).await? {
            return self.take_offline(saved, cause, needed, &entries).await;
        }
        let (mut unsynced_files, mut mends) = (Vec::new(), Vec::new());
        for stretch in stretches {
            let bounds = Bounds::new(&stretch, checkpointed);
            unsynced_files.extend(self.scan(&mut log, &present, &bounds, &mut mends).await?);
            let (path, kept) = (log.active().name.log(id), log.active().size);
            let (missing, stop) = self.replay(&mut log, &stretch);
            damage = stop.or(damage);
            mends.push(Mend { path, kept, missing });
            let Some(cut) = stretch.cut.filter(|cut| cut.facts.end == log.facts.end) else { break };
            log.segments.pop_if(|last| last.size == 0);
            log.segments.push(cut.first_segment());
            // The compactions since the checkpoint are undone.
            log.facts = Facts { first_dirty: cut.facts.first_dirty.min(log.facts.first_dirty), ..cut.facts };
        }
        if let Some(Mend { path, kept, .. }) = mends.last().filter(|_| log.facts.end < needed) {
            damage.get_or_insert_with(|| format!("{:?} is damaged at position {kept}", self.disk.show(path)));
        }
        if let Some(cause) = damage {
            return self.take_offline(saved, cause, needed, &entries).await;
        }

        let pages: BTreeSet<String> = log.facts.transactions.aborts.files().collect();
        if let Some(page) = pages.difference(&names.iter().cloned().collect()).next() {
            let cause = format!("{:?} is missing", self.disk.show(&folder.join(page)));
            return self.take_offline(saved, cause, needed, &entries).await;
        }

        for Mend { path, kept, missing } in mends {
            let grown = unsynced_files.contains(&path);
            if grown || !missing.is_empty() {
                let file = self.disk.create(&path).await?;
                self.disk.truncate(&file, kept.into()).await?;
                let mut missing: Vec<_> = missing.into_iter().map(IoSlice::new).collect();
                self.disk.write(&file, kept.into(), &mut missing)?;
                unsynced_files.extend((!grown).then_some(path));
            }
        }
        let listed: BTreeSet<SegmentName> = log.segments.iter().map(|segment| segment.name).collect();
        let is_stray = |name: &&String| {
            SegmentName::parse(name)
                .map_or(Aborts::is_page(name) && !pages.contains(*name), |name| !listed.contains(&name))
        };
        let mut changed = !unsynced_files.is_empty();
        for stray in names.iter().filter(is_stray) {
            self.disk.remove(&folder.join(stray)).await?;
            unsynced_files.retain(|path| !path.ends_with(stray));
            changed = true;
        }
        log.facts.damage = None;
        log.segments.iter_mut().for_each(|segment| segment.index.forget_recent());
        Ok(Repaired { log, unsynced_files, unsynced_folder: changed.then_some(folder) })
    }

    /// Says what is wrong if a segment that the checkpoint lists is missing or too short. A sealed one that is too long
    /// was padded or truncated, and loses the rest here.
    async fn check_listed(
        &self,
        saved: &SavedLog,
        present: &BTreeSet<SegmentName>,
    ) -> io::Result<Option<String>> {
        if !saved.is_coherent() {
            return Ok(Some(format!("the checkpoint of partition {} contradicts itself", saved.id)));
        }
        for (later, segment) in saved.segments.iter().rev().enumerate().rev().filter(|(_, it)| it.size > 0) {
            let path = segment.name.log(saved.id);
            if !present.contains(&segment.name) {
                return Ok(Some(format!("{:?} is missing", self.disk.show(&path))));
            }
            let file = self.disk.open(&path).await?;
            let (size, synced) = (self.disk.size(&file)?, segment.size);
            if later > 0 && size > synced.into() {
                self.disk.truncate(&file, synced.into()).await?;
            }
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
    async fn scan(
        &self,
        log: &mut SavedLog,
        present: &BTreeSet<SegmentName>,
        bounds: &Bounds,
        mends: &mut Vec<Mend<'_>>,
    ) -> io::Result<Vec<PathBuf>> {
        let mut grown = Vec::new();
        while present.contains(&log.active().name) {
            let path = log.active().name.log(log.id);
            let file = self.disk.open(&path).await?;
            let size = self.disk.size(&file)?;
            if size > log.active().size.into() {
                grown.push(path.clone());
                let unread = log.active().size..size.try_into().unwrap_or(u32::MAX);
                let take = |batch: Batch| {
                    let is_sound = bounds.admit(log.facts.end, batch.header()) && batch.is_sound();
                    if is_sound {
                        log.note(batch, self.now);
                    }
                    is_sound
                };
                take_batches(self.disk, &file, unread, take).await?;
            }
            let next = SegmentName { base: log.facts.end, revision: log.active().name.revision };
            if log.active().size == 0 || next.base >= bounds.limit || !present.contains(&next) {
                break;
            }
            if size > log.active().size.into() {
                mends.push(Mend { path, kept: log.active().size, missing: Vec::new() });
            }
            log.segments.push(Summary::empty(next));
        }
        Ok(grown)
    }

    /// Adds the journal's batches that the files lack, and returns them. With them comes the cause, if the journal
    /// is damaged. An entry that is torn, or follows a gap, ends the log there.
    fn replay<'a>(&self, log: &mut SavedLog, stretch: &Stretch<'_, 'a>) -> (Vec<&'a [u8]>, Option<String>) {
        let mut missing = Vec::new();
        for replayed @ (entry, _) in
            stretch.entries.iter().filter(|(entry, _)| entry.kind == EntryKind::Append)
        {
            let end = log.facts.end;
            if entry.follows > end || end >= stretch.limit() {
                break;
            }
            log.facts.raise_watermark(entry.watermark);
            if entry.end <= end {
                continue;
            }
            let Some(bytes) = entry.batches else { return (missing, damage_of(replayed)) };
            let is_new =
                |header: Header| header.base_offset() >= end && header.next_offset() <= stretch.limit();
            for batch in batches(bytes).filter(|batch| is_new(batch.header())) {
                log.note(batch, self.now);
                missing.push(batch.bytes());
            }
        }
        (missing, None)
    }

    async fn take_offline(
        &self,
        mut log: SavedLog,
        cause: String,
        needed: Offset,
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
        let appends = entries.iter().filter(|(entry, _)| entry.kind == EntryKind::Append);
        let mut salvage: Vec<_> = appends.filter_map(|(entry, _)| entry.batches).map(IoSlice::new).collect();
        let mut unsynced_files = Vec::new();
        if !salvage.is_empty() {
            let path = folder.join(format!("from-journal-{}.batches", self.now));
            self.disk.write(&self.disk.create(&path).await?, 0, &mut salvage)?;
            unsynced_files.push(path);
        }
        let journaled = entries.iter().map(|(entry, _)| entry.end).max().unwrap_or_default();
        let needed = needed.max(journaled);
        let marker = self.disk.show(&discard_marker(id));
        let cause =
            format!("{cause}; to give up the partition's records, make the file {marker:?} and restart");
        log.facts.damage.get_or_insert(Damage { cause, needed });
        Ok(Repaired { log, unsynced_folder: unsynced_files.first().map(|_| folder), unsynced_files })
    }
}
