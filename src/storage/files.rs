//! Moves segments' bytes to their files, makes them durable, and keeps a bounded number of those files open.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::path::Path;
use std::rc::{Rc, Weak};

use futures_util::lock::Mutex;
use futures_util::{StreamExt, stream};

use super::layout::{PARTITIONS, partition_folder};
use super::segment::{Segment, SegmentState};
use super::{Disk, Limits};
use crate::runtime::Condition;

/// From this many files, one sync of the whole file system is quicker than a sync of each.
pub const SYNC_EVERYTHING_FROM: usize = 128;
pub const SYNCS_AT_ONCE: usize = 8;

const MIN_PADDINGS_UNSYNCED: u64 = 4;
const MAX_ALLOCATED_AHEAD: u32 = 32 << 20;
pub static ZEROS: [u8; 64 << 10] = [0; _];

pub struct Files<D: Disk> {
    pub disk: D,
    pub limits: Limits,
    /// Segments with an open file, in the order in which they are considered for closing.
    open: RefCell<VecDeque<Weak<Segment<D>>>>,
    /// How many syncs of all open files have been asked for, and how many are done.
    room_syncs: Cell<(u64, u64)>,
    room: Condition,
    syncing_everything: Mutex<()>,
    pub tail_memory: Cell<u64>,
    pub unsynced_bytes: Cell<u64>,
    failure: RefCell<Option<String>>,
    failed: Condition,
}

impl<D: Disk> Files<D> {
    pub fn new(disk: D, limits: Limits) -> Self {
        Self {
            disk,
            limits,
            open: RefCell::default(),
            room_syncs: Cell::default(),
            room: Condition::default(),
            syncing_everything: Mutex::new(()),
            tail_memory: Cell::new(0),
            unsynced_bytes: Cell::new(0),
            failure: RefCell::default(),
            failed: Condition::default(),
        }
    }

    /// Passes on the result of a call that must not be retried, and fails every later one once any has failed.
    /// The kernel may drop dirty pages after a failed sync, so a second sync would report success for lost data.
    pub fn vital(&self, result: io::Result<()>) -> io::Result<()> {
        let mut failure = self.failure.borrow_mut();
        if let Err(error) = result {
            failure.get_or_insert(error.to_string());
            self.failed.notify();
        }
        failure.as_deref().map_or(Ok(()), |failure| Err(io::Error::other(failure)))
    }

    /// Waits until a vital call has failed, and says how.
    pub async fn failure(&self) -> String {
        self.failed.until_some(|| self.failure.borrow().clone()).await
    }

    /// The segment's file, made if need be. It stays in the cache at least until the caller next waits.
    pub async fn handle(&self, segment: &Rc<Segment<D>>) -> io::Result<D::File> {
        let cached = || {
            let mut state = segment.state.borrow_mut();
            state.used = true;
            if state.retired { Some(Err(ErrorKind::NotFound.into())) } else { state.file.clone().map(Ok) }
        };
        if let Some(file) = cached() {
            return file;
        }
        self.make_room().await?;
        let _busy = segment.busy.lock().await;
        if let Some(file) = cached() {
            return file;
        }
        let exists = segment.state.borrow().written > 0;
        let path = segment.path();
        let file = if exists { self.disk.open(&path).await } else { self.disk.create(&path).await }?;
        if let Some(retired) = cached() {
            return retired;
        }
        segment.state.borrow_mut().file = Some(file.clone());
        self.open.borrow_mut().push_back(Rc::downgrade(segment));
        Ok(file)
    }

    async fn make_room(&self) -> io::Result<()> {
        while self.open.borrow().len() >= self.limits.open_segments {
            let Some(oldest) = self.open.borrow_mut().pop_front().and_then(|oldest| oldest.upgrade()) else {
                continue;
            };
            let used = std::mem::take(&mut oldest.state.borrow_mut().used);
            if !used && !oldest.is_dirty() {
                oldest.state.borrow_mut().file = None;
                continue;
            }
            self.open.borrow_mut().push_back(Rc::downgrade(&oldest));
            if !used {
                // An error in writeback could be forgotten once the file is closed. The others will be next.
                let (_, done) = self.room_syncs.get();
                self.room_syncs.set((done + 1, done));
                self.room.notify();
                self.room.until(|| self.room_syncs.get().1 > done).await;
                self.vital(Ok(()))?;
            }
        }
        Ok(())
    }

