//! Small files that are replaced whole: a magic number, the content and a checksum.

use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};

use super::Disk;
use crate::runtime::Pace;
use crate::wire::checksum;

const MAGIC: &[u8; 4] = b"PSck";
const WRITE_STEP: usize = 256 << 10;

/// What a `replace` that fails may leave behind.
pub fn draft(path: &Path) -> PathBuf {
    path.with_extension("draft")
}

/// After a crash the file is the old one or the new one. The caller syncs the folder to rule out the old.
pub async fn replace<D: Disk>(disk: &D, path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = draft(path);
    // A new file each time, so that no sync is ever a second try.
    disk.remove(&draft).await?;
    let file = disk.create(&draft).await?;
    let crc = checksum(content).to_be_bytes();
    let (mut position, mut pace) = (0, Pace::default());
    for piece in [&MAGIC[..], &crc].into_iter().chain(content.chunks(WRITE_STEP)) {
        disk.write(&file, position, &mut [IoSlice::new(piece)])?;
        position += piece.len() as u64;
        disk.step(&mut pace).await;
    }
    disk.sync(&file).await?;
    disk.rename(&draft, path).await
}

pub async fn read<D: Disk>(disk: &D, path: &Path) -> io::Result<Vec<u8>> {
    let file = disk.open(path).await?;
    let mut bytes = disk.read(&file, 0, disk.size(&file)? as usize).await?;
    match bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk) {
        Some((crc, content)) if u32::from_be_bytes(*crc) == checksum(content) => {
            Ok(bytes.split_off(MAGIC.len() + 4))
        }
        _ => Err(damaged(disk, path)),
    }
}

pub fn damaged<D: Disk>(disk: &D, path: &Path) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{:?} is damaged", disk.show(path)))
}
