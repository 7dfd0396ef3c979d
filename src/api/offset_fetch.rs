use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup as Group;
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::Call;
use super::coordinator::side_by_side;
use super::reply::distinct;
use crate::group::{Context, Coordinator, merge_offset_fetch, refuse, split_offset_fetch};

pub async fn handle(call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let (version, require_stable) = (call.version(), request.require_stable);
    // A consumer starts from a stable offset, so an old one would have a pipeline repeat its output.
    let needs_proof = require_stable && call.shard.view().image.brokers().len() > 1;
    let refuse = move |group: &Group, code| refuse::offset_fetch(group, version, code);
    let answer = move |coordinator: &mut Coordinator, cx: Context, group: &Group| {
        coordinator.offset_fetch(cx, version, group, require_stable)
    };
    let fetch = async |group: Group| {
        if needs_proof && let Err(code) = call.shard.prove_coordinator(&group.group_id).await {
            return refuse(&group, code);
        }
        call.ask_group(group.group_id.clone(), group, answer, refuse).await
    };
    let groups = distinct(split_offset_fetch(request, version), |group| group.group_id.clone());
    merge_offset_fetch(side_by_side(groups.into_iter().map(&fetch)).await, version)
}
