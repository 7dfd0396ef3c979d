//! The node must be running as a plain broker, so its address is known and the request's listeners are not used.

use kafka_protocol::messages::{AddRaftVoterRequest, AddRaftVoterResponse};
use uuid::Uuid;

use super::Call;
use super::reply::error_of;
use crate::types::{DirectoryId, ErrorCode, NodeId, Refusal};

pub async fn handle(call: &Call, request: AddRaftVoterRequest) -> AddRaftVoterResponse {
    let AddRaftVoterRequest { cluster_id, voter_id, voter_directory_id, .. } = request;
    let (code, message) =
        error_of(&set_vote(call, cluster_id.as_deref(), voter_id, voter_directory_id, true).await);
    AddRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}

/// A nil `directory` stands for whichever the node has.
pub(super) async fn set_vote(
    call: &Call,
    cluster: Option<&str>,
    node: i32,
    directory: Uuid,
    votes: bool,
) -> Result<(), Refusal> {
    let own = call.shard.view().image.cluster_id();
    if cluster.is_some_and(|cluster| cluster != own.to_string()) {
        return Err(Refusal::new(ErrorCode::InconsistentClusterId, format!("this is cluster {own}")));
    }
    let directory = (!directory.is_nil()).then_some(DirectoryId(directory));
    call.quorum().set_vote(NodeId(node), directory, votes).await
}
