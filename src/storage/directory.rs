//! The data directory itself: its lock, its format version, the ids that it belongs to, and how its last run ended.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::layout::{CHECKPOINTS, JOURNAL, PARTITIONS};
use crate::types::{BrokerEpoch, ClusterId, DirectoryId, Failure, FailureKind, NodeId};

const FORMAT: u32 = 1;
const IDENTITY: &str = "penstock.json";
const IDENTITY_DRAFT: &str = "penstock.json.draft";
const CLEAN_STOP: &str = "clean-stop";

/// What a fresh volume may hold and still count as empty.
const HARMLESS: &[&str] = &[IDENTITY_DRAFT, "lost+found", ".gitkeep", ".snapshot"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// None until the node has founded or joined one.
    pub cluster: Option<ClusterId>,
    pub node: NodeId,
    pub directory: DirectoryId,
}

#[derive(Serialize, Deserialize)]
struct IdentityFile {
    format: u32,
    #[serde(default)]
    cluster_id: Option<String>,
    #[serde(default)]
    node_id: i32,
    #[serde(default)]
    directory_id: String,
}

#[derive(Debug)]
pub enum Unopened {
    /// It cannot be read or written.
    Broken(Failure),
    /// It is somebody else's.
    Mistaken(Failure),
}

/// An open data directory. It is locked for as long as this lives.
pub struct DataDirectory {
    pub path: PathBuf,
    pub identity: Identity,
    folder: File,
}

impl DataDirectory {
    /// Opens the directory of `node`, and makes it if it is missing or empty. Any other is refused untouched.
    pub fn open(path: &Path, node: NodeId) -> Result<Self, Unopened> {
        let unusable = |error: io::Error| {
            let failure = Failure::new(format!("cannot use the data directory {path:?}: {error}"));
            Unopened::Broken(failure.help("pass --data-dir with a folder that this user may write to"))
        };
        fs::create_dir_all(path).map_err(unusable)?;
        let lock = File::open(path).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Unopened::Mistaken(
                Failure::new(format!("the data directory {path:?} is in use by another broker"))
                    .help("stop the other broker, or pass another --data-dir"),
            ),
            TryLockError::Error(error) => unusable(error),
        })?;
        let identity = match fs::read(path.join(IDENTITY)) {
            Ok(bytes) => parse_identity(&path.join(IDENTITY), &bytes)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                refuse_foreign(path, first_foreign_name(path).map_err(unusable)?)
                    .map_err(Unopened::Mistaken)?;
                found(path, node).map_err(unusable)?
            }
            Err(error) => return Err(unusable(error)),
        };
        if identity.node != node {
            let owner = identity.node;
            let failure =
                Failure::new(format!("the data directory {path:?} belongs to node {owner}, not node {node}"));
            return Err(Unopened::Mistaken(
                failure.help(format!("pass --node-id {owner}, or another --data-dir")),
            ));
        }
        let folders = [PARTITIONS, JOURNAL, CHECKPOINTS].map(|folder| path.join(folder));
        folders.iter().try_for_each(fs::create_dir_all).and_then(|()| lock.sync_all()).map_err(unusable)?;
        if let Some(stray) = first_on_other_disk(path).map_err(unusable)? {
            let failure = Failure::new(format!("{stray:?} is not on the file system of its data directory"));
            return Err(Unopened::Mistaken(failure.help("move it back, and name other disks in log.dirs")));
        }
        Ok(Self { path: path.to_owned(), identity, folder: lock })
    }

    /// Marks the directory as the cluster's, before it holds any records.
    pub fn join(&mut self, cluster: ClusterId) -> io::Result<()> {
        if self.identity.cluster.replace(cluster).is_none() {
            write_identity(&self.path, self.identity)?;
            self.folder.sync_all()?;
        }
        Ok(())
    }

    /// Says that all that this run wrote is on disk. A note that is lost or torn only makes the stop count as a crash.
    pub fn note_clean_stop(&self, epoch: BrokerEpoch) -> io::Result<()> {
        let mut note = File::create(self.path.join(CLEAN_STOP))?;
        note.write_all(format!("{epoch}\n").as_bytes())?;
        note.sync_all().and_then(|()| self.folder.sync_all())
    }

    /// The run that stopped cleanly here. The note is gone for good when this returns.
    pub fn take_clean_stop(&self) -> io::Result<Option<BrokerEpoch>> {
        let path = self.path.join(CLEAN_STOP);
        let note = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            note => note?,
        };
        fs::remove_file(path).and_then(|()| self.folder.sync_all())?;
        Ok(String::from_utf8_lossy(&note)
            .strip_suffix('\n')
            .and_then(|epoch| epoch.parse().ok())
            .map(BrokerEpoch))
    }
}

/// A data directory that is open for reading. No node can start in it for as long as this lives.
pub struct StoppedDirectory {
    pub path: PathBuf,
    /// The error says how its file is damaged.
    pub identity: Result<Identity, Failure>,
    pub stopped_cleanly: bool,
    _lock: File,
}

