//! Nodes do not send this to each other. It is how an operator aborts a transaction.

use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use super::Call;
use super::reply::code_of;
use crate::partition::MarkerOrder;
use crate::types::{ErrorCode, LeaderEpoch, Producer, TxnProtocol, Verdict};
use crate::wire::Marker;

pub async fn handle(call: &Call, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    let mut response = WriteTxnMarkersResponse::default();
    for asked in request.markers {
        response.markers.push(write(call, asked).await);
    }
    response
}

async fn write(call: &Call, asked: WritableTxnMarker) -> WritableTxnMarkerResult {
    let marker = Marker {
        producer: Producer::new(asked.producer_id, asked.producer_epoch),
        verdict: Verdict::from_wire(asked.transaction_result),
        coordinator_epoch: LeaderEpoch(asked.coordinator_epoch),
    };
    let order =
        MarkerOrder { marker, protocol: TxnProtocol::of(asked.transaction_version.into(), 2), serial: None };
    let view = call.shard.view();
    let target = |topic: &str, index| match marker.producer {
        Producer { id, epoch } if id.0 < 0 || epoch < 0 => Err(ErrorCode::InvalidRequest),
        _ => Ok((view.partition_named(topic, index)?, LeaderEpoch::NONE)),
    };
    let targets =
        asked.topics.iter().flat_map(|it| it.partition_indexes.iter().map(|index| target(&it.name, *index)));
    let mut outcomes = call.shard.mark_here(order, targets.collect()).await.into_iter();

    let topics = asked.topics.into_iter().map(|topic| {
        let partitions = topic.partition_indexes.into_iter().zip(&mut outcomes).map(|(index, outcome)| {
            WritableTxnMarkerPartitionResult::default()
                .with_partition_index(index)
                .with_error_code(code_of(&outcome))
        });
        WritableTxnMarkerTopicResult::default().with_name(topic.name).with_partitions(partitions.collect())
    });
    WritableTxnMarkerResult::default().with_producer_id(asked.producer_id).with_topics(topics.collect())
}
