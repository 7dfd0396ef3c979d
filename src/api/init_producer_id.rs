use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Call;
use super::reply::code_of;
use crate::types::{ErrorCode, Producer};

const FENCED_SINCE: i16 = 4;

pub async fn handle(call: &Call, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let outcome = init(call, &request).await;
    let producer = outcome.unwrap_or(Producer::NONE);
    InitProducerIdResponse::default()
        .with_producer_id(producer.id.0.into())
        .with_producer_epoch(producer.epoch)
        .with_error_code(code_of(&outcome))
}

async fn init(call: &Call, request: &InitProducerIdRequest) -> Result<Producer, ErrorCode> {
    let holds = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest),
        (id, epoch) => Some(Producer::new(id, epoch)),
    };
    // A producer that is only idempotent gets a new id each time, whatever it had.
    let Some(id) = &request.transactional_id else {
        let id = call.shard.new_producer_id().await.map_err(|_| ErrorCode::CoordinatorLoadInProgress)?;
        return Ok(Producer { id, epoch: 0 });
    };
    let timeout_ms = request.transaction_timeout_ms;
    call.ask_transaction(id, FENCED_SINCE, move |coordinator, now, id| {
        coordinator.init(now, id, timeout_ms, holds)
    })
    .await
}