impl StoppedDirectory {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let unreadable = |error: io::Error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Failure::new(format!(
                "{path:?} is not a Penstock data directory: there is no {IDENTITY} in it"
            ))
            .help("name the directory that `serve` was given")
            .kind(FailureKind::Missing),
            _ => Failure::new(format!("cannot read {path:?}: {error}")).help("run this as the broker's user"),
        };
        let bytes = fs::read(path.join(IDENTITY)).map_err(unreadable)?;
        let lock = File::open(path).map_err(unreadable)?;
        lock.try_lock_shared().map_err(|error| match error {
            TryLockError::WouldBlock => Failure::new(format!("a node is running in {path:?}"))
                .help("stop it first, or inspect a snapshot of the file system"),
            TryLockError::Error(error) => unreadable(error),
        })?;
        let identity = match parse_identity(&path.join(IDENTITY), &bytes) {
            Ok(identity) => Ok(identity),
            Err(Unopened::Broken(damage)) => Err(damage),
            Err(Unopened::Mistaken(failure)) => return Err(failure),
        };
        Ok(Self {
            path: path.to_owned(),
            identity,
            stopped_cleanly: path.join(CLEAN_STOP).exists(),
            _lock: lock,
        })
    }
}

fn first_foreign_name(path: &Path) -> io::Result<Option<String>> {
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let names: Vec<String> = names.collect::<io::Result<_>>()?;
    Ok(names.into_iter().filter(|name| !HARMLESS.contains(&name.as_str())).min())
}

/// A checkpoint syncs the directory's whole file system in place of many segments, and would miss those elsewhere.
fn first_on_other_disk(path: &Path) -> io::Result<Option<PathBuf>> {
    let (home, partitions) = (fs::metadata(path)?.dev(), path.join(PARTITIONS));
    let within = fs::read_dir(&partitions)?.flatten().map(|entry| entry.path());
    let is_elsewhere =
        |folder: &PathBuf| fs::metadata(folder).is_ok_and(|it| it.is_dir() && it.dev() != home);
    Ok([partitions].into_iter().chain(within).find(is_elsewhere))
}

fn refuse_foreign(path: &Path, name: Option<String>) -> Result<(), Failure> {
    let Some(name) = name else { return Ok(()) };
    let cause = if path.join("meta.properties").exists() {
        format!("{path:?} holds Kafka's data, which Penstock cannot open")
    } else {
        format!("{path:?} is not a Penstock data directory: it holds {name:?} and no {IDENTITY}")
    };
    Err(Failure::new(cause).help("pass --data-dir with an empty or a new folder; nothing was changed"))
}

fn write_identity(path: &Path, identity: Identity) -> io::Result<()> {
    let content = IdentityFile {
        format: FORMAT,
        cluster_id: identity.cluster.map(|id| id.to_string()),
        node_id: identity.node.0,
        directory_id: identity.directory.to_string(),
    };
    let mut draft = File::create(path.join(IDENTITY_DRAFT))?;
    writeln!(draft, "{}", serde_json::to_string_pretty(&content)?)?;
    draft.sync_all()?;
    fs::rename(path.join(IDENTITY_DRAFT), path.join(IDENTITY))
}

fn found(path: &Path, node: NodeId) -> io::Result<Identity> {
    let identity = Identity { cluster: None, node, directory: DirectoryId::random() };
    write_identity(path, identity)?;
    // Any of the folders above may be new too. One that we may not read, we did not make.
    for folder in path.canonicalize()?.ancestors().filter_map(|folder| File::open(folder).ok()) {
        match folder.sync_all() {
            Err(error) if error.kind() == ErrorKind::InvalidInput => break,
            synced => synced?,
        }
    }
    Ok(identity)
}

fn parse_identity(path: &Path, bytes: &[u8]) -> Result<Identity, Unopened> {
    let damaged = |cause: String| {
        Unopened::Broken(
            Failure::new(format!("{path:?} is damaged: {cause}")).help("restore it from a backup"),
        )
    };
    let file: IdentityFile = serde_json::from_slice(bytes).map_err(|error| damaged(error.to_string()))?;
    if file.format != FORMAT {
        let cause = format!("{path:?} is of format {}, and this release reads format {FORMAT}", file.format);
        let cure = "run the release that wrote it, or a later one; nothing was changed";
        return Err(Unopened::Mistaken(Failure::new(cause).help(cure)));
    }
    Ok(Identity {
        cluster: file.cluster_id.map(|id| id.parse()).transpose().map_err(damaged)?,
        node: NodeId(file.node_id),
        directory: file.directory_id.parse().map_err(damaged)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_that_is_linked_to_another_file_system_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let open = || DataDirectory::open(folder.path(), NodeId(1)).map(drop);
        assert!(open().is_ok());
        std::os::unix::fs::symlink("/proc", folder.path().join(PARTITIONS).join("moved-0")).unwrap();
        assert!(matches!(open(), Err(Unopened::Mistaken(it)) if it.to_string().contains("moved-0")));
    }
}
