//! What tools see of a group: ListGroups, DescribeGroups and ConsumerGroupDescribe.

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{
    GroupId, ListGroupsRequest, consumer_group_describe_response as modern,
    describe_groups_response as classic,
};

use super::Topics;
use super::classic::Phase;
use super::context::Turn;
use super::protocols::{CONSUMER, by_topic};
use super::state::Group;
use crate::coordination::{Name, own};
use crate::types::{ErrorCode, PartitionId};

impl Group {
    pub fn list(&self, id: &Name, request: &ListGroupsRequest) -> Option<ListedGroup> {
        let passes = |filter: &[Name], value: &str| {
            filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(value))
        };
        let (kind, protocol_type) = match self.consumer {
            Some(_) => ("consumer", CONSUMER),
            None => ("classic", self.classic.protocol_type.clone()),
        };
        let state = self.state();
        (passes(&request.states_filter, state) && passes(&request.types_filter, kind)).then(|| {
            ListedGroup::default()
                .with_group_id(id.clone().into())
                .with_protocol_type(protocol_type)
                .with_group_state(state.into())
                .with_group_type(kind.into())
        })
    }

    pub fn describe_classic(&self, id: &GroupId, version: i16) -> classic::DescribedGroup {
        let described = classic::DescribedGroup::default().with_group_id(id.clone());
        if self.is_vacant() || self.consumer.is_some() {
            let dead = described.with_group_state("Dead".into());
            return match version {
                ..6 => dead,
                _ => dead
                    .with_error_code(ErrorCode::GroupIdNotFound.code())
                    .with_error_message(self.why_missing(id)),
            };
        }
        let group = &self.classic;
        let protocol = group.protocol.as_ref().filter(|_| group.phase == Phase::Stable);
        let members = group.members.iter().map(|(id, member)| {
            classic::DescribedGroupMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance.clone())
                .with_client_id(member.client_id.clone())
                .with_client_host(member.host.clone())
                .with_member_metadata(
                    protocol.map(|_| member.protocols.metadata(protocol)).unwrap_or_default(),
                )
                .with_member_assignment(member.assignment.clone())
        });
        described
            .with_group_state(self.state().into())
            .with_protocol_type(group.protocol_type.clone())
            .with_protocol_data(protocol.cloned().unwrap_or_default())
            .with_members(members.collect())
    }

    pub fn describe_consumer(&self, turn: &Turn, id: &GroupId) -> modern::DescribedGroup {
        let described = modern::DescribedGroup::default().with_group_id(id.clone());
        if id.is_empty() {
            return described.with_error_code(ErrorCode::InvalidGroupId.code());
        }
        let Some(group) = &self.consumer else {
            return described
                .with_error_code(ErrorCode::GroupIdNotFound.code())
                .with_error_message(self.why_missing(id));
        };
        let members = group.members.iter().map(|(id, member)| {
            let profile = &member.profile;
            modern::Member::default()
                .with_member_id(id.clone())
                .with_instance_id(profile.instance.clone())
                .with_rack_id(profile.rack.clone())
                .with_member_epoch(member.current.epoch)
                .with_client_id(profile.client_id.clone())
                .with_client_host(profile.host.clone())
                .with_subscribed_topic_names(
                    profile.subscription.names.iter().cloned().map(Into::into).collect(),
                )
                .with_subscribed_topic_regex(Some(profile.subscription.regex.clone().unwrap_or_default()))
                .with_assignment(assignment(member.current.assigned.keys(), turn.topics))
                .with_target_assignment(assignment(&member.target, turn.topics))
                .with_member_type(profile.classic.is_none().into())
        });
        described
            .with_group_state(self.state().into())
            .with_group_epoch(group.group.epoch)
            .with_assignment_epoch(group.target.epoch)
            .with_assignor_name(group.assignor(turn.settings).name().into())
            .with_members(members.collect())
    }

    fn state(&self) -> &'static str {
        match (&self.consumer, self.classic.phase) {
            (Some(group), _) if group.members.is_empty() => "Empty",
            (Some(group), _) if group.is_outdated() => "Assigning",
            (Some(group), _) if group.members.values().all(|m| m.current.is_settled(group.target.epoch)) => {
                "Stable"
            }
            (Some(_), _) => "Reconciling",
            (None, Phase::Empty) => "Empty",
            (None, Phase::Gathering { .. } | Phase::Joining) => "PreparingRebalance",
            (None, Phase::Syncing) => "CompletingRebalance",
            (None, Phase::Stable) => "Stable",
        }
    }

    fn why_missing(&self, id: &GroupId) -> Option<Name> {
        let cause = match self.consumer {
            _ if self.is_vacant() => "does not exist",
            Some(_) => "uses the consumer protocol",
            None => "uses the classic protocol",
        };
        Some(format!("group {:?} {cause}", &id[..id.floor_char_boundary(256)]).into())
    }
}

fn assignment<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    topics: &dyn Topics,
) -> modern::Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let name = own(topics.by_id(id)?.name).into();
        Some(
            modern::TopicPartitions::default()
                .with_topic_id(id.0)
                .with_topic_name(name)
                .with_partitions(indexes),
        )
    });
    modern::Assignment::default().with_topic_partitions(topics.collect())
}
