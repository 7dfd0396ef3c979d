//! The node stays in the cluster, as a plain broker.

use kafka_protocol::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};

use super::Call;
use super::add_raft_voter::set_vote;
use super::reply::error_of;

pub async fn handle(call: &Call, request: RemoveRaftVoterRequest) -> RemoveRaftVoterResponse {
    let RemoveRaftVoterRequest { cluster_id, voter_id, voter_directory_id, .. } = request;
    let (code, message) =
        error_of(&set_vote(call, cluster_id.as_deref(), voter_id, voter_directory_id, false).await);
    RemoveRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}
