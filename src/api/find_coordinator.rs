use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::Call;
use super::reply::{error_of, text};
use crate::types::{ErrorCode, Refusal};

const BATCHED_SINCE: i16 = 4;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub async fn handle(call: &Call, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let response = FindCoordinatorResponse::default();
    if call.version() < BATCHED_SINCE {
        let found = find(call, request.key_type, request.key).await;
        let response = response.with_error_code(found.error_code).with_error_message(found.error_message);
        return response.with_node_id(found.node_id).with_host(found.host).with_port(found.port);
    }
    let mut coordinators = Vec::new();
    for key in request.coordinator_keys {
        coordinators.push(find(call, request.key_type, key).await);
    }
    response.with_coordinators(coordinators)
}

async fn find(call: &Call, kind: i8, key: StrBytes) -> Coordinator {
    let outcome = match kind {
        GROUP => call.shard.home_of(&key).await.map_err(Refusal::from),
        // Clients give up at once on this error, where others would make them retry.
        TRANSACTION => {
            Err(Refusal::new(ErrorCode::TransactionalIdAuthorizationFailed, "Penstock has no transactions"))
        }
        _ => Err(Refusal::new(ErrorCode::InvalidRequest, "only groups have a coordinator")),
    };
    let (code, message) = error_of(&outcome);
    let coordinator = Coordinator::default().with_key(key).with_error_code(code).with_error_message(message);
    match outcome {
        Ok(_) => coordinator
            .with_node_id(BrokerId(call.shard.view().settings.broker().node_id.0))
            .with_host(text(&call.advertised.host))
            .with_port(call.advertised.port.into()),
        Err(_) => coordinator.with_node_id(BrokerId(-1)).with_port(-1),
    }
}
