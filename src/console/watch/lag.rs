//! The lag of the groups that this node coordinates. Scrapes and the history both get it here.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::history::FINE_STEP;
use super::peers::{Answer, Question};
use super::{Watch, lock};
use crate::group::Progress;
use crate::metadata::{Image, OFFSETS_TOPIC};
use crate::shard::ShardGone;
use crate::types::{NodeId, Offset, PartitionId, Timestamp};

pub struct Lags {
    /// It has the partitions of all the groups' offsets.
    pub image: Arc<Image>,
    /// By name.
    pub groups: Vec<Progress>,
    ends: HashMap<PartitionId, Offset>,
}

impl Lags {
    /// How many records lie past these offsets. A sum that lacks a partition would pass for progress, so there is
    /// none unless every leader has answered.
    pub fn behind(&self, offsets: &[(PartitionId, Offset)]) -> Option<i64> {
        let add = |sum: i64, (id, offset): &(_, Offset)| {
            Some(sum.saturating_add((*self.ends.get(id)? - *offset).max(0)))
        };
        offsets.iter().try_fold(0, add)
    }
}

impl Watch {
    pub async fn lags(&self) -> Result<Lags, ShardGone> {
        let quorum = &self.commons.quorum;
        // A node that is cut off may have been replaced.
        let in_touch = *quorum.in_touch().borrow();
        let shares = match in_touch {
            true => self.commons.on_shards(|shard| async move { shard.group_progress().await }).await?,
            false => Vec::new(),
        };
        let (image, mut groups) = (quorum.image(), Vec::from_iter(shares.into_iter().flatten()));
        groups.sort_by(|one, other| one.group.cmp(&other.group));
        groups.dedup_by(|one, other| one.group == other.group);

        let mut by_leader = BTreeMap::<NodeId, HashSet<PartitionId>>::new();
        for group in &mut groups {
            group.offsets.retain(|&(id, offset)| {
                let state = image.partition(id).filter(|_| offset >= Offset(0));
                state.map(|state| by_leader.entry(state.leader).or_default().insert(id)).is_some()
            });
        }
        // The ends are read after the offsets, so that a busy group never seems to be past them.
        let questions =
            by_leader.into_iter().map(|(node, ids)| self.ask(node, Question::Ends(Vec::from_iter(ids))));
        let mut ends = HashMap::new();
        for answer in join_all(Vec::from_iter(questions)).await {
            if let Some(Answer::Ends(part)) = answer {
                ends.extend(part);
            }
        }
        Ok(Lags { image, groups, ends })
    }

    pub(super) async fn sample_lags(self: Arc<Self>) {
        let mut images = self.commons.quorum.images();
        drop(images.wait_for(|image| image.topic_named(OFFSETS_TOPIC).is_some()).await);
        while let Ok(lags) = self.lags().await {
            let readers = lags.groups.iter().filter(|group| !group.offsets.is_empty());
            let known = readers.filter_map(|it| Some((it.group.as_str(), lags.behind(&it.offsets)?)));
            lock(&self.history).note(Timestamp::now(), known);
            drop(lags);
            sleep(FINE_STEP).await;
        }
    }
}
