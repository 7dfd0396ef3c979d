//! The index of a log's aborted transactions, in the order of their markers.
//!
//! The latest are in memory and in checkpoints. After a checkpoint they move to pages, which are files that never
//! change. A look-up reads only the pages that have something for it, so neither it nor a checkpoint grows with
//! the number of aborts in the log.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::checkpoint::encode;
use super::layout::partition_folder;
use super::{Disk, Log, Store, sealed_file};
use crate::types::{Offset, PartitionId, ProducerId};

/// The fewest aborts that are worth a file, and the most that one holds.
const PAGE_LEN: Range<usize> = if cfg!(any(test, fuzzing)) { 3..8 } else { 256..4096 };

const EXTENSION: &str = ".aborts";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abort {
    pub producer: ProducerId,
    pub first: Offset,
    pub marker: Offset,
    /// No transaction that is aborted later begins below this.
    pub(super) stable: Offset,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Page {
    name: u64,
    /// Its markers lie in here. A truncation may have left others in the file.
    markers: (Offset, Offset),
    lowest_first: Offset,
    /// That of its first abort.
    stable: Offset,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Aborts {
    pages: Vec<Page>,
    recent: Vec<Abort>,
    /// Aborts whose markers lie below this are forgotten, since none of their records is left.
    floor: Offset,
    /// Pages whose files can go once a checkpoint no longer lists them.
    #[serde(skip)]
    dropped: Vec<u64>,
}

fn path(partition: PartitionId, page: u64) -> PathBuf {
    partition_folder(partition).join(format!("{page}{EXTENSION}"))
}

impl Aborts {
    pub fn push(&mut self, abort: Abort) {
        self.recent.push(abort);
    }

    pub fn floor(&self) -> Offset {
        self.floor
    }

    pub fn cut(&mut self, end: Offset) {
        self.recent.retain(|abort| abort.marker < end);
        self.dropped.extend(self.pages.extract_if(.., |page| page.markers.0 >= end).map(|page| page.name));
        self.pages.iter_mut().for_each(|page| page.markers.1 = page.markers.1.min(end));
        self.floor = self.floor.min(end);
    }

    /// What is left when the log is emptied: only the files to remove.
    pub(super) fn emptied(&self) -> Self {
        let dropped = self.dropped.iter().copied().chain(self.pages.iter().map(|page| page.name));
        Self { dropped: dropped.collect(), ..Self::default() }
    }

    fn forget_below(&mut self, floor: Offset) {
        self.floor = self.floor.max(floor);
        self.recent.retain(|abort| abort.marker >= floor);
        self.dropped.extend(self.pages.extract_if(.., |page| page.markers.1 <= floor).map(|page| page.name));
    }

    /// The names of the files that the index needs.
    pub fn files(&self) -> impl Iterator<Item = String> {
        self.pages.iter().map(|page| format!("{}{EXTENSION}", page.name))
    }

    /// Whether a file of a partition's folder is a page, or the draft of one.
    pub fn is_page(file: &str) -> bool {
        file.ends_with(EXTENSION) || file.ends_with(".draft")
    }
}

/// What a checkpoint says of a log that has aborts.
pub(super) struct Saved<D: Disk> {
    log: Rc<Log<D>>,
    lineage: u64,
    /// The log has no aborted record below this.
    clean_below: Offset,
    watermark: Offset,
    /// The first of the log's dropped pages. They stay on its list until they are gone, as a checkpoint may fail.
    dropped: Vec<u64>,
}

impl<D: Disk> Saved<D> {
    pub fn of(log: &Rc<Log<D>>) -> Option<Self> {
        let mut state = log.state.borrow_mut();
        let (lineage, facts) = (state.lineage(), &mut state.facts);
        let aborts = &mut facts.transactions.aborts;
        let (clean_below, dropped) = (facts.start.max(facts.first_dirty), aborts.dropped.clone());
        if aborts.pages.is_empty() && aborts.recent.is_empty() && dropped.is_empty() {
            aborts.floor = clean_below.min(facts.end);
            return None;
        }
        Some(Self { log: log.clone(), lineage, clean_below, watermark: facts.watermark, dropped })
    }

    fn is_current(&self) -> bool {
        let state = self.log.state.borrow();
        state.lineage() == self.lineage && state.is_online()
    }
}

impl<D: Disk> Store<D> {
    /// The aborted transactions that reach into `offsets`, in the order of their markers.
    pub async fn aborts(&self, log: &Log<D>, offsets: Range<Offset>) -> io::Result<Vec<Abort>> {
        let (from, pages, recent) = {
            let aborts = &log.state.borrow().facts.transactions.aborts;
            let from = offsets.start.max(aborts.floor);
            let pages = aborts.pages[aborts.pages.partition_point(|page| page.markers.1 <= from)..].iter();
            let pages =
                pages.take_while(|page| page.stable < offsets.end).filter(|it| it.lowest_first < offsets.end);
            let recent: Vec<_> = reaching_into(&aborts.recent, from..offsets.end).collect();
            (from, pages.copied().collect::<Vec<_>>(), recent)
        };
        let mut found = Vec::new();
        for page in pages {
            let (disk, path) = (&self.files.disk, path(log.id, page.name));
            let damaged = |_| sealed_file::damaged(disk, &path);
            let aborts: Vec<Abort> =
                postcard::from_bytes(&sealed_file::read(disk, &path).await?).map_err(damaged)?;
            found.extend(reaching_into(&aborts, from..offsets.end).filter(|it| it.marker < page.markers.1));
        }
        found.extend(recent);
        Ok(found)
    }

    /// Follows the checkpoint. Only now can no crash bring back the records that retention and compaction removed.
    pub(super) async fn tidy_aborts(&self, saved: Saved<D>) -> io::Result<()> {
        let (disk, log) = (&self.files.disk, &saved.log);
        for &page in &saved.dropped {
            disk.remove(&path(log.id, page)).await?;
            disk.remove(&sealed_file::draft(&path(log.id, page))).await?;
        }
        log.state.borrow_mut().facts.transactions.aborts.dropped.drain(..saved.dropped.len());
        if saved.is_current() {
            log.state.borrow_mut().facts.transactions.aborts.forget_below(saved.clean_below);
        }
        while let Some((page, count, content)) = self.next_page(&saved) {
            let written = sealed_file::replace(disk, &path(log.id, page.name), &content).await;
            if log.state.borrow().is_removed() {
                // Making the file may have brought the folder back.
                return disk.remove(&partition_folder(log.id)).await;
            }
            let synced = async {
                written?;
                self.files.sync_folder(&partition_folder(log.id)).await
            }
            .await;
            let is_current = synced.is_ok() && saved.is_current();
            let aborts = &mut log.state.borrow_mut().facts.transactions.aborts;
            if is_current {
                aborts.recent = aborts.recent.split_off(count);
                aborts.pages.push(page);
            } else {
                aborts.dropped.push(page.name);
            }
            synced?;
        }
        Ok(())
    }

    fn next_page(&self, saved: &Saved<D>) -> Option<(Page, usize, Vec<u8>)> {
        let recent = &saved.log.state.borrow().facts.transactions.aborts.recent;
        let count = recent.partition_point(|abort| abort.marker < saved.watermark).min(PAGE_LEN.end);
        let aborts = recent.get(..count).filter(|_| count >= PAGE_LEN.start && saved.is_current())?;
        let page = Page {
            name: self.next_revision(),
            markers: (aborts.first()?.marker, aborts.last()?.marker + 1),
            lowest_first: aborts.iter().map(|abort| abort.first).min()?,
            stable: aborts.first()?.stable,
        };
        let mut content = Vec::new();
        encode(&aborts, &mut content);
        Some((page, count, content))
    }
}

fn reaching_into(aborts: &[Abort], offsets: Range<Offset>) -> impl Iterator<Item = Abort> {
    let later = aborts[aborts.partition_point(|abort| abort.marker < offsets.start)..].iter().copied();
    later.take_while(move |abort| abort.stable < offsets.end).filter(move |abort| abort.first < offsets.end)
}
