use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::Call;
use crate::group::{Context, Coordinator, Reply, refuse};
use crate::types::ErrorCode;

pub async fn handle(call: &Call, request: JoinGroupRequest) -> JoinGroupResponse {
    let (group, member, origin) = (request.group_id.0.clone(), request.member_id.clone(), call.origin());
    let join = move |coordinator: &mut Coordinator, cx: Context, token| {
        coordinator.join_group(cx, origin.caller(), token, &request)
    };
    match call.shard.wait_for_coordinator(group, join, call.ended()).await {
        Ok(Reply::Join(response)) => response,
        other => {
            refuse::join_group(member, call.version(), other.err().unwrap_or(ErrorCode::UnknownServerError))
        }
    }
}
