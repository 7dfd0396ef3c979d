use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse, GroupId};

use super::Call;
use super::reply::distinct;
use crate::group::Coordinator;
use crate::types::ErrorCode;

pub async fn handle(call: &Call, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let refuse = |id: &GroupId, code: ErrorCode| {
        DeletableGroupResult::default().with_group_id(id.clone()).with_error_code(code.code())
    };
    let ids = distinct(request.groups_names, GroupId::clone);
    DeleteGroupsResponse::default()
        .with_results(call.ask_groups(ids, |id| id, Coordinator::delete_group, refuse).await)
}
