//! A file of checksummed frames, which is what both the log and the snapshot are.
//!
//! ```text
//! header: "PENSMETA" | version: u32 | end: u64 | CRC-32C of those 20 bytes: u32
//! frame:  length: u64 | CRC-32C of the length and the body: u32 | body, in postcard
//! ```
//!
//! Integers are big-endian. `end` is the position after the last frame, and moves only once the frames
//! below it are synced. So whatever lies past it is a torn tail, and any fault before it is damage, even in
//! the last frame. This assumes that a sector is written whole or not at all.

use std::fs::{self, File};
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::types::{Failure, FailureKind};
use crate::wire::{checksum, extend_checksum};

const MAGIC: &[u8; 8] = b"PENSMETA";
const VERSION: u32 = 1;
pub(super) const HEADER_BYTES: usize = 24;

/// Room that a log keeps allocated past its end, so that a node can restart and delete topics on a full disk.
pub const RESERVE_BYTES: u64 = 1 << 20;

const RESTORE: &str = "restore the metadata directory from a backup or, in a cluster, empty the data directory; nothing has been changed";

pub struct FrameFile {
    path: PathBuf,
    file: File,
    end: u64,
}

impl FrameFile {
    /// Replaces whatever is at `path`, wholly or not at all.
    pub fn create<T: Serialize>(path: PathBuf, frames: impl IntoIterator<Item = T>) -> Result<Self, Failure> {
        Self::create_if_room(path.clone(), frames)?.ok_or_else(|| unwritable(&path, Errno::NOSPC.into()))
    }

    /// The same, but a disk that is too full for the file and its reserve changes nothing.
    pub fn create_if_room<T: Serialize>(
        path: PathBuf,
        frames: impl IntoIterator<Item = T>,
    ) -> Result<Option<Self>, Failure> {
        let draft = path.with_extension("tmp");
        let install = |written| fs::rename(&draft, &path).and_then(|()| sync_parent(&path)).map(|()| written);
        match write_whole(&draft, frames) {
            Err(error) if is_for_lack_of_room(&error) => {
                drop(fs::remove_file(&draft));
                Ok(None)
            }
            written => {
                let (file, end) = written.and_then(install).map_err(|error| unwritable(&path, error))?;
                Ok(Some(Self { path, file, end }))
            }
        }
    }

    /// Replaces all the frames. On a full disk it appends `otherwise`, for which there is the reserve.
    pub fn replace<T: Serialize>(&mut self, frames: Vec<T>, otherwise: T) -> Result<(), Failure> {
        match Self::create_if_room(self.path.clone(), frames)? {
            Some(new) => *self = new,
            None => self.append([otherwise])?,
        }
        Ok(())
    }

    /// The file and its frames, if it exists.
    pub fn open<T: DeserializeOwned>(path: PathBuf) -> Result<Option<(Self, Vec<T>)>, Failure> {
        let unreadable = |error| Failure::new(format!("cannot open {path:?}: {error}"));
        let mut file = match File::options().read(true).write(true).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(unreadable)?,
        };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(unreadable)?;
        let (end, frames) = decode(&bytes).map_err(|fault| fault.in_file(&path))?;
        if bytes.len() as u64 > end {
            tracing::warn!("cutting an unfinished write from {path:?} at byte {end}");
            file.set_len(end).map_err(|error| unwritable(&path, error))?;
            drop(reserve(&file, end));
        }
        Ok(Some((Self { path, file, end }, frames)))
    }

    /// Adds all the frames or none, and returns once they are synced.
    pub fn append<T: Serialize>(&mut self, frames: impl IntoIterator<Item = T>) -> Result<(), Failure> {
        let append = || {
            let body = encode(frames)?;
            let end = self.end + body.len() as u64;
            self.file.write_all_at(&body, self.end)?;
            self.file.sync_data()?;
            self.file.write_all_at(&header(VERSION, end), 0)?;
            self.file.sync_data()?;
            Ok(end)
        };
        self.end = append().map_err(|error| unwritable(&self.path, error))?;
        // This fails on a full disk, which is when the earlier room is used.
        drop(reserve(&self.file, self.end));
        Ok(())
    }

    pub fn size(&self) -> u64 {
        self.end
    }
}

