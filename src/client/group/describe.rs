//! A group and its members, in one shape for both group protocols.

use std::collections::BTreeMap;

use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, TopicName,
    consumer_group_describe_response as modern, describe_groups_response as classic,
};
use serde::Serialize;

use super::coordinator::Coordinator;
use super::{Protocol, check_group, group_id};
use crate::client::admin::only;
use crate::client::{Client, Error, Result};
use crate::group::{CONSUMER, parse_assignment};
use crate::types::ErrorCode;

#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub name: String,
    pub protocol: Protocol,
    pub state: String,
    pub assignor: Option<String>,
    /// By id.
    pub members: Vec<MemberInfo>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MemberInfo {
    pub id: String,
    /// The `group.instance.id` of a static member.
    pub instance: Option<String>,
    pub client: String,
    pub host: String,
    /// The partitions that it owns, by topic.
    pub partitions: BTreeMap<String, Vec<i32>>,
}

impl Group {
    /// Refuses a group that has members, and names them.
    pub fn check_idle(&self) -> Result<()> {
        if self.members.is_empty() {
            return Ok(());
        }
        let members = self.members.iter().map(|member| format!("{} on {}", member.id, member.host));
        Err(Error::GroupInUse { group: self.name.clone(), members: members.collect() })
    }
}

impl Client {
    pub async fn group(&self, name: &str) -> Result<Group> {
        Coordinator::new(self, name).describe().await
    }
}

impl Coordinator {
    pub async fn describe(&mut self) -> Result<Group> {
        let mut group = match self.describe_modern().await? {
            Some(group) => group,
            None => self.describe_classic().await?,
        };
        group.members.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(group)
    }

    /// Nothing, unless the group uses the consumer protocol.
    async fn describe_modern(&mut self) -> Result<Option<Group>> {
        if !self.serves::<ConsumerGroupDescribeRequest>().await? {
            return Ok(None);
        }
        let name = self.group.clone();
        let request = |_| ConsumerGroupDescribeRequest::default().with_group_ids(vec![group_id(&name)]);
        self.ask(request, |reply, peer| {
            let answer = only(reply.groups, peer)?;
            match ErrorCode::try_from_code(answer.error_code) {
                Some(ErrorCode::GroupIdNotFound | ErrorCode::UnsupportedVersion) => return Ok(None),
                _ => check_group(&name, answer.error_code, answer.error_message.as_ref())?,
            }
            Ok(Some(Group {
                name: name.clone(),
                protocol: Protocol::Consumer,
                state: answer.group_state.to_string(),
                assignor: unless_empty(&answer.assignor_name),
                members: answer.members.into_iter().map(modern_member).collect(),
            }))
        })
        .await
    }

    async fn describe_classic(&mut self) -> Result<Group> {
        let name = self.group.clone();
        let request = |_| DescribeGroupsRequest::default().with_groups(vec![group_id(&name)]);
        self.ask(request, |reply, peer| {
            let answer = only(reply.groups, peer)?;
            check_group(&name, answer.error_code, answer.error_message.as_ref())?;
            if answer.group_state.as_str() == "Dead" {
                return Err(Error::NoSuchGroup(name.clone()));
            }
            // Other kinds of group, such as Connect's, assign something else than partitions.
            let consumes = answer.protocol_type == CONSUMER;
            Ok(Group {
                name: name.clone(),
                protocol: Protocol::Classic,
                state: answer.group_state.to_string(),
                assignor: unless_empty(&answer.protocol_data),
                members: answer.members.into_iter().map(|member| classic_member(member, consumes)).collect(),
            })
        })
        .await
    }
}

fn modern_member(member: modern::Member) -> MemberInfo {
    let owned = member.assignment.topic_partitions.into_iter();
    MemberInfo {
        id: member.member_id.to_string(),
        instance: member.instance_id.map(|id| id.to_string()),
        client: member.client_id.to_string(),
        host: host(&member.client_host),
        partitions: by_topic(owned.map(|topic| (topic.topic_name, topic.partitions))),
    }
}

fn classic_member(member: classic::DescribedGroupMember, consumes: bool) -> MemberInfo {
    let assignment = consumes.then(|| parse_assignment(member.member_assignment)).flatten();
    let owned = assignment.unwrap_or_default().assigned_partitions.into_iter();
    MemberInfo {
        id: member.member_id.to_string(),
        instance: member.group_instance_id.map(|id| id.to_string()),
        client: member.client_id.to_string(),
        host: host(&member.client_host),
        partitions: by_topic(owned.map(|topic| (topic.topic, topic.partitions))),
    }
}

fn by_topic(owned: impl Iterator<Item = (TopicName, Vec<i32>)>) -> BTreeMap<String, Vec<i32>> {
    let sorted = owned.map(|(topic, mut indexes)| {
        indexes.sort_unstable();
        (topic.to_string(), indexes)
    });
    sorted.collect()
}

/// Brokers give it as Java prints an address: `/127.0.0.1`.
fn host(text: &str) -> String {
    text.trim_start_matches('/').to_owned()
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
