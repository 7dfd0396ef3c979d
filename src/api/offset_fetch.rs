use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::Call;
use super::reply::distinct;
use crate::group::{merge_offset_fetch, refuse, split_offset_fetch};

pub async fn handle(call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let (version, require_stable) = (call.version(), request.require_stable);
    // A consumer starts from a stable offset, so an old one would have a pipeline repeat its output.
    let needs_proof = require_stable && call.shard.view().image.brokers().len() > 1;
    let groups = call.ask_groups(
        distinct(split_offset_fetch(request, version), |group| group.group_id.clone()),
        |group| &group.group_id,
        move |coordinator, cx, group| {
            if needs_proof {
                coordinator.prove_current();
            }
            coordinator.offset_fetch(cx, version, group, require_stable)
        },
        move |group, code| refuse::offset_fetch(group, version, code),
    );
    merge_offset_fetch(groups.await, version)
}