/// Writes and syncs a new file, and says where it ends.
fn write_whole<T: Serialize>(path: &Path, frames: impl IntoIterator<Item = T>) -> io::Result<(File, u64)> {
    let body = encode(frames)?;
    let end = (HEADER_BYTES + body.len()) as u64;
    let file = File::create(path)?;
    // A file system that cannot allocate ahead does without.
    reserve(&file, end).err().filter(is_for_lack_of_room).map_or(Ok(()), Err)?;
    file.write_all_at(&header(VERSION, end), 0)?;
    file.write_all_at(&body, HEADER_BYTES as u64)?;
    file.sync_all()?;
    Ok((file, end))
}

/// Allocates room for appends after `end`.
fn reserve(file: &File, end: u64) -> io::Result<()> {
    Ok(fallocate(file, FallocateFlags::KEEP_SIZE, 0, end.next_multiple_of(RESERVE_BYTES) + RESERVE_BYTES)?)
}

fn is_for_lack_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), StorageFull | QuotaExceeded)
}

/// The frames of a file, if it exists. An unfinished write is left where it is.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<Vec<T>>, Failure> {
    match fs::read(path) {
        Ok(bytes) => decode(&bytes).map(|(_, frames)| Some(frames)).map_err(|fault| fault.in_file(path)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Failure::new(format!("cannot read {path:?}: {error}"))),
    }
}

/// Makes the directory, and syncs what a killed run may have left unsynced in it.
pub fn prepare_directory(directory: &Path) -> Result<(), Failure> {
    fs::create_dir_all(directory)
        .and_then(|()| sync_parent(directory))
        .and_then(|()| File::open(directory)?.sync_all())
        .map_err(|error| unwritable(directory, error))
}

pub fn damaged(path: &Path, problem: impl std::fmt::Display) -> Failure {
    Failure::new(format!("cannot use {path:?}: {problem}")).help(RESTORE).kind(FailureKind::Damaged)
}

fn unwritable(path: &Path, error: io::Error) -> Failure {
    Failure::new(format!("cannot write {path:?}: {error}"))
        .help("check the disk, its free space and the directory's permissions, then start again")
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(std::path::absolute(path)?.with_file_name("."))?.sync_all()
}

pub(super) fn header(version: u32, end: u64) -> Vec<u8> {
    let mut header = MAGIC.to_vec();
    header.put_u32(version);
    header.put_u64(end);
    header.put_u32(checksum(&header));
    header
}

pub(super) fn frame_checksum(body: &[u8]) -> u32 {
    extend_checksum(checksum(&(body.len() as u64).to_be_bytes()), body)
}

fn encode<T: Serialize>(frames: impl IntoIterator<Item = T>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for frame in frames {
        let body = postcard::to_stdvec(&frame).map_err(io::Error::other)?;
        bytes.put_u64(body.len() as u64);
        bytes.put_u32(frame_checksum(&body));
        bytes.put_slice(&body);
    }
    Ok(bytes)
}

pub(super) enum Fault {
    Damaged(usize),
    Newer,
}

impl Fault {
    fn in_file(self, path: &Path) -> Failure {
        match self {
            Self::Damaged(position) => damaged(path, format!("it is damaged at byte {position}")),
            Self::Newer => Failure::new(format!("{path:?} was written by a newer release of Penstock"))
                .help("run that release, or a later one"),
        }
    }
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(u64, Vec<T>), Fault> {
    let mut fields = bytes.get(MAGIC.len()..HEADER_BYTES).ok_or(Fault::Damaged(0))?;
    let (version, end) = (fields.get_u32(), fields.get_u64());
    if !bytes.starts_with(&header(version, end)) {
        return Err(Fault::Damaged(0));
    }
    if version != VERSION {
        return Err(Fault::Newer);
    }
    let synced = bytes.get(..end as usize).ok_or(Fault::Damaged(bytes.len()))?;
    let mut rest = synced.get(HEADER_BYTES..).ok_or(Fault::Damaged(0))?;
    let mut frames = Vec::new();
    while !rest.is_empty() {
        let position = synced.len() - rest.len();
        let body = take_frame(&mut rest).ok_or(Fault::Damaged(position))?;
        // The checksum vouches for the bytes, so a body that does not parse is of a kind added later.
        frames.push(postcard::from_bytes(body).map_err(|_| Fault::Newer)?);
    }
    Ok((end, frames))
}

fn take_frame<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, checksum) = (rest.try_get_u64().ok()?, rest.try_get_u32().ok()?);
    rest.split_off(..usize::try_from(length).ok()?).filter(|body| frame_checksum(body) == checksum)
}
