//! Requests about committed offsets, which need a right on the group and one on each topic.

use kafka_protocol::messages::*;

use super::{Pass, Screened, Screening, sift};
use crate::group::{merge_offset_fetch, refuse, split_offset_fetch};
use crate::types::ErrorCode;

const IDS_SINCE: i16 = 10;
const BATCHED_SINCE: i16 = 8;

impl Screened for OffsetCommitRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<OffsetCommitResponse> {
        use offset_commit_response::{
            OffsetCommitResponsePartition as Partition, OffsetCommitResponseTopic as Topic,
        };
        if let Err(code) = pass.group(&self.group_id) {
            return Screening::Refused(refuse::offset_commit(self, code));
        }
        let refusals = sift(
            &mut self.topics,
            |it| pass.topic_or_id(&it.name, it.topic_id, IDS_SINCE),
            |topic, code| {
                let refused = Partition::default().with_error_code(code);
                let partitions = topic
                    .partitions
                    .iter()
                    .map(|it| refused.clone().with_partition_index(it.partition_index));
                Topic::default()
                    .with_name(topic.name.clone())
                    .with_topic_id(topic.topic_id)
                    .with_partitions(partitions.collect())
            },
        );
        Screening::adding(refusals, |response| &mut response.topics)
    }
}

impl Screened for OffsetDeleteRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<OffsetDeleteResponse> {
        use offset_delete_response::{
            OffsetDeleteResponsePartition as Partition, OffsetDeleteResponseTopic as Topic,
        };
        if let Err(code) = pass.group(&self.group_id) {
            return Screening::Refused(OffsetDeleteResponse::default().with_error_code(code.code()));
        }
        let refusals = sift(
            &mut self.topics,
            |topic| pass.topic(&topic.name),
            |topic, code| {
                let refused = Partition::default().with_error_code(code);
                let partitions = topic
                    .partitions
                    .iter()
                    .map(|it| refused.clone().with_partition_index(it.partition_index));
                Topic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
            },
        );
        Screening::amended(|_, response: &mut OffsetDeleteResponse| {
            response.topics.extend(Some(refusals).filter(|_| response.error_code == 0).into_iter().flatten());
        })
    }
}

impl Screened for OffsetFetchRequest {
    /// Reading changes nothing, so topics are screened in the reply, where one rule serves a list and "all" alike.
    fn screen(&mut self, pass: &Pass) -> Screening<OffsetFetchResponse> {
        let version = pass.call.version();
        let refuse = |group: &_, code| {
            refuse::offset_fetch(
                group,
                version,
                ErrorCode::try_from_code(code).unwrap_or(ErrorCode::UnknownServerError),
            )
        };
        if version < BATCHED_SINCE {
            let refusals =
                sift(&mut split_offset_fetch(self.clone(), version), |it| pass.group(&it.group_id), refuse);
            if !refusals.is_empty() {
                return Screening::Refused(merge_offset_fetch(refusals, version));
            }
        }
        let refusals = sift(&mut self.groups, |group| pass.group(&group.group_id), refuse);
        let asks_for_all = self.topics.is_none();
        let groups_asking_for_all: foldhash::HashSet<GroupId> = self
            .groups
            .iter()
            .filter(|group| group.topics.is_none())
            .map(|group| group.group_id.clone())
            .collect();

        /// Topics that were not named are left out, and the others show the refusal in place of their offsets.
        macro_rules! hide {
            ($pass:expr, $topics:expr, $all:expr, |$topic:ident| $check:expr) => {
                $topics.retain_mut(|$topic| {
                    if $all && !$topic.name.is_empty() {
                        return $pass.sees_topic(&$topic.name);
                    }
                    let verdict: Result<(), ErrorCode> = $check;
                    let Err(code) = verdict else { return true };
                    for partition in &mut $topic.partitions {
                        (partition.committed_offset, partition.committed_leader_epoch) = (-1, -1);
                        (partition.metadata, partition.error_code) = (Some("".into()), code.code());
                    }
                    true
                })
            };
        }
        Screening::amended(move |pass, response: &mut OffsetFetchResponse| {
            hide!(pass, response.topics, asks_for_all, |topic| pass.topic(&topic.name));
            for group in &mut response.groups {
                let all = groups_asking_for_all.contains(&group.group_id);
                hide!(pass, group.topics, all, |topic| match topic.name.is_empty() {
                    true => pass.topic_or_id(&topic.name, topic.topic_id, IDS_SINCE),
                    false => pass.topic(&topic.name),
                });
            }
            response.groups.extend(refusals);
        })
    }
}
