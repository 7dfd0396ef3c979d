use std::rc::Rc;
use std::time::Instant;

use futures_util::future::join_all;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::Call;
use super::reply::{code_of, deadline};
use crate::runtime::timeout_at;
use crate::shard::{Shard, View};
use crate::types::{ErrorCode, Offset, PartitionId};

pub async fn handle(call: &Call, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let view = call.shard.view();
    let targets = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|asked| match view.topic_named(&topic.name)? {
            topic if topic.internal => Err(ErrorCode::InvalidTopicException),
            topic => Ok((View::partition_of(topic, asked.partition_index)?, Offset(asked.offset))),
        })
    });
    let deadline = deadline(request.timeout_ms);
    let delete = move |owner, share| delete_before(owner, share, deadline);
    let mut outcomes = call.shard.scatter(targets.collect(), delete).await.await.into_iter();

    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
            DeleteRecordsPartitionResult::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(code_of(&outcome))
                .with_low_watermark(outcome.unwrap_or(Offset::NONE).0)
        });
        DeleteRecordsTopicResult::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}

/// One checkpoint makes the new starts of all a store's partitions durable.
async fn delete_before(
    owner: Rc<Shard>,
    share: Vec<(PartitionId, Offset)>,
    deadline: Instant,
) -> Vec<Result<Offset, ErrorCode>> {
    let delete = async |(id, offset)| {
        let partition = owner.partition(id)?;
        let start = partition.delete_before(offset)?;
        // The store goes on trying, so the records may yet be deleted.
        partition.store.checkpoint().await.map_err(|_| ErrorCode::RequestTimedOut)?;
        timeout_at(deadline, partition.trimmed_everywhere(start))
            .await
            .ok_or(ErrorCode::RequestTimedOut)??;
        Ok(start)
    };
    join_all(share.into_iter().map(delete)).await
}
