use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::Call;
use super::reply::code_of;
use crate::types::{Producer, TxnProtocol, Verdict};

const FENCED_SINCE: i16 = 2;
const V2_SINCE: i16 = 5;

pub async fn handle(call: &Call, request: EndTxnRequest) -> EndTxnResponse {
    let producer = Producer::new(request.producer_id, request.producer_epoch);
    let (protocol, verdict) =
        (TxnProtocol::of(call.version(), V2_SINCE), Verdict::from_wire(request.committed));
    let outcome = call
        .ask_transaction(&request.transactional_id, FENCED_SINCE, move |coordinator, now, id| {
            coordinator.end(now, id, producer, protocol, verdict)
        })
        .await;
    let next = outcome.unwrap_or(Producer::NONE);
    EndTxnResponse::default()
        .with_error_code(code_of(&outcome))
        .with_producer_id(next.id.0.into())
        .with_producer_epoch(next.epoch)
}
