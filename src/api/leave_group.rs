use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::Call;

pub async fn handle(call: &Call, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let version = call.version();
    call.ask_group(
        request.group_id.clone(),
        request,
        move |coordinator, cx, request| coordinator.leave_group(cx, version, request),
        |_, code| LeaveGroupResponse::default().with_error_code(code.code()),
    )
    .await
}
