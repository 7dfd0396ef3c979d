//! Reads commits with OffsetFetch, in its form for one group and in that for many.

use std::collections::BTreeMap;

use futures_util::future::{join_all, try_join_all};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::coordinator::Coordinator;
use super::{GroupSummary, check_group, group_id};
use crate::client::admin::only;
use crate::client::{Client, Result};
use crate::types::{NodeId, Offset, TopicId};

const MANY_GROUPS_SINCE: i16 = 8;
const GROUPS_PER_REQUEST: usize = 100;

pub struct Commit {
    /// A broker gives the name or the id, by its version, and leaves the other empty.
    pub topic: (String, TopicId),
    pub index: i32,
    pub offset: Offset,
    pub metadata: String,
}

/// A group's name, and its commits or why they cannot be read.
pub type CommitsOf = (String, Result<Vec<Commit>>);

impl Client {
    /// Asks once, for every group that this client may see. Offsets of open transactions are not among them.
    pub async fn all_commits(&self) -> Result<Vec<CommitsOf>> {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        // Share groups keep their offsets elsewhere.
        for group in self.groups().await?.into_iter().filter(|group| group.protocol != "share") {
            shares.entry(group.coordinator).or_default().push(group);
        }
        let asked = shares.iter().map(|(&node, groups)| self.commits_on(node, groups));
        Ok(try_join_all(asked).await?.into_iter().flatten().collect())
    }

    async fn commits_on(&self, node: NodeId, groups: &[GroupSummary]) -> Result<Vec<CommitsOf>> {
        let (broker, mut all) = (self.broker(node).await?, Vec::new());
        let takes_many = broker.peer().version::<OffsetFetchRequest>()? >= MANY_GROUPS_SINCE;
        for groups in groups.chunks(GROUPS_PER_REQUEST) {
            let names = Vec::from_iter(groups.iter().map(|group| group.name.as_str()));
            if takes_many {
                all.extend(of_many(broker.send(&for_many(&names)).await?));
            } else {
                let replies = join_all(names.iter().map(|name| broker.send(&for_one(name)))).await;
                for (name, reply) in names.into_iter().zip(replies) {
                    all.push(of_one(name.to_owned(), reply?));
                }
            }
        }
        Ok(all)
    }
}

impl Coordinator {
    pub async fn commits(&mut self) -> Result<Vec<Commit>> {
        let group = self.group.clone();
        let request =
            |version| if version < MANY_GROUPS_SINCE { for_one(&group) } else { for_many(&[&group]) };
        self.ask(request, |reply, peer| match peer.version::<OffsetFetchRequest>()? {
            ..MANY_GROUPS_SINCE => of_one(group.clone(), reply).1,
            _ => only(of_many(reply).collect(), peer)?.1,
        })
        .await
    }
}

fn for_one(group: &str) -> OffsetFetchRequest {
    OffsetFetchRequest::default().with_group_id(group_id(group)).with_topics(None)
}

fn for_many(groups: &[&str]) -> OffsetFetchRequest {
    let each =
        |name: &&str| OffsetFetchRequestGroup::default().with_group_id(group_id(name)).with_topics(None);
    OffsetFetchRequest::default().with_groups(groups.iter().map(each).collect())
}

/// The two forms of the reply have the same shape in types of their own.
macro_rules! commits {
    ($group:expr, $answer:expr, |$topic:ident| $id:expr) => {{
        let commits = $answer.topics.iter().flat_map(|$topic| {
            $topic.partitions.iter().filter(|it| it.committed_offset >= 0 || it.error_code != 0).map(|it| {
                check_group(&$group, it.error_code, None).map(|()| Commit {
                    topic: ($topic.name.to_string(), $id),
                    index: it.partition_index,
                    offset: Offset(it.committed_offset),
                    metadata: it.metadata.as_deref().unwrap_or_default().to_owned(),
                })
            })
        });
        let commits = check_group(&$group, $answer.error_code, None).and_then(|()| commits.collect());
        ($group, commits)
    }};
}

fn of_one(group: String, reply: OffsetFetchResponse) -> CommitsOf {
    commits!(group, reply, |topic| TopicId::default())
}

fn of_many(reply: OffsetFetchResponse) -> impl Iterator<Item = CommitsOf> {
    reply.groups.into_iter().map(|answer| {
        let group = answer.group_id.to_string();
        commits!(group, answer, |topic| TopicId(topic.topic_id))
    })
}
