//! How far a group is behind, partition by partition.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use serde::Serialize;

use super::Group;
use super::coordinator::Coordinator;
use crate::client::{Client, Offsets, Position, Result, Topic};
use crate::types::Offset;

#[derive(Clone, Debug, Serialize)]
pub struct GroupLag {
    #[serde(flatten)]
    pub group: Group,
    /// The sum of the lags that are known.
    pub lag: i64,
    /// Those that a member owns or that have a committed offset, by topic and index.
    pub partitions: Vec<PartitionLag>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PartitionLag {
    pub topic: String,
    pub partition: i32,
    pub offset: Option<Offset>,
    /// Unknown while the partition has no leader.
    pub end: Option<Offset>,
    pub lag: Option<i64>,
    /// A member's id.
    pub owner: Option<String>,
}

type Owners<'a> = BTreeMap<i32, &'a str>;

impl Client {
    pub async fn group_lag(&self, name: &str) -> Result<GroupLag> {
        self.group_lag_in(name, &self.topics().await?).await
    }

    /// As [`Self::group_lag`], for a caller that has the list of topics.
    pub async fn group_lag_in(&self, name: &str, topics: &[Topic]) -> Result<GroupLag> {
        let mut coordinator = Coordinator::new(self, name);
        let group = coordinator.describe().await?;
        // The ends are read after the offsets, so that a busy group never seems to be past them.
        let mut committed = coordinator.committed(topics).await?;
        let mut owners = BTreeMap::<&str, Owners>::new();
        for member in &group.members {
            for (topic, indexes) in &member.partitions {
                owners.entry(topic).or_default().extend(indexes.iter().map(|&index| (index, &*member.id)));
            }
        }
        let lags = topics.iter().filter_map(|topic| {
            let offsets = committed.remove(&topic.name).unwrap_or_default();
            let owners = owners.remove(&*topic.name).unwrap_or_default();
            (!offsets.is_empty() || !owners.is_empty()).then(|| self.lag_in(topic, offsets, owners))
        });
        let partitions = try_join_all(lags.collect::<Vec<_>>()).await?.concat();
        let lag = partitions.iter().filter_map(|partition| partition.lag).fold(0, i64::saturating_add);
        Ok(GroupLag { group, lag, partitions })
    }

    async fn lag_in(&self, topic: &Topic, offsets: Offsets, owners: Owners<'_>) -> Result<Vec<PartitionLag>> {
        let indexes: BTreeSet<i32> = offsets.keys().chain(owners.keys()).copied().collect();
        let ends = self.offsets(topic, &topic.led(indexes.iter().copied()), Position::End).await?;
        let lags = indexes.into_iter().map(|partition| {
            let (offset, end) = (offsets.get(&partition).copied(), ends.get(&partition).copied());
            let lag = end.zip(offset).map(|(end, offset)| (end - offset).max(0));
            let owner = owners.get(&partition).map(|&id| id.to_owned());
            PartitionLag { topic: topic.name.clone(), partition, offset, end, lag, owner }
        });
        Ok(lags.collect())
    }
}
