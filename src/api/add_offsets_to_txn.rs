use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::Call;
use super::reply::code_of;
use crate::metadata::OFFSETS_TOPIC;
use crate::types::{ErrorCode, Producer, TxnProtocol};

const FENCED_SINCE: i16 = 2;

pub async fn handle(call: &Call, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
    AddOffsetsToTxnResponse::default().with_error_code(code_of(&add(call, &request).await))
}

async fn add(call: &Call, request: &AddOffsetsToTxnRequest) -> Result<(), ErrorCode> {
    let producer = Producer::new(request.producer_id, request.producer_epoch);
    let home = call.shard.home_of(&request.group_id).await?;
    call.ask_transaction(&request.transactional_id, FENCED_SINCE, move |coordinator, now, id| {
        coordinator.add(now, id, producer, TxnProtocol::Old, &[(OFFSETS_TOPIC, home.index)])
    })
    .await
}
