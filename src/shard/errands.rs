//! What a shard asks of other nodes for transactions and mirrors: something of a coordinator, or of a leader.
//!
//! One that fails may or may not have been carried out, which is harmless for every kind. Variants and fields are part
//! of the peer protocol.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::transacting::{Claim, Voucher};
use super::{GroupCommits, Shard, Surveyed};
use crate::group::GroupUse;
use crate::partition::{CopyProgress, MarkerOrder};
use crate::txn::check_id;
use crate::types::{ErrorCode, LeaderEpoch, NodeId, PartitionId, Refusal};

#[derive(Serialize, Deserialize)]
pub(super) enum Errand {
    Vouch { claim: Claim, home: PartitionId, partitions: Vec<PartitionId> },
    Mark { order: MarkerOrder, partitions: Vec<(PartitionId, LeaderEpoch)> },
    Survey(Vec<Surveyed>),
    CopyCommits(Vec<GroupCommits>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Vouched(Voucher),
    /// Which of the partitions need nothing more.
    Marked(Vec<bool>),
    Surveyed(Vec<Option<CopyProgress>>),
    CommitsCopied(Vec<Result<GroupUse, Refusal>>),
}

impl Shard {
    /// Asks the claim's coordinator, wherever that is, whether these partitions are in the transaction.
    pub(super) async fn vouch(self: &Rc<Self>, claim: &Claim, partitions: Vec<PartitionId>) -> Voucher {
        if let Err(code) = check_id(&claim.transactional_id) {
            return Voucher::refused(code);
        }
        let Some(home) = self.known_home_of_transaction(&claim.transactional_id) else {
            return Voucher::refused(ErrorCode::InvalidProducerIdMapping);
        };
        let leader = self.leader_of(home);
        match self.run_on(leader, Errand::Vouch { claim: claim.clone(), home, partitions }).await {
            Some(Report::Vouched(voucher)) => voucher,
            _ => Voucher::refused(ErrorCode::CoordinatorNotAvailable),
        }
    }

    /// Has a leader write a marker, and says which partitions need nothing more. The list is short if that is not known.
    pub(super) async fn mark_on(
        self: &Rc<Self>,
        leader: NodeId,
        order: MarkerOrder,
        partitions: Vec<(PartitionId, LeaderEpoch)>,
    ) -> Vec<bool> {
        match self.run_on(leader, Errand::Mark { order, partitions }).await {
            Some(Report::Marked(done)) => done,
            _ => Vec::new(),
        }
    }

    pub(super) fn leader_of(&self, partition: PartitionId) -> NodeId {
        self.replicas.view().image.partition(partition).map_or(NodeId::NONE, |state| state.leader)
    }

    pub(super) async fn run_here(self: &Rc<Self>, errand: Errand) -> Report {
        match errand {
            Errand::Vouch { claim, home, partitions } => {
                Report::Vouched(self.vouch_here(claim, home, partitions).await)
            }
            Errand::Mark { order, partitions } => {
                let outcomes = self.mark_here(order, partitions.into_iter().map(Ok).collect()).await;
                // The partition has seen a later marker of this producer, which has ended the transaction.
                let is_done = |outcome| {
                    matches!(
                        outcome,
                        Ok(())
                            | Err(ErrorCode::InvalidProducerEpoch | ErrorCode::TransactionCoordinatorFenced)
                    )
                };
                Report::Marked(outcomes.into_iter().map(is_done).collect())
            }
            Errand::Survey(partitions) => Report::Surveyed(Box::pin(self.survey_here(partitions)).await),
            Errand::CopyCommits(groups) => {
                Report::CommitsCopied(Box::pin(self.copy_commits_here(groups)).await)
            }
        }
    }
}
