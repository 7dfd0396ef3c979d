//! This node, as the mirror thread reaches it.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use crate::controller::MirrorRequest;
use crate::group::GroupUse;
use crate::metadata::Image;
use crate::partition::{CopyProgress, Delivery, Partition, Tail};
use crate::quorum::QuorumHandle;
use crate::shard::{Commons, GroupCommits, Shard, Surveyed};
use crate::types::{ErrorCode, NodeId, Offset, PartitionId, Refusal, TopicId};

#[derive(Clone)]
pub struct Site {
    pub commons: Arc<Commons>,
}

impl Site {
    pub fn new(commons: Arc<Commons>) -> Self {
        Self { commons }
    }

    pub fn node(&self) -> NodeId {
        self.commons.settings_at_start.broker().node_id
    }

    pub fn quorum(&self) -> &QuorumHandle {
        &self.commons.quorum
    }

    pub fn image(&self) -> Arc<Image> {
        self.quorum().image()
    }

    pub async fn tails(&self, partitions: Vec<PartitionId>) -> Vec<Result<Tail, ErrorCode>> {
        let targets = partitions.into_iter().map(|id| Ok((id, ()))).collect();
        let tail = async |_: &Shard, partition: &Partition, ()| partition.tail().await;
        self.on_shard(0, async move |shard| shard.on_owners(targets, tail).await).await
    }

    pub async fn deliver(&self, all: Vec<(PartitionId, Delivery)>) -> Vec<Result<Range<Offset>, ErrorCode>> {
        let Some((first, _)) = all.first() else { return Vec::new() };
        self.on_shard(first.shard(self.commons.mailboxes.len()), async |shard| shard.deliver(all).await).await
    }

    pub async fn note_troubles(&self, troubles: Vec<(PartitionId, String)>) {
        let note = async |_: &Shard, partition: &Partition, trouble| {
            partition.note_copy_trouble(trouble);
            Ok(())
        };
        let targets = troubles.into_iter().map(Ok).collect();
        self.on_shard(0, async move |shard| shard.on_owners(targets, note).await).await;
    }

    pub async fn survey(&self, partitions: Vec<Surveyed>) -> Vec<Option<CopyProgress>> {
        self.on_shard(0, async |shard| shard.survey(partitions).await).await
    }

    /// For each topic, the progress of its partitions.
    pub async fn survey_topics(&self, image: &Image, topics: &[TopicId]) -> Vec<Vec<Option<CopyProgress>>> {
        let partitions =
            |&id: &TopicId| image.topic(id).into_iter().flat_map(|topic| topic.partitions_by_id());
        let asked = topics.iter().flat_map(partitions).map(|(id, _)| (id, None));
        let mut progress = self.survey(asked.collect()).await.into_iter();
        topics.iter().map(|id| progress.by_ref().take(partitions(id).count()).collect()).collect()
    }

    pub async fn copy_commits(&self, groups: Vec<GroupCommits>) -> Vec<Result<GroupUse, Refusal>> {
        self.on_shard(0, async |shard| shard.copy_commits(groups).await).await
    }

    pub async fn stop_topic(&self, mirror: &str, topic: TopicId, reason: String) {
        let request = MirrorRequest::Stop(topic, reason.clone());
        let stopped = self.quorum().change_mirror(mirror, vec![request]).await.iter().all(Result::is_ok);
        if let Some(topic) = self.image().topic(topic).filter(|_| stopped) {
            tracing::error!("the mirror {mirror} stops copying {}: {reason}", topic.name);
        }
    }

    async fn on_shard<T, F>(&self, shard: usize, work: impl FnOnce(Rc<Shard>) -> F + Send + 'static) -> T
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
    {
        match self.commons.on_shard(shard, work).await {
            Ok(outcome) => outcome,
            // The shard has ended, so the node is ending.
            Err(_) => std::future::pending().await,
        }
    }
}
