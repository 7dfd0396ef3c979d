use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::Call;
use super::reply::text;
use crate::group::{Context, Coordinator, Reply, refuse};
use crate::types::ErrorCode;

pub async fn handle(call: &Call, request: JoinGroupRequest) -> JoinGroupResponse {
    // Copies, since a slice would pin the whole request while it waits.
    let (group, member, origin) = (text(&request.group_id), text(&request.member_id), call.origin());
    let viewer = call.viewer();
    let join = move |coordinator: &mut Coordinator, cx: Context, token| {
        viewer.within(cx, |cx| coordinator.join_group(cx, origin.caller(), token, &request))
    };
    match call.shard.wait_for_coordinator(group, join, call.ended()).await {
        Ok(Reply::Join(response)) => response,
        other => {
            refuse::join_group(member, call.version(), other.err().unwrap_or(ErrorCode::UnknownServerError))
        }
    }
}
