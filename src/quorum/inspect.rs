//! Reads the metadata of a stopped node, with the checks of a start, and changes nothing.

use std::path::Path;
use std::sync::OnceLock;

use openraft::LogIdOptionExt;

use super::file::{self, damaged};
use super::log::Contents;
use super::{DIRECTORY, Disk, Voter, log, machine};
use crate::metadata::Image;
use crate::storage::Identity;
use crate::types::{Failure, NodeId};

pub struct StoredMetadata {
    /// After the log's last entry, which the quorum may not have committed.
    pub image: Image,
    pub voters: Vec<NodeId>,
    /// The index of the last entry in the snapshot, and in the log.
    pub snapshot_entry: Option<u64>,
    pub last_entry: Option<u64>,
}

/// None if `data_dir` keeps no metadata.
pub fn inspect(data_dir: &Path, identity: Identity) -> Result<Option<StoredMetadata>, Failure> {
    let disk = Disk::new(data_dir.join(DIRECTORY));
    let (log_path, snapshot_path) = (disk.directory.join(log::FILE), disk.directory.join(machine::FILE));
    let snapshot = file::read(&snapshot_path)?.map(|frames| machine::restore(&snapshot_path, frames));
    let mut state = snapshot.transpose()?.unwrap_or_else(machine::empty_state);
    let snapshot_entry = state.meta.last_log_id.index();
    let frames = match file::read(&log_path)? {
        Some(frames) => frames,
        None if disk.directory.exists() && identity.cluster.is_some() => {
            return Err(damaged(&log_path, "it is missing"));
        }
        None => return Ok(None),
    };
    let owner = Voter { node: identity.node, directory: identity.directory };
    let cluster = identity.cluster.map_or_else(OnceLock::new, OnceLock::from);
    let entries = Contents::of(frames, &disk, snapshot_entry, owner, &cluster)?.entries;
    for (_, entry) in entries.into_iter().filter(|&(index, _)| Some(index) > snapshot_entry) {
        machine::apply_entry(&mut state, entry);
    }
    Ok(Some(StoredMetadata {
        voters: state.meta.last_membership.voter_ids().map(|voter| voter.node).collect(),
        snapshot_entry,
        last_entry: state.meta.last_log_id.index(),
        image: state.snapshot,
    }))
}
