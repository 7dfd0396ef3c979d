use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse, GroupId};

use super::Call;
use crate::group::Coordinator;
use crate::types::ErrorCode;

pub async fn handle(call: &Call, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let refuse = |id: &GroupId, code: ErrorCode| {
        DeletableGroupResult::default().with_group_id(id.clone()).with_error_code(code.code())
    };
    DeleteGroupsResponse::default()
        .with_results(call.ask_groups(request.groups_names, Coordinator::delete_group, refuse).await)
}
