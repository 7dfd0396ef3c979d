use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::Call;
use super::reply::text;
use crate::group::{Context, Coordinator, Reply, refuse};
use crate::types::ErrorCode;

pub async fn handle(call: &Call, request: SyncGroupRequest) -> SyncGroupResponse {
    // A copy, since a slice would pin the whole request while it waits.
    let (group, version) = (text(&request.group_id), call.version());
    let sync = move |coordinator: &mut Coordinator, cx: Context, token| {
        coordinator.sync_group(cx, version, token, &request)
    };
    match call.shard.wait_for_coordinator(group, sync, call.ended()).await {
        Ok(Reply::Sync(response)) => response,
        // Clients do not expect "loading" here. They join again, and hear of it then.
        Err(ErrorCode::CoordinatorLoadInProgress) => refuse::sync_group(ErrorCode::RebalanceInProgress),
        other => refuse::sync_group(other.err().unwrap_or(ErrorCode::UnknownServerError)),
    }
}
