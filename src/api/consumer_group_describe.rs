use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId};

use super::Call;
use super::reply::{GROUP_OPERATIONS, operations};
use crate::group::Coordinator;
use crate::types::ErrorCode;

pub async fn handle(call: &Call, request: ConsumerGroupDescribeRequest) -> ConsumerGroupDescribeResponse {
    let refuse = |id: &GroupId, code: ErrorCode| {
        DescribedGroup::default().with_group_id(id.clone()).with_error_code(code.code())
    };
    let mut groups = call.ask_groups(request.group_ids, Coordinator::consumer_group_describe, refuse).await;
    for group in groups.iter_mut().filter(|group| group.error_code == 0) {
        group.authorized_operations = operations(request.include_authorized_operations, GROUP_OPERATIONS);
    }
    ConsumerGroupDescribeResponse::default().with_groups(groups)
}
