//! How much of some partitions each node holds.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::{Relocation, Survey};
use crate::client::{Client, PartitionName};
use crate::types::NodeId;

const SIZES_WAIT: Duration = Duration::from_secs(3);

/// A replica that a move makes.
pub type NewReplica<'a> = (&'a PartitionName, NodeId);

pub struct Sizes(BTreeMap<NodeId, BTreeMap<PartitionName, u64>>);

impl Sizes {
    /// They are only shown, so a node that does not answer counts as empty.
    pub async fn measure<'a>(
        client: &Client,
        nodes: &[NodeId],
        names: impl IntoIterator<Item = &'a PartitionName>,
    ) -> Self {
        let mut names = Vec::from_iter(names);
        names.dedup();
        let ask =
            async |&node| Some((node, timeout(SIZES_WAIT, client.sizes_on(node, &names)).await.ok()?.ok()?));
        Self(join_all(nodes.iter().map(ask)).await.into_iter().flatten().collect())
    }

    /// How many replicas these moves make, and how many bytes those need.
    pub async fn to_copy(client: &Client, survey: &Survey, moves: &[Relocation]) -> (usize, u64) {
        let copies = Vec::from_iter(moves.iter().flat_map(|it| it.adding().map(|node| (&it.name, node))));
        let sizes = Self::measure(client, &survey.up(), copies.iter().map(|copy| copy.0)).await;
        (copies.len(), sizes.left(&copies))
    }

    /// The bytes of the partition's largest replica, if any node has told.
    pub fn whole(&self, name: &PartitionName) -> Option<u64> {
        self.0.values().filter_map(|sizes| sizes.get(name)).max().copied()
    }

    /// The bytes that these replicas lack.
    pub fn left(&self, copies: &[NewReplica]) -> u64 {
        let lack = |&(name, node): &NewReplica| {
            self.whole(name).unwrap_or(0) - self.0.get(&node).and_then(|sizes| sizes.get(name)).unwrap_or(&0)
        };
        copies.iter().map(lack).sum()
    }
}
