use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::Call;
use crate::group::{from_txn_offset_commit, into_txn_offset_commit, refuse};
use crate::shard::Claim;
use crate::types::{ErrorCode, Producer, TxnProtocol};

const ABORTABLE_SINCE: i16 = 4;
const V2_SINCE: i16 = 5;

pub async fn handle(call: &Call, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    let claim = Claim {
        transactional_id: request.transactional_id.as_str().into(),
        producer: Producer::new(request.producer_id, request.producer_epoch),
        protocol: TxnProtocol::of(call.version(), V2_SINCE),
        knows_abortable: call.version() >= ABORTABLE_SINCE,
    };
    let (request, version) = from_txn_offset_commit(request, call.version());
    let response = match request.group_id.is_empty() {
        true => refuse::offset_commit(&request, ErrorCode::InvalidGroupId),
        false => call.shard.commit_in_transaction(claim, version, request).await,
    };
    into_txn_offset_commit(response, call.version())
}
