use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::Call;
use crate::group::{Context, Coordinator};
use crate::types::ErrorCode;

pub async fn handle(call: &Call, request: HeartbeatRequest) -> HeartbeatResponse {
    let refuse = |_: &_, code: ErrorCode| match code {
        // Clients take this error in a heartbeat as fatal. Their sessions start afresh once the group is loaded.
        ErrorCode::CoordinatorLoadInProgress => HeartbeatResponse::default(),
        code => HeartbeatResponse::default().with_error_code(code.code()),
    };
    let viewer = call.viewer();
    let answer = move |coordinator: &mut Coordinator, cx: Context, request: &_| {
        viewer.within(cx, |cx| coordinator.heartbeat(cx, request))
    };
    call.ask_group(request.group_id.clone(), request, answer, refuse).await
}
