use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::Call;
use crate::group::refuse;
use crate::types::{ErrorCode, Refusal};

pub async fn handle(call: &Call, request: ConsumerGroupHeartbeatRequest) -> ConsumerGroupHeartbeatResponse {
    if !call.shard.view().settings.broker().groups.consumer_protocol {
        let cause = "group.coordinator.rebalance.protocols does not list `consumer`";
        return refuse::consumer_group_heartbeat(Refusal::new(ErrorCode::UnsupportedVersion, cause));
    }
    let (origin, viewer) = (call.origin(), call.viewer());
    call.ask_group(
        request.group_id.clone(),
        request,
        move |coordinator, cx, request| {
            viewer.within(cx, |cx| coordinator.consumer_group_heartbeat(cx, origin.caller(), request))
        },
        |_, code| refuse::consumer_group_heartbeat(code.into()),
    )
    .await
}
