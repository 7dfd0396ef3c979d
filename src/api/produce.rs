//! Batches are checked on the connection's shard, and appended by their partitions' owners. An error belongs to its
//! partition. Unless it is a timeout or `NOT_ENOUGH_REPLICAS_AFTER_APPEND`, nothing of that batch was written.

use std::rc::Rc;

use bytes::BytesMut;
use futures_util::future::Either;

use super::leader_hints::LeaderHints;
use super::reply::deadline;
use super::{Answer, Call, Hangup, Reply};
use crate::metadata::{Flow, Topic};
use crate::partition::{Acks, Appended, admission_rules};
use crate::runtime::Pace;
use crate::shard::{Claim, Shard, View};
use crate::types::{ErrorCode, Offset, PartitionId, Producer, Refusal, Timestamp, TxnProtocol};
use crate::wire::produce::{PartitionResponse, Request, ResponseWriter, ZSTD_SINCE};
use crate::wire::{Codec, Header, Rejection, Rules, TopicRef};

/// Clients know `KAFKA_STORAGE_ERROR` from this version on.
const STORAGE_ERROR_SINCE: i16 = 4;
const ABORTABLE_SINCE: i16 = 11;
const TXN_V2_SINCE: i16 = 12;

/// Boxed, because outcomes are moved about and nearly all are successes.
type Outcome<T> = Result<T, Box<Rejection>>;

/// Ends when every batch has its place in its partition's order.
pub async fn start(call: Call, body: BytesMut) -> Result<Answer, Hangup> {
    let throttle_ms = call.charge(Flow::Produce, || body.len());
    let mut request = Request::decode(body, call.version())?;
    let (acks, now) = (Acks::from_wire(request.acks), Timestamp::now());
    let places: Vec<(usize, i32)> = request.partitions.iter().map(|each| (each.topic, each.index)).collect();
    let claim = claim_of(&request, call.version());
    let batches = admit_all(&call, &mut request, claim.as_ref(), now).await;
    let (acks, deadline) = (acks.unwrap_or(Acks::Leader), deadline(request.timeout_ms));
    let append = move |owner: Rc<Shard>, share| match claim {
        None => Either::Left(owner.produce(share, acks, now, deadline)),
        Some(claim) => {
            Either::Right(Box::pin(owner.produce_in_transaction(claim, share, acks, now, deadline)))
        }
    };
    let outcomes = call.shard.scatter(batches, append).await;

    let topics = request.topics;
    Ok(Box::pin(async move {
        let mut outcomes = outcomes.await;
        for (&(topic, index), outcome) in places.iter().zip(&mut outcomes) {
            let Err(failure) = outcome else { continue };
            let code = call.unless_in_doubt(failure.code, &topics[topic], index);
            if code != failure.code {
                **failure = Refusal::from(code).into();
            }
            call.count_error(code.code());
        }
        if acks != Acks::None {
            return reply(&call, &topics, &places, &outcomes, throttle_ms);
        }
        // Closing the connection is the only way to tell this producer.
        let failure = outcomes.into_iter().find_map(Result::err);
        failure.map_or(Ok(Reply::Nothing), |failure| Err(Hangup::Unacknowledged(failure.message)))
    }))
}

