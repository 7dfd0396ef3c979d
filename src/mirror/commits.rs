//! Copies the committed offsets of the source's groups.

use foldhash::HashMap;

use super::steward::{Followed, Steward, Survey};
use crate::client::{Client, Commit, Error};
use crate::group::{CopiedCommit, GroupUse};
use crate::shard::GroupCommits;
use crate::types::{PartitionId, TopicId};

/// Few enough that one errand cannot take all the room between two shards.
const GROUPS_AT_ONCE: usize = 256;

impl Steward {
    /// Gives the groups that are in use here. One group's trouble keeps no other from being copied.
    pub(super) async fn copy_commits(
        &self,
        client: &Client,
        followed: &Followed,
        survey: &Survey,
    ) -> Result<Vec<String>, String> {
        let by_name = HashMap::from_iter(followed.iter().map(|(&ours, it)| (it.name.as_str(), ours)));
        let by_id = HashMap::<TopicId, _>::from_iter(followed.iter().map(|(&ours, it)| (it.id, ours)));
        let copy = |Commit { topic: (name, id), index, offset, metadata }| {
            let topic = *if name.is_empty() { by_id.get(&id) } else { by_name.get(name.as_str()) }?;
            let partition = PartitionId { topic, index };
            let copied = survey.get(&partition)?.1.as_ref().filter(|progress| progress.matches)?;
            Some(CopiedCommit { partition, offset: offset.min(copied.end), metadata })
        };
        let (mut groups, mut in_use, mut trouble) = (Vec::new(), Vec::new(), None);
        let unreadable = |error: Error| format!("the source's commits cannot be read: {error}");
        for (group, commits) in client.all_commits().await.map_err(unreadable)? {
            match commits.map(|commits| Vec::from_iter(commits.into_iter().filter_map(copy))) {
                Ok(commits) if !commits.is_empty() => groups.push(GroupCommits { group, commits }),
                Ok(_) | Err(Error::NoSuchGroup(_)) => {}
                Err(error) => trouble = Some(unreadable(error)),
            }
        }
        let sum =
            |it: &GroupCommits| it.commits.iter().map(|commit| commit.offset.0).fold(0, i64::wrapping_add);
        self.commit_sums.replace(groups.iter().map(|it| (it.group.clone(), sum(it))).collect());
        for groups in groups.chunks(GROUPS_AT_ONCE) {
            for (GroupCommits { group, .. }, outcome) in
                groups.iter().zip(self.site.copy_commits(groups.to_vec()).await)
            {
                match outcome {
                    Ok(GroupUse::Here) => in_use.push(group.clone()),
                    Ok(GroupUse::Elsewhere) => {}
                    Err(refusal) => {
                        trouble = Some(format!("the group {group:?} takes no commit here: {refusal}"))
                    }
                }
            }
        }
        trouble.map_or(Ok(in_use), Err)
    }
}
