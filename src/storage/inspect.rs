//! Verifies the logs of a stopped node.
//!
//! It rehearses the next start's recovery on a disk that drops every change, and then reads what a start takes on
//! trust: each checkpointed batch, index page and page of aborts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::checkpoint::{self, Run};
use super::facts::SavedLog;
use super::index::{PAGE_LEN, decode_page};
use super::journal::{self, Surveyed};
use super::layout::{CHECKPOINTS, PARTITIONS, SegmentName, parse_partition_folder, partition_folder};
use super::recovery::{last_complete, repair_all};
use super::repair::{Repair, take_batches};
use super::segment::Summary;
use super::{Disk, sealed_file};
use crate::types::{Offset, PartitionId, Timestamp};
use crate::wire::Batch;

#[derive(Default)]
pub struct Inspection {
    pub checkpoints: usize,
    pub journal_files: usize,
    /// Those that no checkpoint covers, which the next start replays.
    pub journal_entries: usize,
    pub logs: Vec<InspectedLog>,
    /// Each names a file, and the position where there is one.
    pub damage: Vec<String>,
    /// Faults that cost no data.
    pub notes: Vec<String>,
}

/// A log as the next start will have it.
pub struct InspectedLog {
    pub id: PartitionId,
    pub start: Offset,
    pub end: Offset,
    pub is_sound: bool,
    pub segments: Vec<InspectedSegment>,
}

#[derive(Serialize)]
pub struct InspectedSegment {
    pub file: String,
    pub start: Offset,
    pub end: Offset,
    /// With those that are only in the journal so far.
    pub bytes: u32,
    pub latest_timestamp: Timestamp,
}

/// Verifies the logs that are `wanted`. `disk` is written to as by a start, so pass a [`ReadOnlyDisk`](super::ReadOnlyDisk).
pub async fn inspect<D: Disk>(disk: &D, wanted: impl Fn(PartitionId) -> bool) -> io::Result<Inspection> {
    let mut found = Inspection::default();
    let runs = disk.list(Path::new(CHECKPOINTS)).await?.iter().filter_map(|name| Run::parse(name)).collect();
    let names = disk.list(Path::new(PARTITIONS)).await?;
    let folders = names.iter().filter_map(|name| parse_partition_folder(name)).collect();
    let repair = Repair { disk, now: Timestamp::now(), folders, discards: BTreeSet::new() };
    let files = found.unless_damaged(journal::survey(disk).await)?.unwrap_or_default();
    found.journal_files = files.len();
    for run in found.unless_damaged(last_complete(&repair, &runs, &files))?.unwrap_or_default() {
        let outcome = found.shard(&repair, run, &files, &wanted).await;
        found.unless_damaged(outcome)?;
    }
    Ok(found)
}

impl Inspection {
    /// Notes an error as damage, unless it only says that this user may not look.
    fn unless_damaged<T>(&mut self, outcome: io::Result<T>) -> io::Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() != ErrorKind::PermissionDenied => {
                self.damage.push(error.to_string());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    async fn shard<D: Disk>(
        &mut self,
        repair: &Repair<'_, D>,
        run: Run,
        files: &[Surveyed],
        wanted: impl Fn(PartitionId) -> bool,
    ) -> io::Result<()> {
        let disk = repair.disk;
        let (start, saved) = checkpoint::read(disk, run).await?;
        self.checkpoints += 1;
        let checkpointed =
            saved.iter().flat_map(|log| log.segments.iter().map(|it| ((log.id, it.name), (it.size, it.end))));
        let checkpointed = checkpointed.collect();
        let replay = journal::read_journal(disk, files, start.generation, start.sequence).await;
        let entries = self.unless_damaged(replay.map(|replay| replay.entries().count()))?;
        self.journal_entries += entries.unwrap_or(0);
        let logs = match entries {
            Some(_) => repair_all(repair, vec![run], files).await?.into_iter().map(|it| it.log).collect(),
            None => saved,
        };
        for log in logs.iter().filter(|log| wanted(log.id)) {
            self.log(disk, log, &checkpointed).await?;
        }
        Ok(())
    }

    async fn log<D: Disk>(
        &mut self,
        disk: &D,
        log: &SavedLog,
        checkpointed: &BTreeMap<(PartitionId, SegmentName), (u32, Offset)>,
    ) -> io::Result<()> {
        let earlier_damage = self.damage.len();
        let cause = log.facts.damage.as_ref().map(|damage| damage.cause.clone());
        self.damage.extend(cause.clone());
        let is_named =
            |path: &Path| cause.as_ref().is_some_and(|cause| cause.contains(&*path.to_string_lossy()));
        let mut segments = Vec::new();
        for segment in log.segments.iter().filter(|segment| segment.size > 0) {
            let path = segment.name.log(log.id);
            // Recovery has checked the rest.
            let (size, end) = checkpointed.get(&(log.id, segment.name)).copied().unwrap_or_default();
            let (size, offsets) = (size.min(segment.size), segment.name.base..end.min(segment.end));
            if size > 0 && !is_named(&path) {
                self.unless_damaged(verify_batches(disk, &path, offsets, size).await)?;
                self.notes.extend(verify_index(disk, segment.name.index(log.id), segment).await);
            }
            segments.push(InspectedSegment {
                file: disk.show(&path).to_string_lossy().into_owned(),
                start: segment.name.base,
                end: segment.end,
                bytes: segment.size,
                latest_timestamp: segment.latest,
            });
        }
        let pages = log.facts.transactions.aborts.files().map(|name| partition_folder(log.id).join(name));
        for page in pages.filter(|page| !is_named(page)) {
            self.unless_damaged(sealed_file::read(disk, &page).await)?;
        }
        let (start, end, is_sound) = (log.facts.start, log.facts.end, self.damage.len() == earlier_damage);
        self.logs.push(InspectedLog { id: log.id, start, end, is_sound, segments });
        Ok(())
    }
}

/// Fails at the first bad batch among the file's first `size` bytes.
async fn verify_batches<D: Disk>(disk: &D, path: &Path, offsets: Range<Offset>, size: u32) -> io::Result<()> {
    let file = disk.open(path).await?;
    let (mut end, mut fault) = (offsets.start, "no whole batch begins there");
    let take = |batch: Batch| {
        let header = batch.header();
        if !batch.crc_matches() {
            fault = "the batch's checksum does not match";
        } else if !(end..header.next_offset()).contains(&header.base_offset())
            || header.next_offset() > offsets.end
        {
            // No checksum covers a batch's offset.
            fault = "the batch's offset is out of order";
        } else {
            end = header.next_offset();
            return true;
        }
        false
    };
    let position = take_batches(disk, &file, 0..size, take).await?;
    if position == size {
        return Ok(());
    }
    let cause = format!("{:?} is damaged at position {position}, offset {end}: {fault}", disk.show(path));
    Err(io::Error::new(ErrorKind::InvalidData, cause))
}

/// A page that was never written is absent or all zeros.
async fn verify_index<D: Disk>(disk: &D, path: PathBuf, segment: &Summary) -> Option<String> {
    let file = disk.open(&path).await.ok()?;
    for (position, &first) in (0..).step_by(PAGE_LEN).zip(segment.index.first_of_pages()) {
        let page = disk.read(&file, position, PAGE_LEN).await;
        if !page.is_ok_and(|page| page.iter().all(|&byte| byte == 0) || decode_page(&page, first).is_some()) {
            let path = disk.show(&path);
            return Some(format!("{path:?} has a bad page at position {position}; the node rebuilds it"));
        }
    }
    None
}
