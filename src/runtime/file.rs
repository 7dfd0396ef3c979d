//! Files. Whatever may wait for the disk goes through the ring or to a helper thread.

use std::fs::OpenOptions;
use std::io::{self, IoSlice, IoSliceMut};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use io_uring::types::{Fd, FsyncFlags};
use io_uring::{opcode, squeue};
use rustix::fs::Advice;
use rustix::io::{Errno, ReadWriteFlags, preadv2, pwritev};

use super::ring::Op;
use super::unblock;

/// The most buffers that the kernel takes in one call.
pub(super) const MAX_SLICES: usize = 1024;

/// Cached pages are evicted in runs, so a probe this often tells a cold range from a warm one.
const PROBE_STRIDE: u64 = 256 << 10;

static OPEN: AtomicUsize = AtomicUsize::new(0);

/// A shared handle, which can travel to another shard with a range to send.
#[derive(Clone)]
pub struct File(Arc<Handle>);

struct Handle(Option<std::fs::File>);

impl Drop for Handle {
    fn drop(&mut self) {
        // The last close of an unlinked file frees its blocks, which takes long.
        let file = self.0.take();
        drop(unblock(|| {
            drop(file);
            OPEN.fetch_sub(1, Ordering::Relaxed);
        }));
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.std().as_fd()
    }
}

impl File {
    /// Blocks, so a shard calls it through [`unblock`].
    pub fn open(path: &Path, create: bool) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).create(create).truncate(false).open(path)?;
        // A fetch looks at the end of its range first. Past the read-ahead window, that passes for a random read, and
        // the kernel goes on in small pages. This doubles the window.
        rustix::fs::fadvise(&file, 0, None, Advice::Sequential).unwrap_or_default();
        OPEN.fetch_add(1, Ordering::Relaxed);
        Ok(Self(Arc::new(Handle(Some(file)))))
    }

    /// How many descriptors all the files of this process take.
    pub fn open_count() -> usize {
        OPEN.load(Ordering::Relaxed)
    }

    fn std(&self) -> &std::fs::File {
        self.0.0.as_ref().expect("only drop takes the file")
    }

    fn fd(&self) -> Fd {
        Fd(self.std().as_raw_fd())
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.std().metadata()?.len())
    }

    pub async fn truncate(&self, size: u64) -> io::Result<()> {
        let file = self.clone();
        unblock(move || file.std().set_len(size)).await
    }

    /// Writes into the page cache. A direct call costs half of a trip through the ring, where ext4 hands it to a
    /// worker thread. It blocks only under dirty-page throttling, which callers avoid by capping unsynced bytes.
    pub fn write(&self, mut position: u64, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
        while !slices.is_empty() {
            let some = &slices[..slices.len().min(MAX_SLICES)];
            let written = rustix::io::retry_on_intr(|| pwritev(self, some, position))?;
            position += written as u64;
            IoSlice::advance_slices(&mut slices, written);
        }
        Ok(())
    }

    /// Reads `len` bytes, or fewer where the file ends.
    pub async fn read(&self, position: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let mut filled = self.read_cached(position, &mut bytes).unwrap_or(0);
        while filled < len {
            let rest = &mut bytes[filled..];
            let count = u32::try_from(rest.len()).unwrap_or(u32::MAX);
            let read =
                opcode::Read::new(self.fd(), rest.as_mut_ptr(), count).offset(position + filled as u64);
            let completion;
            // SAFETY: the operation owns the buffer and the descriptor.
            (completion, (bytes, _)) = unsafe { Op::submit(read.build(), (bytes, self.clone())) }.await;
            match completion.result()? {
                0 => break,
                count => filled += count,
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    fn read_cached(&self, position: u64, into: &mut [u8]) -> Result<usize, Errno> {
        preadv2(self, &mut [IoSliceMut::new(into)], position, ReadWriteFlags::NOWAIT)
    }

    /// Brings a range into the page cache, so that a direct call on it will not wait for the disk.
    pub(super) async fn warm(&self, position: u64, len: u64) -> io::Result<()> {
        let end = position + len;
        let mut probes = (position..end).step_by(PROBE_STRIDE as usize).chain([end - 1]);
        if probes.any(|probe| self.read_cached(probe, &mut [0]) == Err(Errno::AGAIN)) {
            self.read(position, len as usize).await?;
        }
        Ok(())
    }

    /// Makes the content and the size durable.
    pub async fn sync(&self) -> io::Result<()> {
        let synced = self.run(opcode::Fsync::new(self.fd()).flags(FsyncFlags::DATASYNC).build()).await;
        if synced.is_err() {
            // The pages that failed now count as clean. The next start must not mistake them for what the disk holds.
            rustix::fs::fadvise(self, 0, None, Advice::DontNeed)?;
        }
        synced
    }

    /// Starts writing the dirty pages below `end` out. Promises nothing, but shortens the next sync.
    pub async fn start_writeback(&self, end: u32) -> io::Result<()> {
        self.run(opcode::SyncFileRange::new(self.fd(), end).flags(libc::SYNC_FILE_RANGE_WRITE).build()).await
    }

    /// Takes blocks for a range, and leaves the size as it is. Truncating gives back those past the end.
    pub async fn allocate(&self, range: Range<u32>) -> io::Result<()> {
        let allocate = opcode::Fallocate::new(self.fd(), range.len() as u64).offset(range.start.into());
        self.run(allocate.mode(libc::FALLOC_FL_KEEP_SIZE).build()).await
    }

    async fn run(&self, without_memory: squeue::Entry) -> io::Result<()> {
        // SAFETY: the entry names only the descriptor, which the operation owns.
        unsafe { Op::submit(without_memory, self.clone()) }.await.0.result().map(drop)
    }
}
