//! The node's data directories. The first holds the metadata, and the node goes on without any other that fails.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::config::BrokerConfig;
use crate::quorum::Quorum;
use crate::storage::{DataDirectory, Unopened};
use crate::types::{ClusterId, Failure, FailureKind};

/// Locks every directory that can be used. A mistake in the list stops the start, since leaving a directory out
/// costs its replicas.
pub fn open(config: &BrokerConfig) -> Result<Vec<DataDirectory>, Failure> {
    check_distinct(&config.data_dirs)?;
    let mut directories = Vec::new();
    for path in &config.data_dirs {
        match DataDirectory::open(path, config.node_id) {
            Ok(directory) => directories.push(directory),
            Err(Unopened::Broken(failure)) if !directories.is_empty() => go_on_without(&failure),
            Err(Unopened::Broken(failure) | Unopened::Mistaken(failure)) => return Err(failure),
        }
    }
    check_together(&directories, config)?;
    Ok(directories)
}

pub fn go_on_without(failure: &Failure) {
    tracing::error!("{}; the node goes on without its replicas", failure.cause);
}

/// The cluster that any of them has been in.
pub fn cluster_of(directories: &[DataDirectory]) -> Option<ClusterId> {
    directories.iter().find_map(|directory| directory.identity.cluster)
}

fn check_distinct(paths: &[PathBuf]) -> Result<(), Failure> {
    let real =
        |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or(path.into());
    for (index, one) in paths.iter().enumerate() {
        let overlaps =
            |other: &&PathBuf| real(one).starts_with(real(other)) || real(other).starts_with(real(one));
        if let Some(other) = paths[..index].iter().find(overlaps) {
            return Err(Failure::new(format!(
                "log.dirs lists {other:?} and {one:?}, and one holds the other"
            ))
            .help("list separate folders, usually one on each disk"));
        }
    }
    Ok(())
}

fn check_together(directories: &[DataDirectory], config: &BrokerConfig) -> Result<(), Failure> {
    let (first, cluster) = (&directories[0], cluster_of(directories));
    for (index, DataDirectory { path, identity, .. }) in directories.iter().enumerate().skip(1) {
        let mistake = if let Some((own, cluster)) = identity.cluster.zip(cluster).filter(|(a, b)| a != b) {
            format!("belongs to cluster {own}, and an earlier one in log.dirs to cluster {cluster}")
        } else if directories[..index].iter().any(|earlier| earlier.identity.directory == identity.directory)
        {
            "is a copy of an earlier one in log.dirs".into()
        } else if Quorum::exists(path) {
            "holds metadata, but is not the first in log.dirs".into()
        } else {
            continue;
        };
        return Err(Failure::new(format!("the data directory {path:?} {mistake}")).help("correct log.dirs"));
    }
    // A new cluster would take every partition for a stray, and an old one would get a voter that forgot its vote.
    let can_rejoin = config.cluster.voters.keys().any(|&voter| voter != config.node_id);
    let was_in_cluster = first.identity.cluster.is_some() || cluster.is_some() && !can_rejoin;
    if was_in_cluster && !Quorum::exists(&first.path) {
        let cure = match can_rejoin {
            true => "empty the directory, and the node rejoins its cluster",
            false => "restore its folder `metadata` from a backup",
        };
        return Err(Failure::new(format!("the data directory {:?} has lost its metadata", first.path))
            .help(format!("{cure}; nothing was changed")));
    }
    Ok(())
}

pub fn cannot_open(directory: &DataDirectory, error: io::Error) -> Failure {
    let cure = match error.kind() {
        ErrorKind::InvalidData => {
            "restore the file from a backup, or see \"Damage\" in docs/storage.md; nothing was cut"
        }
        ErrorKind::StorageFull => "free some space, and start again",
        _ => "check the directory's owner and its disk, and start again",
    };
    let kind = if error.kind() == ErrorKind::InvalidData { FailureKind::Damaged } else { FailureKind::Other };
    Failure::new(format!("cannot open the data directory {:?}: {error}", directory.path))
        .help(cure)
        .kind(kind)
}
