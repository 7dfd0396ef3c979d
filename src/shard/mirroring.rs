//! What a shard does for mirrors: it takes in copied batches and commits, and says how far each copy has come.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::Shard;
use super::appending::time_flush;
use super::errands::{Errand, Report};
use crate::client::MirrorStatus;
use crate::group::{Coordinator, CopiedCommit, GroupUse};
use crate::metadata::Intake;
use crate::partition::{CopyProgress, Delivery, Partition};
use crate::runtime::Pace;
use crate::types::{ErrorCode, NodeId, Offset, PartitionId, Refusal, Timestamp};

/// How long a delivery waits for the one before it to be committed.
const COMMIT_PATIENCE: Duration = Duration::from_secs(5);

/// What only the controller's mirror thread knows. An answer that never comes means that it has lost that role.
pub enum Inquiry {
    /// Of one mirror, or of all.
    Status(Option<String>, oneshot::Sender<Vec<MirrorStatus>>),
    /// Whether a mirror has all that its source has, and if not, why.
    CaughtUp(String, oneshot::Sender<Result<(), String>>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupCommits {
    pub group: String,
    pub commits: Vec<CopiedCommit>,
}

/// A partition to look at, and where it ends at the source, if that is known.
pub type Surveyed = (PartitionId, Option<Offset>);

impl Shard {
    /// Gives each log's bounds afterwards. A delivery is not waited for but by the next, so that fetching overlaps with
    /// syncing and replicating, and never runs ahead of them.
    pub async fn deliver(
        self: &Rc<Self>,
        deliveries: Vec<(PartitionId, Delivery)>,
    ) -> Vec<Result<Range<Offset>, ErrorCode>> {
        let deadline = Instant::now() + COMMIT_PATIENCE;
        let deliver = async move |owner: &Shard, partition: &Partition, delivery| {
            let partition = owner.partition(partition.log.id)?;
            partition.receipt().redeem_by(deadline).await?;
            if owner.stopping.get() {
                return Err(ErrorCode::NotLeaderOrFollower);
            }
            partition.take_copy(delivery, Timestamp::now())?;
            time_flush(&partition);
            Ok(partition.log.start()..partition.log.end())
        };
        self.on_owners(deliveries.into_iter().map(Ok).collect(), deliver).await
    }

    /// Asks each partition's leader, wherever that is. One whose mirror is being promoted aborts what is open.
    pub async fn survey(self: &Rc<Self>, partitions: Vec<Surveyed>) -> Vec<Option<CopyProgress>> {
        let asked = partitions.into_iter().map(|each| (self.leader_of(each.0), each)).collect();
        let read = |report| if let Report::Surveyed(progress) = report { progress } else { Vec::new() };
        self.on_nodes(asked, Errand::Survey, read).await.into_iter().map(Option::flatten).collect()
    }

    pub(super) async fn survey_here(self: &Rc<Self>, partitions: Vec<Surveyed>) -> Vec<Option<CopyProgress>> {
        let look = async |_: &Shard, partition: &Partition, source_end: Option<Offset>| {
            source_end.inspect(|&end| partition.note_source_end(end));
            partition.prepare_promotion(Timestamp::now());
            Ok(partition.copy_progress())
        };
        let outcomes = self.on_owners(partitions.into_iter().map(Ok).collect(), look).await;
        outcomes.into_iter().map(Result::ok).collect()
    }

    /// The mirrored partitions that this shard leads.
    pub async fn copies(&self) -> Vec<(PartitionId, CopyProgress)> {
        let (view, mut copies, mut pace) = (self.view(), Vec::new(), Pace::default());
        let topics = view.image.mirrors().topics().filter_map(|id| view.image.topic(id));
        for (id, _) in topics.flat_map(|topic| topic.partitions_by_id()) {
            if id.shard(self.shards()) == self.index {
                copies.extend(self.partition(id).map(|partition| (id, partition.copy_progress())));
                pace.step().await;
            }
        }
        copies
    }

    /// Takes each group's commits to its coordinator, wherever that is.
    pub async fn copy_commits(self: &Rc<Self>, groups: Vec<GroupCommits>) -> Vec<Result<GroupUse, Refusal>> {
        let mut asked = Vec::with_capacity(groups.len());
        for each in groups {
            asked.push((self.home_of(&each.group).await.map_or(NodeId::NONE, |it| self.leader_of(it)), each));
        }
        let read = |report| if let Report::CommitsCopied(outcomes) = report { outcomes } else { Vec::new() };
        let outcomes = self.on_nodes(asked, Errand::CopyCommits, read).await.into_iter();
        outcomes.map(|outcome| outcome.unwrap_or(Err(ErrorCode::CoordinatorNotAvailable.into()))).collect()
    }

    pub(super) async fn copy_commits_here(
        self: &Rc<Self>,
        groups: Vec<GroupCommits>,
    ) -> Vec<Result<GroupUse, Refusal>> {
        let copy = async |mut each: GroupCommits| {
            let (home, view) = (self.home_of(&each.group).await, self.view());
            // The sender may be a controller that was deposed, and has not heard of a promotion.
            each.commits.retain(|it| view.image.mirrors().intake(it.partition.topic) == Intake::Mirror);
            let answer = self.ask_coordinator(
                home,
                each,
                |coordinator: &mut Coordinator, cx, it| coordinator.copy_commits(cx, &it.group, &it.commits),
                |_, code| Err(code),
            );
            answer.await.await.map_err(Refusal::from)
        };
        join_all(groups.into_iter().map(copy)).await
    }

    /// Sends each node its share in one errand. An item whose node does not answer has no outcome.
    async fn on_nodes<A, T>(
        self: &Rc<Self>,
        items: Vec<(NodeId, A)>,
        errand: fn(Vec<A>) -> Errand,
        read: fn(Report) -> Vec<T>,
    ) -> Vec<Option<T>> {
        let mut outcomes = Vec::from_iter(items.iter().map(|_| None));
        let mut shares = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (place, (node, item)) in items.into_iter().enumerate() {
            shares.entry(node).or_default().extend([(place, item)]);
        }
        let ask = async |(node, (places, share))| (places, self.run_on(node, errand(share)).await);
        for (places, report) in join_all(shares.into_iter().map(ask)).await {
            for (place, outcome) in places.into_iter().zip(report.map(read).unwrap_or_default()) {
                outcomes[place] = Some(outcome);
            }
        }
        outcomes
    }
}
