use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::Call;
use super::reply::distinct;
use crate::group::{merge_offset_fetch, refuse, split_offset_fetch};

pub async fn handle(call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let (version, require_stable) = (call.version(), request.require_stable);
    let groups = call.ask_groups(
        distinct(split_offset_fetch(request, version), |group| group.group_id.clone()),
        |group| &group.group_id,
        move |coordinator, cx, group| coordinator.offset_fetch(cx, version, group, require_stable),
        move |group, code| refuse::offset_fetch(group, version, code),
    );
    merge_offset_fetch(groups.await, version)
}
