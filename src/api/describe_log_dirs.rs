use std::collections::BTreeSet;
use std::rc::Rc;

use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use super::Call;
use super::reply::{text, topic_name};
use crate::shard::{Directory, Shard, View};
use crate::storage::Disk;
use crate::types::{DirectoryId, ErrorCode, Offset, PartitionId};

/// A replica's log in one directory.
struct Stored {
    id: PartitionId,
    directory: DirectoryId,
    size: u64,
    /// How far it is behind, if it is a copy that the replica is moving to.
    behind: Option<i64>,
}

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
    let placed = |id| Some(Ok((id, view.image.partition(id)?.directory_of(view.node())?)));
    let stored = call.shard.scatter(ids.into_iter().filter_map(placed).collect(), measure).await.await;
    let stored: Vec<Stored> = stored.into_iter().flatten().flatten().collect();

    let describe = |directory: &Directory| {
        let named = DescribeLogDirsResult::default().with_log_dir(text(&directory.path.to_string_lossy()));
        match call.shard.replicas.store_in(directory.id) {
            Err(code) => named.with_error_code(code.code()),
            Ok(_) => named
                .with_total_bytes(directory.disk.total_bytes().map_or(-1, |bytes| bytes as i64))
                .with_usable_bytes(directory.disk.free_bytes().map_or(-1, |bytes| bytes as i64))
                .with_topics(topics(
                    &view,
                    stored.iter().filter(|it| it.directory == directory.id).collect(),
                )),
        }
    };
    DescribeLogDirsResponse::default()
        .with_results(call.shard.commons.directories.iter().map(describe).collect())
}

fn topics(view: &View, stored: Vec<&Stored>) -> Vec<DescribeLogDirsTopic> {
    let topics = stored.chunk_by(|one, next| one.id.topic == next.id.topic).filter_map(|of_topic| {
        let partitions = of_topic.iter().map(|stored| {
            DescribeLogDirsPartition::default()
                .with_partition_index(stored.id.index)
                .with_partition_size(stored.size as i64)
                .with_offset_lag(stored.behind.unwrap_or(0))
                .with_is_future_key(stored.behind.is_some())
        });
        let name = topic_name(&view.image.topic(of_topic[0].id.topic)?.name);
        Some(DescribeLogDirsTopic::default().with_name(name).with_partitions(partitions.collect()))
    });
    topics.collect()
}

async fn measure(
    owner: Rc<Shard>,
    share: Vec<(PartitionId, DirectoryId)>,
) -> Vec<Result<Vec<Stored>, ErrorCode>> {
    let measure = |(id, home)| {
        let size_and_end = |directory| {
            let log = owner.replicas.store_in(directory).ok().and_then(|store| store.existing_log(id));
            log.map_or((0, Offset(0)), |log| (log.size(), log.end()))
        };
        let (size, end) = size_and_end(home);
        let copy = owner.replicas.moving_to(id).filter(|&target| target != home).map(|directory| {
            let (size, copied) = size_and_end(directory);
            Stored { id, directory, size, behind: Some((end - copied).max(0)) }
        });
        Ok([Stored { id, directory: home, size, behind: None }].into_iter().chain(copy).collect())
    };
    share.into_iter().map(measure).collect()
}
