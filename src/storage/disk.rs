//! The one way from storage to the disk. Tests put a simulated disk behind it.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::{Errno, ReadWriteFlags, preadv2};

use crate::runtime::{self, File, Pace, unblock};

/// Paths are relative to the data directory. Nothing is durable until it is synced, not even a name.
#[expect(async_fn_in_trait, reason = "a disk's futures stay on their shard")]
pub trait Disk: Clone + 'static {
    type File: Clone;

    /// The path as people should see it.
    fn show(&self, path: &Path) -> PathBuf;

    async fn open(&self, path: &Path) -> io::Result<Self::File>;
    /// Opens a file, after making it and its folders if they are missing.
    async fn create(&self, path: &Path) -> io::Result<Self::File>;
    /// The names in a folder, and none if it is missing.
    async fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file, or a folder with all that is in it. One that is missing is no error.
    async fn remove(&self, path: &Path) -> io::Result<()>;
    async fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Makes every file and name durable.
    async fn sync_everything(&self) -> io::Result<()>;
    fn free_bytes(&self) -> io::Result<u64>;

    fn size(&self, file: &Self::File) -> io::Result<u64>;
    /// Writes into the page cache.
    fn write(&self, file: &Self::File, position: u64, slices: &mut [IoSlice<'_>]) -> io::Result<()>;
    /// Reads `len` bytes, or fewer where the file ends.
    async fn read(&self, file: &Self::File, position: u64, len: usize) -> io::Result<Vec<u8>>;
    /// Fills `into`, unless the file ends first, and says how many bytes that was.
    async fn read_into(&self, file: &Self::File, position: u64, into: &mut [u8]) -> io::Result<usize>;
    async fn truncate(&self, file: &Self::File, size: u64) -> io::Result<()>;
    /// Takes blocks for a range that is about to be written. The file's size and content stay as they are.
    async fn allocate(&self, file: &Self::File, range: Range<u32>) -> io::Result<()>;
    async fn start_writeback(&self, file: &Self::File, end: u32) -> io::Result<()>;
    async fn sync(&self, file: &Self::File) -> io::Result<()>;

    /// Lets other work run, if this work has had its slice.
    async fn step(&self, pace: &mut Pace);
    /// Does work that cannot be cut into slices somewhere else than on the shard.
    async fn offload<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T;
    /// Waits before another try at something that the disk refused.
    async fn back_off(&self);
}

/// A data directory on this machine.
#[derive(Clone)]
pub struct HostDisk {
    root: Arc<Path>,
    /// Opened before any write, because `syncfs` reports only the errors since its descriptor was opened.
    handle: Arc<OwnedFd>,
}

impl HostDisk {
    pub fn new(root: &Path) -> io::Result<Self> {
        Ok(Self { root: root.into(), handle: Arc::new(std::fs::File::open(root)?.into()) })
    }

    pub fn total_bytes(&self) -> io::Result<u64> {
        let stats = rustix::fs::fstatvfs(&self.handle)?;
        Ok(stats.f_blocks * stats.f_frsize)
    }

    async fn at<T: Send + 'static>(
        &self,
        path: &Path,
        call: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = self.show(path);
        unblock(move || {
            call(&path).map_err(|error| io::Error::new(error.kind(), format!("{path:?}: {error}")))
        })
        .await
    }
}

fn or_default_if_missing<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        result => result,
    }
}

impl Disk for HostDisk {
    type File = File;

    fn show(&self, path: &Path) -> PathBuf {
        self.root.join(path)
    }

    async fn open(&self, path: &Path) -> io::Result<File> {
        self.at(path, |path| File::open(path, false)).await
    }

    async fn create(&self, path: &Path) -> io::Result<File> {
        self.at(path, |path| {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            File::open(path, true)
        })
        .await
    }

    async fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let name =
            |entry: io::Result<std::fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        or_default_if_missing(
            self.at(folder, move |folder| std::fs::read_dir(folder)?.map(name).collect()).await,
        )
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = self.show(to);
        self.at(from, |from| std::fs::rename(from, to)).await
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        let remove = |path: &Path| {
            if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }
        };
        or_default_if_missing(self.at(path, remove).await)
    }

    async fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        // A sync that fails takes the directory offline. One that could not begin may be tried again.
        let try_sync = |folder: &Path| match std::fs::File::open(folder) {
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
                Ok(false)
            }
            opened => opened?.sync_all().map(|()| true),
        };
        while !self.at(folder, try_sync).await? {
            tracing::warn!(
                "cannot sync {:?} for lack of file descriptors, and will try again",
                self.show(folder)
            );
            self.back_off().await;
        }
        Ok(())
    }

    async fn sync_everything(&self) -> io::Result<()> {
        let handle = self.handle.clone();
        self.at(Path::new(""), move |_| Ok(rustix::fs::syncfs(&handle)?)).await
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let stats = rustix::fs::fstatvfs(&self.handle)?;
        Ok(stats.f_bavail * stats.f_frsize)
    }

    fn size(&self, file: &File) -> io::Result<u64> {
        file.size()
    }

    fn write(&self, file: &File, position: u64, slices: &mut [IoSlice<'_>]) -> io::Result<()> {
        file.write(position, slices)
    }

    async fn read(&self, file: &File, position: u64, len: usize) -> io::Result<Vec<u8>> {
        file.read(position, len).await
    }

    async fn read_into(&self, file: &File, position: u64, into: &mut [u8]) -> io::Result<usize> {
        // The ring cannot be lent a borrowed buffer, so only what is not cached takes the way through one of its own.
        let cached =
            preadv2(file, &mut [IoSliceMut::new(into)], position, ReadWriteFlags::NOWAIT).unwrap_or(0);
        if cached == into.len() {
            return Ok(cached);
        }
        let rest = file.read(position + cached as u64, into.len() - cached).await?;
        into[cached..][..rest.len()].copy_from_slice(&rest);
        Ok(cached + rest.len())
    }

    async fn truncate(&self, file: &File, size: u64) -> io::Result<()> {
        file.truncate(size).await
    }

    async fn allocate(&self, file: &File, range: Range<u32>) -> io::Result<()> {
        file.allocate(range).await
    }

    async fn start_writeback(&self, file: &File, end: u32) -> io::Result<()> {
        file.start_writeback(end).await
    }

    async fn sync(&self, file: &File) -> io::Result<()> {
        file.sync().await
    }

    async fn step(&self, pace: &mut Pace) {
        pace.step().await;
    }

    async fn offload<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        runtime::compute(work).await
    }

    async fn back_off(&self) {
        runtime::sleep(Duration::from_secs(1)).await;
    }
}