    /// Syncs the open files whenever one must be closed. Whoever needs the room does not do this itself: a reader may
    /// be dropped at any time, and the kernel reports a failure only once.
    pub async fn sync_for_room(&self) {
        loop {
            self.room.until(|| matches!(self.room_syncs.get(), (asked, done) if asked > done)).await;
            let open = self.open.borrow().iter().filter_map(Weak::upgrade).collect();
            // The failure is kept for `vital`.
            drop(self.sync(open).await);
            self.room_syncs.update(|(asked, _)| (asked, asked));
            self.room.notify();
        }
    }

    /// Writes the tail and then `more` to the open file. On an error nothing counts as written.
    pub fn write(&self, state: &mut SegmentState<D>, more: &[impl AsRef<[u8]>]) -> io::Result<()> {
        self.write_padded(state, more, 1)
    }

    /// Like `write`, for a file that is likely to grow again soon.
    pub fn write_direct(&self, state: &mut SegmentState<D>, more: &[impl AsRef<[u8]>]) -> io::Result<()> {
        // Zeros that a sync finds in the file go to the disk, so they must be few beside the records.
        let is_busy = u64::from(state.written - state.synced) >= MIN_PADDINGS_UNSYNCED * self.limits.padding;
        self.write_padded(state, more, if is_busy { self.limits.padding as usize } else { 1 })
    }

    fn write_padded(
        &self,
        state: &mut SegmentState<D>,
        more: &[impl AsRef<[u8]>],
        multiple: usize,
    ) -> io::Result<()> {
        let file = state.file.as_ref().ok_or(ErrorKind::NotFound)?;
        let more = more.iter().map(AsRef::as_ref);
        let mut slices: Vec<IoSlice> = state.tail.blocks().chain(more).map(IoSlice::new).collect();
        let len: usize = slices.iter().map(|slice| slice.len()).sum();
        let end = state.written as usize + len;
        if let Ok(padded) = u32::try_from(end.next_multiple_of(multiple))
            && padded > state.padded
        {
            let zeros = padded as usize - end;
            slices.extend(
                (0..zeros).step_by(ZEROS.len()).map(|at| IoSlice::new(&ZEROS[..ZEROS.len().min(zeros - at)])),
            );
            state.padded = padded;
        }
        self.disk.write(file, state.written.into(), &mut slices)?;
        self.drop_tail(state);
        state.written += len as u32;
        state.used = true;
        self.unsynced_bytes.update(|bytes| bytes + len as u64);
        Ok(())
    }

    fn drop_tail(&self, state: &mut SegmentState<D>) {
        self.tail_memory.update(|memory| memory - std::mem::take(&mut state.tail).memory());
    }

    /// Empties the tail into the file.
    pub async fn flush(&self, segment: &Rc<Segment<D>>) -> io::Result<()> {
        if !segment.has_tail() {
            return Ok(());
        }
        let opened = self.handle(segment).await;
        let mut state = segment.state.borrow_mut();
        if state.tail.is_empty() { Ok(()) } else { opened.and_then(|_| self.write(&mut state, &[b""; 0])) }
    }

    /// Starts writing a busy segment out up to `end`. If it is `growing` it also gets blocks ahead, since ext4 otherwise books
    /// each page by itself, at over half of what the write costs.
    pub async fn write_back(&self, segment: &Segment<D>, end: u32, growing: bool) -> io::Result<()> {
        let (file, blocks) = {
            let mut state = segment.state.borrow_mut();
            let Some(file) = state.file.clone() else { return Ok(()) };
            let (written, ahead) = (state.written, (state.written / 2).min(MAX_ALLOCATED_AHEAD));
            let blocks = written.max(state.allocated)..written.saturating_add(ahead);
            let blocks = Some(blocks).filter(|blocks| growing && blocks.len() * 2 >= ahead as usize);
            state.allocated = blocks.as_ref().map_or(state.allocated, |blocks| blocks.end);
            (file, blocks)
        };
        if let Some(blocks) = blocks {
            // Without them, writes only cost more.
            drop(self.disk.allocate(&file, blocks).await);
        }
        // The last piece is still being filled, and would go to the disk twice.
        self.disk.start_writeback(&file, end - end % self.limits.padding as u32).await
    }

