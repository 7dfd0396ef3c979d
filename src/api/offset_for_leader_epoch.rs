use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::Call;
use super::reply::code_of;
use crate::types::{ErrorCode, LeaderEpoch, Offset};
use crate::wire::TopicRef;

pub async fn handle(call: &Call, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let view = call.shard.view();
    let targets = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|asked| {
            let epochs = (LeaderEpoch(asked.leader_epoch), LeaderEpoch(asked.current_leader_epoch));
            Ok((view.partition_named(&topic.topic, asked.partition)?, epochs))
        })
    });
    let ends = call.shard.on_owners(targets.collect(), async |_, partition, (asked, known)| {
        partition.end_of_epoch(asked, known)
    });
    let mut outcomes = ends.await.into_iter();

    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
            let is_in_doubt = outcome.is_ok_and(|(_, end)| end == Offset::NONE)
                && !call.surely_leads(&TopicRef::Name(topic.topic.as_str().into()), asked.partition);
            let outcome = if is_in_doubt { Err(ErrorCode::NotLeaderOrFollower) } else { outcome };
            let (epoch, end) = outcome.unwrap_or((LeaderEpoch::NONE, Offset::NONE));
            EpochEndOffset::default()
                .with_partition(asked.partition)
                .with_error_code(code_of(&outcome))
                .with_leader_epoch(epoch.0)
                .with_end_offset(end.0)
        });
        OffsetForLeaderTopicResult::default().with_partitions(partitions.collect()).with_topic(topic.topic)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}
