//! Opens a data directory: joins the last run's checkpoints, journals and segments, and deals the logs to shards.
//!
//! It never looks at metadata, which may be older than the journal. It ends with a checkpoint for each new shard, so
//! the number of shards may change and the old journals mean nothing from then on.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::checkpoint::{self, JournalStart, Run, encode};
use super::facts::SavedLog;
use super::files::{SYNC_EVERYTHING_FROM, SYNCS_AT_ONCE};
use super::journal::{self, EntryKind, JournalFile, Surveyed};
use super::layout::{CHECKPOINTS, JOURNAL, PARTITIONS, discard_marker, parse_partition_folder};
use super::repair::{Repair, Repaired};
use super::{Disk, Limits, sealed_file};
use crate::types::{Offset, PartitionId, Timestamp};

const REPAIRS_AT_ONCE: usize = 8;

/// A new journal starts with a small file, so that an empty node starts at once and stays small.
const FIRST_JOURNAL_FILE: u64 = 1 << 20;

/// What one shard gets from recovery.
pub struct Share {
    pub(super) run: Run,
    pub(super) generation: u64,
    pub(super) journal_files: Vec<PathBuf>,
    pub(super) logs: Vec<SavedLog>,
}

/// Recovers the directory for `shards` shards. Everything that it keeps is durable when it returns.
pub async fn recover<D: Disk>(
    disk: &D,
    limits: Limits,
    shards: usize,
    now: Timestamp,
) -> io::Result<Vec<Share>> {
    // After `kill -9` these may hold names that a power loss would still take back.
    disk.sync_folder(Path::new(CHECKPOINTS)).await?;
    disk.sync_folder(Path::new(JOURNAL)).await?;

    let old_checkpoints = disk.list(Path::new(CHECKPOINTS)).await?;
    let runs: BTreeSet<Run> = old_checkpoints.iter().filter_map(|name| Run::parse(name)).collect();
    let names = disk.list(Path::new(PARTITIONS)).await?;
    let folders = names.iter().filter_map(|name| parse_partition_folder(name)).collect();
    let discards =
        names.iter().filter_map(|name| parse_partition_folder(name.strip_suffix(".discard")?)).collect();
    let journal_files = journal::survey(disk).await?;
    let repair = Repair { disk, now, folders, discards };
    let repaired =
        repair_all(&repair, last_complete(&repair, &runs, &journal_files)?, &journal_files).await?;
    sync_changes(disk, &repaired).await?;

    let number = runs.last().map_or(1, |run| run.number + 1);
    let mut shares: Vec<Share> =
        (0..shards).map(|shard| Share::empty(Run { number, shard, shards })).collect();
    for Repaired { log, .. } in repaired {
        shares[log.id.shard(shards)].logs.push(log);
    }
    for share in &shares {
        let mut content = Vec::new();
        encode(&JournalStart { generation: share.generation, sequence: 0 }, &mut content);
        share.logs.iter().for_each(|log| encode(log, &mut content));
        sealed_file::replace(disk, &share.run.path(), &content).await?;
    }
    disk.sync_folder(Path::new(CHECKPOINTS)).await?;

    let old_checkpoints = old_checkpoints.iter().map(|name| Path::new(CHECKPOINTS).join(name));
    for path in old_checkpoints.chain(repair.discards.iter().copied().map(discard_marker)) {
        disk.remove(&path).await?;
    }
    // An earlier run that came back would hide the loss of one of this run's checkpoints.
    disk.sync_folder(Path::new(CHECKPOINTS)).await?;
    deal_journal_files(disk, limits, journal_files, &mut shares).await?;
    Ok(shares)
}

impl Share {
    pub fn damaged(&self) -> impl Iterator<Item = PartitionId> {
        self.logs.iter().filter(|log| log.facts.damage.is_some()).map(|log| log.id)
    }

    fn empty(run: Run) -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self { run, generation: high ^ low, journal_files: Vec::new(), logs: Vec::new() }
    }
}

