//! What brokers tell the controller about their replicas. There is no reply: they watch the image.

use serde::{Deserialize, Serialize};

use super::Controller;
use crate::metadata::{LogEnd, Partition, Record, Standing};
use crate::types::{BrokerEpoch, DirectoryId, LeaderEpoch, NodeId, PartitionId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaNews {
    /// From the leader, and ignored unless its epoch and the version are current. Otherwise the version always
    /// rises: with the new set, or with the old one if a joiner may not join.
    InSync {
        partition: PartitionId,
        leader_epoch: LeaderEpoch,
        version: u32,
        isr: Vec<NodeId>,
        /// The new members of `isr`, each with the run that caught up.
        joining: Vec<(NodeId, BrokerEpoch)>,
    },
    /// From a `Restarted(None)` eligible replica of a partition with no leader.
    Ends { partition: PartitionId, leader_epoch: LeaderEpoch, end: LogEnd },
    /// The sender's copy is damaged or its directory failed. It leaves the in-sync and eligible sets, unless it
    /// is the last in them: then the partition is offline until the sender registers again.
    Lost { partition: PartitionId },
    /// The sender has copied its replica to another of its directories. Ignored unless the version is current, since
    /// one that came late could name a copy that is gone.
    Moved { partition: PartitionId, version: u32, directory: DirectoryId },
    /// Like `Lost` for all replicas in the directory. It also gets no new ones.
    DirectoryFailed { directory: DirectoryId },
}

impl Controller {
    /// News from any but the node's newest run is ignored.
    pub fn hear(&mut self, node: NodeId, epoch: BrokerEpoch, news: Vec<ReplicaNews>) {
        if self.run(node, epoch).is_some() {
            news.into_iter().for_each(|item| self.hear_one(node, item));
        }
    }

    fn hear_one(&mut self, node: NodeId, news: ReplicaNews) {
        match news {
            ReplicaNews::InSync { partition: id, leader_epoch, version, isr, joining } => {
                let current = |now: &&Partition| {
                    (now.leader, now.leader_epoch, now.version) == (node, leader_epoch, version)
                };
                let Some(now) = self.image.partition(id).filter(current) else { return };
                let admitted =
                    |member: &NodeId| now.isr.contains(member) || self.may_join(now, *member, &joining);
                let accepted = isr.contains(&node) && isr.iter().all(admitted);
                self.revise(id, |draft, _| {
                    draft.touch();
                    if accepted {
                        draft.set_in_sync(&isr);
                    }
                });
            }
            ReplicaNews::Ends { partition, leader_epoch, end } => self.revise(partition, |draft, now| {
                if !now.has_leader() && now.leader_epoch == leader_epoch {
                    draft.report(node, end);
                }
            }),
            ReplicaNews::Lost { partition } => self.revise(partition, |draft, now| {
                if now.replicas.contains(&node) && now.standing_of(node) != Some(Standing::Lost) {
                    // Even if it is in no set: its leader may be about to propose it.
                    draft.touch();
                    draft.lose(node);
                }
            }),
            ReplicaNews::Moved { partition, version, directory } if self.has_directory(node, directory) => {
                self.revise(partition, |draft, now| {
                    if now.version == version {
                        draft.move_copy(node, directory);
                    }
                });
            }
            ReplicaNews::DirectoryFailed { directory } if self.has_directory(node, directory) => {
                // A node stops when its first directory fails, and that one stays as its identity.
                if self.image.broker(node).is_some_and(|broker| broker.directories[0] != directory) {
                    self.emit(Record::DirectoryFailed { node, directory });
                }
            }
            ReplicaNews::Moved { .. } | ReplicaNews::DirectoryFailed { .. } => {}
        }
    }

    /// Another run than the one that caught up may have lost what that one had (KIP-903).
    fn may_join(&self, partition: &Partition, node: NodeId, joining: &[(NodeId, BrokerEpoch)]) -> bool {
        let run =
            joining.iter().find(|joiner| joiner.0 == node).and_then(|&(_, epoch)| self.run(node, epoch));
        run.is_some_and(|broker| broker.is_live())
            && partition.directory_of(node).is_some_and(|directory| self.has_directory(node, directory))
    }

    fn has_directory(&self, node: NodeId, directory: DirectoryId) -> bool {
        self.image.broker(node).is_some_and(|broker| broker.directories.contains(&directory))
    }
}
