use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Call;
use crate::types::{ErrorCode, ProducerId};

pub async fn handle(call: &Call, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let (id, epoch, code) = match new_id(call, &request).await {
        Ok(id) => (id, 0, 0),
        Err(code) => (ProducerId::NONE, -1, code.code()),
    };
    InitProducerIdResponse::default()
        .with_producer_id(id.0.into())
        .with_producer_epoch(epoch)
        .with_error_code(code)
}

/// A producer that is only idempotent gets a new id each time, whatever it had.
async fn new_id(call: &Call, request: &InitProducerIdRequest) -> Result<ProducerId, ErrorCode> {
    match &request.transactional_id {
        _ if (request.producer_id.0 == -1) != (request.producer_epoch == -1) => {
            Err(ErrorCode::InvalidRequest)
        }
        Some(id) if id.is_empty() => Err(ErrorCode::InvalidRequest),
        // Transactions are not built. Clients give up at once on this error, where others would make them retry.
        Some(_) => Err(ErrorCode::TransactionalIdAuthorizationFailed),
        None => call.shard.new_producer_id().await.map_err(|_| ErrorCode::CoordinatorLoadInProgress),
    }
}
