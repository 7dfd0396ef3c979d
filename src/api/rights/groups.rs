//! Requests about groups and their members.

use kafka_protocol::messages::*;

use super::{Pass, Screened, Screening, sift};
use crate::group::refuse;
use crate::metadata::{Operation, ResourceType};
use crate::security::CLUSTER_NAME;
use crate::types::ErrorCode;

const BATCHED_SINCE: i16 = 4;

impl Screened for FindCoordinatorRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<FindCoordinatorResponse> {
        use find_coordinator_response::Coordinator;
        let kind = match self.key_type {
            0 => ResourceType::Group,
            1 => ResourceType::TransactionalId,
            // The handler knows no other.
            _ => return Screening::Passed,
        };
        if pass.call.version() < BATCHED_SINCE {
            return Screening::whole(pass.check(kind, &self.key), |code| {
                let nobody = FindCoordinatorResponse::default().with_node_id(BrokerId(-1)).with_port(-1);
                nobody.with_error_code(code.code()).with_error_message(None)
            });
        }
        let refusals = sift(
            &mut self.coordinator_keys,
            |key| pass.check(kind, key),
            |key, code| {
                let nobody = Coordinator::default().with_node_id(BrokerId(-1)).with_port(-1);
                nobody.with_key(key.clone()).with_error_code(code).with_error_message(None)
            },
        );
        Screening::adding(refusals, |response| &mut response.coordinators)
    }
}

impl Screened for JoinGroupRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<JoinGroupResponse> {
        Screening::whole(pass.group(&self.group_id), |code| {
            refuse::join_group("".into(), pass.call.version(), code)
        })
    }
}

impl Screened for SyncGroupRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<SyncGroupResponse> {
        Screening::whole(pass.group(&self.group_id), refuse::sync_group)
    }
}

impl Screened for HeartbeatRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<HeartbeatResponse> {
        Screening::whole(pass.group(&self.group_id), |code| {
            HeartbeatResponse::default().with_error_code(code.code())
        })
    }
}

impl Screened for LeaveGroupRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<LeaveGroupResponse> {
        Screening::whole(pass.group(&self.group_id), |code| {
            LeaveGroupResponse::default().with_error_code(code.code())
        })
    }
}

impl Screened for ConsumerGroupHeartbeatRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<ConsumerGroupHeartbeatResponse> {
        let topics = || self.subscribed_topic_names.iter().flatten().try_for_each(|name| pass.topic(name));
        if let Err(code) = pass.group(&self.group_id).and_then(|()| topics()) {
            return Screening::Refused(refuse::consumer_group_heartbeat(code.into()));
        }
        // The pattern may have been resolved with another member's rights.
        Screening::amended(|pass, response: &mut ConsumerGroupHeartbeatResponse| {
            if let Some(assignment) = &mut response.assignment {
                assignment.topic_partitions.retain(|topic| pass.sees_topic_id(topic.topic_id));
            }
        })
    }
}

impl Screened for DescribeGroupsRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<DescribeGroupsResponse> {
        use describe_groups_response::DescribedGroup;
        let refusals = sift(
            &mut self.groups,
            |id| pass.group(id),
            |id, code| DescribedGroup::default().with_group_id(id.clone()).with_error_code(code),
        );
        Screening::amended(|pass, response: &mut DescribeGroupsResponse| {
            for group in &mut response.groups {
                pass.narrow(&mut group.authorized_operations, ResourceType::Group, &group.group_id);
            }
            response.groups.splice(..0, refusals);
        })
    }
}

impl Screened for ConsumerGroupDescribeRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<ConsumerGroupDescribeResponse> {
        use consumer_group_describe_response::DescribedGroup;
        let refused =
            |id: &GroupId, code| DescribedGroup::default().with_group_id(id.clone()).with_error_code(code);
        let refusals = sift(&mut self.group_ids, |id| pass.group(id), refused);
        Screening::amended(move |pass, response: &mut ConsumerGroupDescribeResponse| {
            for group in &mut response.groups {
                pass.narrow(&mut group.authorized_operations, ResourceType::Group, &group.group_id);
                let assignments = group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
                if !assignments
                    .flat_map(|it| &it.topic_partitions)
                    .all(|topic| pass.sees_topic(&topic.topic_name))
                {
                    *group = refused(&group.group_id, ErrorCode::TopicAuthorizationFailed.code())
                        .with_error_message(Some(
                            "the group reads topics that this user may not describe".into(),
                        ));
                }
            }
            response.groups.splice(..0, refusals);
        })
    }
}

impl Screened for ListGroupsRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<ListGroupsResponse> {
        if pass.may(Operation::Describe, ResourceType::Cluster, CLUSTER_NAME) {
            return Screening::Passed;
        }
        Screening::amended(|pass, response: &mut ListGroupsResponse| {
            response.groups.retain(|group| pass.has(ResourceType::Group, &group.group_id));
        })
    }
}

impl Screened for DeleteGroupsRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<DeleteGroupsResponse> {
        use delete_groups_response::DeletableGroupResult;
        let refusals = sift(
            &mut self.groups_names,
            |id| pass.group(id),
            |id, code| DeletableGroupResult::default().with_group_id(id.clone()).with_error_code(code),
        );
        Screening::adding(refusals, |response| &mut response.results)
    }
}