    /// Makes what has been written to these segments durable, with their names and their folders' names.
    pub async fn sync(&self, mut segments: Vec<Rc<Segment<D>>>) -> io::Result<()> {
        segments.retain(|segment| segment.is_dirty());
        if segments.len() < SYNC_EVERYTHING_FROM {
            self.sync_each(&segments).await;
            return self.vital(Ok(()));
        }
        let _alone = self.syncing_everything.lock().await;
        let written: Vec<u32> = segments.iter().map(|segment| segment.state.borrow().written).collect();
        let synced = self.vital(self.disk.sync_everything().await);
        if synced.is_err() {
            // Only so that the file at fault drops its pages from the cache.
            self.sync_each(&segments).await;
            return synced;
        }
        for (segment, written) in segments.iter().zip(written) {
            self.note_synced(&mut segment.state.borrow_mut(), written);
        }
        Ok(())
    }

    /// A failure is left for `vital` to report.
    async fn sync_each(&self, segments: &[Rc<Segment<D>>]) {
        let sync = async |segment: &Rc<Segment<D>>| drop(self.sync_one(segment).await);
        stream::iter(segments).for_each_concurrent(SYNCS_AT_ONCE, sync).await;
    }

    async fn sync_one(&self, segment: &Segment<D>) -> io::Result<()> {
        let _busy = segment.busy.lock().await;
        let (file, written, named) = {
            let state = segment.state.borrow();
            (state.file.clone().filter(|_| segment.is_dirty()), state.written, state.synced > 0)
        };
        let Some(file) = file else { return Ok(()) };
        let synced = self.disk.sync(&file).await;
        self.vital(synced.map_err(|error| io::Error::other(format!("{:?}: {error}", segment.path()))))?;
        if !named {
            self.sync_folder(&partition_folder(segment.partition)).await?;
            self.sync_folder(Path::new(PARTITIONS)).await?;
        }
        self.note_synced(&mut segment.state.borrow_mut(), written);
        Ok(())
    }

    pub async fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.vital(self.disk.sync_folder(folder).await)
    }

    fn note_synced(&self, state: &mut SegmentState<D>, through: u32) {
        self.unsynced_bytes.update(|bytes| bytes - u64::from(through.saturating_sub(state.synced)));
        state.synced = state.synced.max(through);
    }

    /// Removes the padding and spare blocks, or what a truncation left, from a synced file that nothing more is written
    /// to. If this fails, the next start does it.
    pub async fn shorten(&self, segment: &Rc<Segment<D>>, size: u32) {
        if segment.file_size() > size
            && let Ok(file) = self.handle(segment).await
            && self.disk.truncate(&file, size.into()).await.is_ok()
        {
            let mut state = segment.state.borrow_mut();
            [state.written, state.padded, state.allocated, state.synced, state.written_back] = [size; 5];
        }
    }

    /// Gives up a segment's bytes. Readers that hold its file can finish.
    pub fn retire(&self, segment: &Segment<D>) {
        let mut state = segment.state.borrow_mut();
        let written = state.written;
        self.drop_tail(&mut state);
        self.note_synced(&mut state, written);
        (state.retired, state.file) = (true, None);
    }

    /// Retires a segment and removes its files.
    pub async fn remove(&self, segment: &Segment<D>) {
        self.retire(segment);
        let _busy = segment.busy.lock().await;
        for path in [segment.name.index(segment.partition), segment.path()] {
            if let Err(error) = self.disk.remove(&path).await {
                tracing::warn!("cannot remove a segment, so the next start will: {error}");
            }
        }
    }
}
