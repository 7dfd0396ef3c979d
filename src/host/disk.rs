//! `doctor`'s checks of the disk under the data directory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::finding::Finding;

const AMPLE_SPACE: u64 = 10 << 30;
const SYNCS: usize = 100;
const SYNC_BUDGET: Duration = Duration::from_secs(2);
const SLOW_SYNC: Duration = Duration::from_millis(5);

pub(super) fn examine(data_dir: &Path) -> Vec<Finding> {
    let attempt = || -> io::Result<Vec<Finding>> {
        // A broker makes what is missing, on the disk of the nearest folder that exists.
        let whole = std::path::absolute(data_dir)?;
        let folder = whole.ancestors().find(|folder| folder.exists()).unwrap_or(&whole);
        let (kind, space) = (rustix::fs::statfs(folder)?.f_type, rustix::fs::statvfs(folder)?);
        let free = space.f_bavail.saturating_mul(space.f_frsize);
        let space = Finding::new("free space", ByteSize(free).to_string())
            .warn_if(free < AMPLE_SPACE, "a full disk refuses produces: make room, or set retention.bytes");
        Ok(vec![file_system(kind as u32, folder), space, sync_latency(folder)?])
    };
    attempt().unwrap_or_else(|error| {
        let finding = Finding::new("data directory", format!("cannot write in {data_dir:?}: {error}"));
        vec![finding.fail("pass a --data-dir that this user may write to")]
    })
}

/// The numbers are those of statfs(2).
fn file_system(magic: u32, folder: &Path) -> Finding {
    let (name, drawback) = match magic {
        0xEF53 => ("ext4", None),
        0x5846_5342 => ("XFS", None),
        0x0102_1994 | 0x8584_58F6 => ("memory", Some("a reboot loses every record")),
        0x794C_7630 => ("overlayfs", Some("the records go when the container does")),
        0x9123_683E => ("Btrfs", Some("copy on write makes syncs slow")),
        0x2FC1_2FC1 => ("ZFS", Some("copy on write makes syncs slow")),
        0x6969 | 0xFF53_4D42 | 0xFE53_4D42 => ("a network share", Some("each sync crosses the network")),
        0x6573_5546 => ("FUSE", Some("a sync may not reach a disk")),
        _ => ("an unknown kind", Some("Penstock is not tested on it")),
    };
    let advice = format!("{}: keep the data on XFS or ext4", drawback.unwrap_or_default());
    Finding::new("file system", format!("{name} at {folder:?}")).warn_if(drawback.is_some(), &advice)
}

/// Times small appends, each with a sync.
fn sync_latency(folder: &Path) -> io::Result<Finding> {
    let path = folder.join(format!(".penstock-doctor-{:016x}", fastrand::u64(..)));
    let mut file = File::create_new(&path)?;
    // Removed at once, so that an interrupted check leaves nothing.
    fs::remove_file(&path)?;
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || (times.len() < SYNCS && began.elapsed() < SYNC_BUDGET) {
        let start = Instant::now();
        file.write_all(&[0x5A; 4096])?;
        file.sync_data()?;
        times.push(start.elapsed());
    }
    times.sort();
    let (median, worst, count) = (times[times.len() / 2], times[times.len() - 1], times.len());
    Ok(Finding::new("sync latency", format!("median {median:.2?}, worst {worst:.2?} of {count}")).warn_if(
        median > SLOW_SYNC,
        "each acks=all write waits this long: use a faster disk, or three replicas with write.caching=true",
    ))
}