async fn admit_all(
    call: &Call,
    request: &mut Request,
    claim: Option<&Claim>,
    now: Timestamp,
) -> Vec<Outcome<(PartitionId, BytesMut)>> {
    let view = call.shard.view();
    let mut admitted = Vec::with_capacity(request.partitions.len());
    let valid_acks = Acks::from_wire(request.acks).is_some();
    let mut pace = None;
    let pass = call.pass();
    for of_topic in request.partitions.chunk_by_mut(|one, next| one.topic == next.topic) {
        let named = &request.topics[of_topic[0].topic];
        let allowed = pass.produce(request.transactional_id.as_deref(), named).map_err(Refusal::from);
        let topic = allowed.and_then(|()| writable(&view, named, valid_acks)).map(|topic| {
            let rules = admission_rules(&view.config(topic), now);
            (topic, Rules { allow_zstd: call.version() >= ZSTD_SINCE, ..rules })
        });
        for partition in of_topic {
            let mut batch = std::mem::take(&mut partition.records);
            let compressed = Header::parse(&batch).is_some_and(|header| header.codec() != Codec::None);
            let admit = async {
                let (topic, rules) = topic.as_ref().map_err(|refusal| refusal.clone())?;
                let id = View::partition_of(topic, partition.index).map_err(Refusal::from)?;
                check_claimed(&batch, claim).map_err(Refusal::from)?;
                match call.shard.try_admit(&mut batch, rules) {
                    Some(verdict) => verdict?,
                    None => batch = Box::pin(call.shard.admit_heavy(batch, *rules)).await?,
                }
                Ok((id, batch))
            };
            admitted.push(admit.await.map_err(Box::new));
            if compressed {
                pace.get_or_insert_with(Pace::default).step().await;
            }
        }
    }
    admitted
}

fn writable<'a>(view: &'a View, topic: &TopicRef, valid_acks: bool) -> Result<&'a Topic, Refusal> {
    match view.topic(topic)? {
        _ if !valid_acks => Err(ErrorCode::InvalidRequiredAcks.into()),
        topic if topic.internal => {
            Err(Refusal::new(ErrorCode::InvalidTopicException, "only the broker writes to it"))
        }
        topic => Ok(topic),
    }
}

fn transactional_producer(batch: &[u8]) -> Option<Producer> {
    Header::parse(batch).filter(|header| header.is_transactional()).map(Header::producer)
}

/// The transaction that the request's transactional batches belong to.
fn claim_of(request: &Request, version: i16) -> Option<Claim> {
    Some(Claim {
        transactional_id: request.transactional_id.as_deref()?.into(),
        producer: request.partitions.iter().find_map(|it| transactional_producer(&it.records))?,
        protocol: TxnProtocol::of(version, TXN_V2_SINCE),
        knows_abortable: version >= ABORTABLE_SINCE,
    })
}

fn check_claimed(batch: &[u8], claim: Option<&Claim>) -> Result<(), ErrorCode> {
    match (transactional_producer(batch), claim) {
        (Some(_), None) => Err(ErrorCode::TransactionalIdAuthorizationFailed),
        (Some(producer), Some(claim)) if producer != claim.producer => {
            Err(ErrorCode::InvalidProducerIdMapping)
        }
        _ => Ok(()),
    }
}

fn reply(
    call: &Call,
    topics: &[TopicRef],
    places: &[(usize, i32)],
    outcomes: &[Outcome<Appended>],
    throttle_ms: i32,
) -> Result<Reply, Hangup> {
    let mut writer = ResponseWriter::new(call.header.correlation_id, call.version(), places.len());
    let mut hints = LeaderHints::default();
    for (&(topic, index), outcome) in places.iter().zip(outcomes) {
        let response = match outcome {
            // Clients take this for a success.
            Ok(Appended { offset: Offset::NONE, .. }) => {
                PartitionResponse::failed(index, ErrorCode::DuplicateSequenceNumber)
            }
            Ok(appended) => PartitionResponse {
                log_append_time: appended.append_time,
                ..PartitionResponse::written(index, appended.offset, appended.log_start)
            },
            Err(failure)
                if failure.code == ErrorCode::KafkaStorageError && call.version() < STORAGE_ERROR_SINCE =>
            {
                PartitionResponse::failed(index, ErrorCode::NotLeaderOrFollower)
            }
            Err(failure) => PartitionResponse {
                current_leader: hints.hint(call, Some(failure.code), &topics[topic], index),
                ..PartitionResponse::rejected(index, failure)
            },
        };
        writer.partition(&topics[topic], response);
    }
    Ok(Reply::Frame(hints.with_endpoints(call, |endpoints| writer.finish(throttle_ms, endpoints))?))
}
