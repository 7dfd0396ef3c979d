use std::path::Path;
use std::rc::Rc;

use kafka_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kafka_protocol::messages::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse};

use super::Call;
use super::reply::code_of;
use crate::shard::Shard;
use crate::types::{DirectoryId, ErrorCode, PartitionId};

/// The moves begin before the reply, and go on after it.
pub async fn handle(call: &Call, request: AlterReplicaLogDirsRequest) -> AlterReplicaLogDirsResponse {
    let (view, mut targets) = (call.shard.view(), Vec::new());
    for asked in &request.dirs {
        let directory =
            call.shard.commons.directories.iter().find(|it| it.path == Path::new(asked.path.as_str()));
        let directory = directory.map(|directory| directory.id).ok_or(ErrorCode::LogDirNotFound);
        for topic in &asked.topics {
            let target =
                |&index| directory.and_then(|to| Ok((view.partition_named(&topic.name, index)?, to)));
            targets.extend(topic.partitions.iter().map(target));
        }
    }
    let mut outcomes = call.shard.scatter(targets, start).await.await.into_iter();

    let topics = request.dirs.into_iter().flat_map(|asked| asked.topics).map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(&index, outcome)| {
            AlterReplicaLogDirPartitionResult::default()
                .with_partition_index(index)
                .with_error_code(code_of(&outcome))
        });
        AlterReplicaLogDirTopicResult::default()
            .with_partitions(partitions.collect())
            .with_topic_name(topic.name)
    });
    AlterReplicaLogDirsResponse::default().with_results(topics.collect())
}

async fn start(owner: Rc<Shard>, share: Vec<(PartitionId, DirectoryId)>) -> Vec<Result<(), ErrorCode>> {
    share.into_iter().map(|(id, directory)| owner.replicas.move_to(id, directory)).collect()
}
