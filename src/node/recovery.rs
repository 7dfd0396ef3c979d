//! Recovers every data directory, all at once, and deals their logs to the shards.

use std::io;
use std::thread::JoinHandle;

use super::directories::{cannot_open, go_on_without};
use crate::controller::ReplicaNews;
use crate::metadata::Image;
use crate::partition::losses_at_start;
use crate::runtime;
use crate::shard::Directory;
use crate::storage::{self, DataDirectory, HostDisk, Limits, Share};
use crate::types::{ClusterId, Failure, NodeId, Timestamp};

/// What the stores of all directories may use together.
#[derive(Clone, Copy)]
pub struct Spare {
    /// Memory, for each shard.
    pub tails: u64,
    pub dirty: u64,
    pub files: u64,
}

pub struct Recovered {
    pub directories: Vec<Directory>,
    /// For each shard, its share of each directory.
    pub shares: Vec<Vec<(Limits, Share)>>,
}

impl Recovered {
    pub fn losses(&self, image: &Image, node: NodeId) -> Vec<ReplicaNews> {
        let shares = self.shares.iter().flat_map(|of_shard| self.directories.iter().zip(of_shard));
        shares.flat_map(|(directory, (_, share))| losses_at_start(image, node, directory.id, share)).collect()
    }
}

type Outcome = io::Result<(Directory, Limits, Vec<Share>)>;

/// Returns the directories that could be recovered. The first always is among them.
pub fn recover_all(
    mut directories: Vec<DataDirectory>,
    cluster: ClusterId,
    shards: usize,
    Spare { tails, dirty, files }: Spare,
) -> Result<(Vec<DataDirectory>, Recovered), Failure> {
    let count = directories.len() as u64;
    let each = Spare { tails: tails / count, dirty: dirty / count, files: files / count };
    let threads = directories.iter_mut().map(|directory| begin(directory, cluster, shards, each));
    let threads = threads.collect::<Result<Vec<_>, _>>()?;

    let shares = (0..shards).map(|_| Vec::new()).collect();
    let (mut kept, mut recovered) = (Vec::new(), Recovered { directories: Vec::new(), shares });
    for (directory, thread) in directories.into_iter().zip(threads) {
        match super::join(thread)? {
            Ok((served, limits, shares)) => {
                recovered.shares.iter_mut().zip(shares).for_each(|(all, share)| all.push((limits, share)));
                recovered.directories.push(served);
                kept.push(directory);
            }
            Err(error) if kept.is_empty() => return Err(cannot_open(&directory, error)),
            Err(error) => go_on_without(&cannot_open(&directory, error)),
        }
    }
    Ok((kept, recovered))
}

fn begin(
    directory: &mut DataDirectory,
    cluster: ClusterId,
    shards: usize,
    spare: Spare,
) -> Result<JoinHandle<Result<Outcome, Failure>>, Failure> {
    let (joined, id, path) = (directory.join(cluster), directory.identity.directory, directory.path.clone());
    runtime::start("recovery".into(), None, move || async move {
        joined?;
        let disk = HostDisk::new(&path)?;
        let limits = Limits::new(shards, spare.tails, disk.total_bytes()?, spare.dirty, spare.files);
        let shares = storage::recover(&disk, limits, shards, Timestamp::now()).await?;
        Ok((Directory { id, path: path.canonicalize()?, listed: path, disk }, limits, shares))
    })
}
