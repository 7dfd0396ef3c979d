//! Fetch: a long poll over partitions that may belong to several shards.

mod reading;
mod session;

use std::pin::pin;
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::select;
use reading::{Outcome, Target};
use session::Session;
pub use session::Sessions;

use super::leader_hints::LeaderHints;
use super::reply::{code_of, deadline};
use super::{Call, Hangup, Reply};
use crate::metadata::Flow;
use crate::runtime::timeout_at;
use crate::types::{ErrorCode, NodeId};
use crate::wire::fetch::{AbortedTransaction, Isolation, PartitionResponse, Request, ResponseWriter};

/// Clients know `KAFKA_STORAGE_ERROR` from this version on.
const STORAGE_ERROR_SINCE: i16 = 6;

pub async fn handle(call: Call, body: Bytes) -> Result<Reply, Hangup> {
    let mut request = Request::decode(&body, call.version())?;
    drop(body);
    let writer = |throttle_ms, error, session| {
        ResponseWriter::new(call.header.correlation_id, call.version(), throttle_ms, error, session)
    };
    // A client that is over its quota gets nothing, and so no new session either.
    let owes = call.charge(Flow::Fetch, || 0);
    if owes > 0 && request.session_epoch <= 0 {
        return Ok(Reply::WithRecords(writer(owes, None, 0).finish(&[])?));
    }
    let session = call.sessions.borrow_mut().open(&mut request, call.version(), &call.shard.budgets);
    let mut session = match session {
        Ok(session) => session,
        Err(code) => {
            call.count_error(code.code());
            return Ok(Reply::WithRecords(writer(0, Some(code), 0).finish(&[])?));
        }
    };

    let outcomes = if owes > 0 { Vec::new() } else { poll(&call, &request, &session).await };
    let throttle_ms =
        call.charge(Flow::Fetch, || outcomes.iter().flatten().map(|it| it.records.size()).sum());
    let (mut writer, mut hints) = (writer(throttle_ms, None, session.id()), LeaderHints::default());
    session.report(outcomes, |topic, index, outcome| {
        let mut outcome = outcome.map_err(|code| call.unless_in_doubt(code, topic, index));
        call.count_error(code_of(&outcome));
        let aborted =
            outcome.as_mut().map(|fetched| std::mem::take(&mut fetched.aborted)).unwrap_or_default();
        let aborted = (request.isolation == Isolation::ReadCommitted).then_some(&aborted[..]);
        let response = response(index, outcome, aborted, call.version());
        let current_leader = hints.hint(&call, response.error, topic, index);
        writer.partition(topic, PartitionResponse { current_leader, ..response });
    });
    call.sessions.borrow_mut().keep(session);
    Ok(Reply::WithRecords(hints.with_endpoints(&call, |endpoints| writer.finish(endpoints))?))
}

/// Reads once there are `min_bytes`, an error, or no more time.
async fn poll(call: &Call, request: &Request, session: &Session) -> Vec<Outcome> {
    let deadline = deadline(request.max_wait_ms);
    let deadline = call.visitor.expires().map_or(deadline, |end| end.min(deadline));
    let limit = call.shard.view().settings.broker().fetch_max_bytes.min(call.fetch_allowance());
    let max_bytes = usize::try_from(request.max_bytes).unwrap_or(0).min(limit);
    let min_bytes = usize::try_from(request.min_bytes).unwrap_or(0).min(limit);
    let mut patient = request.max_wait_ms > 0 && min_bytes > 0 && !session.is_empty();
    loop {
        call.signal.lower();
        patient &= !call.is_ending();
        let targets = || -> Vec<Target> { session.targets(&call.shard.view(), &call.pass(), request) };
        // Counting first saves copying the same few records after every append.
        if patient && min_bytes > 1 {
            patient = reading::count(call, targets()).await.is_some_and(|available| available < min_bytes);
        }
        if !patient || min_bytes == 1 {
            let outcomes = reading::read(call, targets(), max_bytes, patient).await;
            if !patient || outcomes.iter().any(reading::is_news) {
                return outcomes;
            }
        }
        let (raised, changed) = (pin!(call.signal.raised()), pin!(call.until_rights_may_differ()));
        patient = timeout_at(deadline, select(raised, changed)).await.is_some() && Instant::now() < deadline;
    }
}

fn response(
    index: i32,
    outcome: Outcome,
    aborted: Option<&[AbortedTransaction]>,
    version: i16,
) -> PartitionResponse<'_, reading::Records> {
    match outcome {
        Ok(fetched) => PartitionResponse {
            high_watermark: fetched.high_watermark,
            last_stable_offset: fetched.stable,
            log_start_offset: fetched.log_start,
            aborted,
            diverging_epoch: fetched.diverging,
            preferred_replica: fetched.redirect.unwrap_or(NodeId::NONE),
            records: Some(fetched.records),
            ..PartitionResponse::new(index)
        },
        Err(ErrorCode::KafkaStorageError) if version < STORAGE_ERROR_SINCE => {
            PartitionResponse::failed(index, ErrorCode::NotLeaderOrFollower)
        }
        // Kafka gives these, and only these, an empty list.
        Err(
            code @ (ErrorCode::UnknownTopicOrPartition
            | ErrorCode::UnknownTopicId
            | ErrorCode::TopicAuthorizationFailed),
        ) => PartitionResponse { aborted: Some(&[]), ..PartitionResponse::failed(index, code) },
        Err(code) => PartitionResponse::failed(index, code),
    }
}
