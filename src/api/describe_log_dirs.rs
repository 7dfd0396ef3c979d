use std::collections::BTreeSet;
use std::rc::Rc;

use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use super::Call;
use super::reply::{text, topic_name};
use crate::shard::Shard;
use crate::storage::Disk;
use crate::types::{ErrorCode, PartitionId};

pub async fn handle(call: &Call, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    let view = call.shard.view();
    let ids: BTreeSet<PartitionId> = match &request.topics {
        None => view.image.topics().flat_map(|topic| topic.partitions_by_id().map(|(id, _)| id)).collect(),
        Some(topics) => {
            let asked =
                topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (&topic.topic, index)));
            asked.filter_map(|(topic, index)| view.partition_named(topic, index).ok()).collect()
        }
    };
    let sizes = call.shard.scatter(ids.into_iter().map(|id| Ok((id, ()))).collect(), sizes).await.await;
    let sizes: Vec<(PartitionId, u64)> = sizes.into_iter().flatten().collect();

    let topics = sizes.chunk_by(|one, next| one.0.topic == next.0.topic).filter_map(|of_topic| {
        let partitions = of_topic.iter().map(|&(id, size)| {
            DescribeLogDirsPartition::default()
                .with_partition_index(id.index)
                .with_partition_size(size as i64)
        });
        let name = topic_name(&view.image.topic(of_topic[0].0.topic)?.name);
        Some(DescribeLogDirsTopic::default().with_name(name).with_partitions(partitions.collect()))
    });
    let commons = &call.shard.commons;
    let directory = DescribeLogDirsResult::default()
        .with_log_dir(text(&commons.data_dir.to_string_lossy()))
        .with_total_bytes(commons.disk.total_bytes().map_or(-1, |bytes| bytes as i64))
        .with_usable_bytes(commons.disk.free_bytes().map_or(-1, |bytes| bytes as i64))
        .with_topics(topics.collect());
    DescribeLogDirsResponse::default().with_results(vec![directory])
}

async fn sizes(
    owner: Rc<Shard>,
    share: Vec<(PartitionId, ())>,
) -> Vec<Result<(PartitionId, u64), ErrorCode>> {
    let size = |id| owner.partition_in_use(id).map_or(0, |partition| partition.log.size());
    share.into_iter().map(|(id, ())| Ok((id, size(id)))).collect()
}
