use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::Call;
use super::reply::{GROUP_OPERATIONS, operations};

pub async fn handle(call: &Call, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let version = call.version();
    let mut groups = call
        .ask_groups(
            request.groups,
            move |coordinator, cx, id| coordinator.describe_group(cx, version, id),
            |id, code| DescribedGroup::default().with_group_id(id.clone()).with_error_code(code.code()),
        )
        .await;
    for group in groups.iter_mut().filter(|group| group.error_code == 0) {
        group.authorized_operations = operations(request.include_authorized_operations, GROUP_OPERATIONS);
    }
    DescribeGroupsResponse::default().with_groups(groups)
}
