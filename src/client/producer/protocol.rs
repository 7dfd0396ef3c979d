//! The parts of producing that the load generator shares.

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};

use crate::client::metadata::topic_name;
use crate::client::{Client, Error, Result, Topic};
use crate::types::ProducerId;

/// Brokers remember this many batches of a producer, so any of them can be sent again safely.
pub const MAX_IN_FLIGHT: usize = 5;

/// What an acknowledgement waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
pub enum Acks {
    /// Nothing: there is no acknowledgement
    #[value(name = "0")]
    #[serde(rename = "0")]
    None = 0,
    /// The leader has the records
    #[value(name = "1")]
    #[serde(rename = "1")]
    Leader = 1,
    /// Every in-sync replica has the records
    #[serde(rename = "all")]
    All = -1,
}

/// What lets a broker recognise an idempotent producer's retries.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub id: ProducerId,
    pub epoch: i16,
}

/// Sequence numbers wrap at 2^31.
pub fn next_sequence(sequence: i32, records: i32) -> i32 {
    sequence.wrapping_add(records) & i32::MAX
}

impl Client {
    pub async fn new_identity(&self) -> Result<Identity> {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        self.retrying(|| async {
            let reply = self.any_broker().await?.send(&request).await?;
            Error::check(reply.error_code, None, || "cannot get a producer id".to_owned())?;
            Ok(Identity { id: ProducerId(reply.producer_id.0), epoch: reply.producer_epoch })
        })
        .await
    }

    /// A request with one batch for each of some partitions.
    pub fn produce_request(&self, topic: &Topic, acks: Acks, batches: Vec<(i32, Bytes)>) -> ProduceRequest {
        let data =
            |(index, batch)| PartitionProduceData::default().with_index(index).with_records(Some(batch));
        let data = TopicProduceData::default()
            .with_name(topic_name(&topic.name))
            .with_topic_id(topic.id.0)
            .with_partition_data(batches.into_iter().map(data).collect());
        ProduceRequest::default()
            .with_acks(acks as i16)
            .with_timeout_ms(self.broker_timeout_ms())
            .with_topic_data(vec![data])
    }
}