/// The shards of the last start that wrote all its checkpoints. A later one died before it served anything.
pub(super) fn last_complete<D: Disk>(
    Repair { disk, folders, .. }: &Repair<'_, D>,
    runs: &BTreeSet<Run>,
    journal_files: &[Surveyed],
) -> io::Result<Vec<Run>> {
    let siblings = |run: Run| (0..run.shards).map(move |shard| Run { shard, ..run });
    if let Some(&complete) = runs.iter().rfind(|&&run| siblings(run).all(|sibling| runs.contains(&sibling))) {
        return Ok(siblings(complete).collect());
    }
    if folders.is_empty() && journal_files.is_empty() {
        return Ok(Vec::new());
    }
    let missing = runs.last().and_then(|&run| siblings(run).find(|sibling| !runs.contains(sibling)));
    let path = disk.show(&missing.map_or(CHECKPOINTS.into(), Run::path));
    Err(io::Error::new(ErrorKind::InvalidData, format!("a checkpoint is missing: {path:?}")))
}

/// Repairs one old shard's logs at a time, so that only one journal is in memory.
pub(super) async fn repair_all<D: Disk>(
    repair: &Repair<'_, D>,
    runs: Vec<Run>,
    files: &[Surveyed],
) -> io::Result<Vec<Repaired>> {
    let (mut repaired, mut unclaimed) = (Vec::new(), repair.folders.clone());
    let unwritten = |id| (SavedLog::empty(id, Offset(0)), Vec::new());
    for run in runs {
        let (start, saved) = checkpoint::read(repair.disk, run).await?;
        let replay = journal::read_journal(repair.disk, files, start.generation, start.sequence).await?;
        let mut logs: BTreeMap<_, _> = saved.into_iter().map(|log| (log.id, (log, Vec::new()))).collect();
        for id in unclaimed.extract_if(.., |id| id.shard(run.shards) == run.shard) {
            logs.entry(id).or_insert_with(|| unwritten(id));
        }
        let mut truncates = false;
        for (entry, place) in replay.entries() {
            truncates |= entry.kind == EntryKind::Truncated;
            logs.entry(entry.partition).or_insert_with(|| unwritten(entry.partition)).1.push((entry, place));
        }
        if truncates {
            // Files are about to be cut on the word of entries that may so far be only in the page cache.
            repair.disk.sync_everything().await?;
        }
        let repairs = stream::iter(logs.into_values()).map(|(log, entries)| repair.log(log, entries));
        repaired.extend(repairs.buffered(REPAIRS_AT_ONCE).try_collect::<Vec<_>>().await?);
    }
    Ok(repaired)
}

async fn sync_changes<D: Disk>(disk: &D, repaired: &[Repaired]) -> io::Result<()> {
    let files: Vec<&PathBuf> = repaired.iter().flat_map(|each| &each.unsynced_files).collect();
    if files.len() >= SYNC_EVERYTHING_FROM {
        return disk.sync_everything().await;
    }
    let sync = async |path: &Path| disk.sync(&disk.open(path).await?).await;
    stream::iter(files).map(Ok).try_for_each_concurrent(SYNCS_AT_ONCE, |path| sync(path)).await?;
    for folder in repaired.iter().filter_map(|each| each.unsynced_folder.as_deref()) {
        disk.sync_folder(folder).await?;
    }
    disk.sync_folder(Path::new(PARTITIONS)).await
}

/// Hands the old journal files out again, since they are filled already and a full disk has no room for new ones.
async fn deal_journal_files<D: Disk>(
    disk: &D,
    limits: Limits,
    files: Vec<Surveyed>,
    shares: &mut [Share],
) -> io::Result<()> {
    let wanted = (limits.journal / limits.journal_file) as usize * shares.len();
    for (nth, Surveyed { path, .. }) in files.into_iter().enumerate() {
        match nth < wanted {
            true => shares[nth % shares.len()].journal_files.push(path),
            false => disk.remove(&path).await?,
        }
    }
    for share in shares.iter_mut().filter(|share| share.journal_files.is_empty()) {
        share
            .journal_files
            .push(JournalFile::create(disk, FIRST_JOURNAL_FILE.min(limits.journal_file)).await?.0);
    }
    Ok(())
}
