use kafka_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use super::Call;
use super::reply::error_of;
use crate::types::NodeId;

pub async fn handle(call: &Call, request: UnregisterBrokerRequest) -> UnregisterBrokerResponse {
    let (code, message) = error_of(&call.quorum().unregister_broker(NodeId(request.broker_id.0)).await);
    UnregisterBrokerResponse::default().with_error_code(code).with_error_message(message)
}
