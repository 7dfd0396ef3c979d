use foldhash::HashMap;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::Call;
use super::reply::code_of;
use crate::partition::{Listed, OffsetQuery, Partition};
use crate::shard::Shard;
use crate::types::{ErrorCode, LeaderEpoch, Timestamp};
use crate::wire::fetch::Isolation;

/// Clients know `OFFSET_NOT_AVAILABLE` from this version on.
const NOT_AVAILABLE_SINCE: i16 = 5;

pub async fn handle(call: &Call, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let asked = || {
        request
            .topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|each| (topic.name.as_str(), each)))
    };
    let mut mentions = HashMap::default();
    asked().for_each(|(topic, each)| *mentions.entry((topic, each.partition_index)).or_insert(0) += 1);

    let view = call.shard.view();
    let isolation =
        if request.isolation_level == 1 { Isolation::ReadCommitted } else { Isolation::ReadUncommitted };
    let target = |(topic, asked): (&str, &ListOffsetsPartition)| {
        if mentions[&(topic, asked.partition_index)] > 1 {
            return Err(ErrorCode::InvalidRequest);
        }
        let query =
            (query(asked.timestamp, call.version())?, isolation, LeaderEpoch(asked.current_leader_epoch));
        Ok((view.partition_named(topic, asked.partition_index)?, query))
    };
    let mut outcomes = call.shard.on_owners(asked().map(target).collect(), list).await.into_iter();

    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
            let outcome = outcome.map_err(|code| match code {
                ErrorCode::OffsetNotAvailable if call.version() < NOT_AVAILABLE_SINCE => {
                    ErrorCode::LeaderNotAvailable
                }
                code => code,
            });
            let listed = outcome.unwrap_or(Listed::NONE);
            ListOffsetsPartitionResponse::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(code_of(&outcome))
                .with_offset(listed.offset.0)
                .with_timestamp(listed.timestamp.0)
                .with_leader_epoch(if call.version() >= 4 { listed.epoch.0 } else { -1 })
        });
        ListOffsetsTopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

/// Negative timestamps are codes, each from some version on.
fn query(timestamp: i64, version: i16) -> Result<OffsetQuery, ErrorCode> {
    match (timestamp, version) {
        (0.., _) => Ok(OffsetQuery::Time(Timestamp(timestamp))),
        (-1, _) => Ok(OffsetQuery::Latest),
        (-2, _) | (-4, 8..) => Ok(OffsetQuery::Earliest),
        (-3, 7..) => Ok(OffsetQuery::LargestTimestamp),
        (-5, 9..) | (-6, 11..) => Ok(OffsetQuery::Tiered),
        _ => Err(ErrorCode::UnsupportedVersion),
    }
}

async fn list(
    shard: &Shard,
    partition: &Partition,
    (query, isolation, epoch): (OffsetQuery, Isolation, LeaderEpoch),
) -> Result<Listed, ErrorCode> {
    let listed = partition.list_offset(query, isolation, epoch);
    match query {
        OffsetQuery::Time(_) | OffsetQuery::LargestTimestamp => shard.heavy(listed).await,
        _ => listed.await,
    }
}
