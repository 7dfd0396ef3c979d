//! Writes rounds, and keeps the pool of files that they go to.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};

use super::RoundBuilder;
use crate::runtime::Pace;
use crate::storage::Disk;
use crate::storage::files::ZEROS;
use crate::storage::layout::JOURNAL;

/// The syncs that producers wait for may queue behind so many.
const ZEROS_BETWEEN_SYNCS: u64 = 1 << 20;

pub struct JournalFile<D: Disk> {
    file: D::File,
    size: u64,
}

impl<D: Disk> JournalFile<D> {
    /// Makes a durable file of zeros, and says where.
    pub async fn create(disk: &D, size: u64) -> io::Result<(PathBuf, Self)> {
        let taken = disk.list(Path::new(JOURNAL)).await?;
        let mut names = std::iter::repeat_with(|| format!("{:016x}", fastrand::u64(..)));
        let path =
            Path::new(JOURNAL).join(names.find(|name| !taken.contains(name)).expect("names never run out"));
        let file = disk.create(&path).await?;
        let filled = async {
            let mut pace = Pace::default();
            // In small pieces, since a small write costs more in a larger piece of the page cache.
            for position in (0..size).step_by(ZEROS.len()) {
                let len = ZEROS.len().min((size - position) as usize);
                disk.write(&file, position, &mut [IoSlice::new(&ZEROS[..len])])?;
                if (position + len as u64).is_multiple_of(ZEROS_BETWEEN_SYNCS) {
                    disk.sync(&file).await?;
                }
                disk.step(&mut pace).await;
            }
            disk.sync(&file).await?;
            disk.sync_folder(Path::new(JOURNAL)).await
        };
        match filled.await {
            Ok(()) => Ok((path, Self { file, size })),
            Err(error) => disk.remove(&path).await.and(Err(error)),
        }
    }

    pub async fn open(disk: &D, path: &Path) -> io::Result<Self> {
        let file = disk.open(path).await?;
        Ok(Self { size: disk.size(&file)?, file })
    }
}

/// A file with rounds that no checkpoint covers yet.
struct Live<D: Disk> {
    file: JournalFile<D>,
    used: u64,
    /// The sequence number after its last round.
    end: u64,
}

pub struct Journal<D: Disk> {
    pub generation: u64,
    pub next_sequence: u64,
    pub synced_below: u64,
    /// The bytes of the rounds that no checkpoint covers.
    pub live_bytes: u64,
    current: Live<D>,
    earlier: VecDeque<Live<D>>,
    spares: Vec<JournalFile<D>>,
}

impl<D: Disk> Journal<D> {
    pub fn new(generation: u64, mut files: Vec<JournalFile<D>>) -> Self {
        let current =
            Live { file: files.pop().expect("recovery gives each journal a file"), used: 0, end: 0 };
        let earlier = VecDeque::new();
        Self { generation, next_sequence: 0, synced_below: 0, live_bytes: 0, current, earlier, spares: files }
    }

    /// Never waits: while no spare is ready, the current file grows.
    pub fn write(&mut self, disk: &D, round: &mut RoundBuilder) -> io::Result<()> {
        let mut slices = round.finish(self.generation, self.next_sequence, self.synced_below);
        let len: u64 = slices.iter().map(|slice| slice.len() as u64).sum();
        if self.current.used > 0
            && self.current.used + len > self.current.file.size
            && let Some(file) = self.spares.pop()
        {
            self.earlier.push_back(std::mem::replace(&mut self.current, Live { file, used: 0, end: 0 }));
        }
        let current = &mut self.current;
        disk.write(&current.file.file, current.used, &mut slices)?;
        self.next_sequence += 1;
        self.live_bytes += len;
        (current.used, current.end) = (current.used + len, self.next_sequence);
        current.file.size = current.file.size.max(current.used);
        Ok(())
    }

    /// The files that a sync must cover to make every round durable.
    pub fn unsynced_files(&self) -> Vec<D::File> {
        let live = self.earlier.iter().chain([&self.current]);
        live.filter(|live| live.end > self.synced_below).map(|live| live.file.file.clone()).collect()
    }

    pub fn wants_spare(&self) -> bool {
        self.spares.is_empty() && self.current.used * 2 >= self.current.file.size
    }

    pub fn add_spare(&mut self, file: JournalFile<D>) {
        self.spares.push(file);
    }

    /// Frees the rounds below `sequence`, which make up `bytes`, now that a checkpoint covers them.
    pub fn free(&mut self, sequence: u64, bytes: u64) {
        self.live_bytes -= bytes;
        let covered = self.earlier.iter().take_while(|live| live.end <= sequence).count();
        self.spares.extend(self.earlier.drain(..covered).map(|live| live.file));
    }
}
