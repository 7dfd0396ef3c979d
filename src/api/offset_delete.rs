use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::Call;
use crate::group::Coordinator;
use crate::types::ErrorCode;

pub async fn handle(call: &Call, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let refuse = |_: &_, code: ErrorCode| OffsetDeleteResponse::default().with_error_code(code.code());
    call.ask_group(request.group_id.clone(), request, Coordinator::offset_delete, refuse).await
}
