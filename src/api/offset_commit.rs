use bytes::BytesMut;
use kafka_protocol::messages::OffsetCommitRequest;

use super::rights::Screening;
use super::{Answer, Call, Hangup};
use crate::group::{Coordinator, refuse};
use crate::wire;

/// Ends when the commit has its place in its coordinator's order.
pub async fn start(call: Call, body: BytesMut) -> Result<Answer, Hangup> {
    let version = call.version();
    let mut request: OffsetCommitRequest = wire::decode(body.freeze(), version)?;
    let screening = match call.screen(&mut request) {
        Screening::Refused(response) => return Ok(Box::pin(std::future::ready(call.reply(&response)))),
        screening => screening,
    };
    let home = call.shard.home_of(&request.group_id).await;
    let response = call
        .shard
        .ask_coordinator(
            home,
            request,
            move |coordinator: &mut Coordinator, cx, request| coordinator.offset_commit(cx, version, request),
            refuse::offset_commit,
        )
        .await;
    Ok(Box::pin(async move { call.reply(&call.amend(screening, response.await)) }))
}
