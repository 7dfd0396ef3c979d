//! Changing a topic: its settings, the number of its partitions, and where they start.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{
    CreatePartitionsRequest, DeleteRecordsRequest, IncrementalAlterConfigsRequest,
};

use super::admin::{TOPIC_RESOURCE, only};
use super::metadata::{check_topic, topic_name};
use super::{Client, Connection, Error, Move, Offsets, Place, Position, Result, Topic};
use crate::types::{ErrorCode, Offset, Refusal};

const SET: i8 = 0;
const DELETE: i8 = 1;

impl Client {
    /// Changes all the named settings or none. One without a value goes back to the broker's default.
    pub async fn alter_topic(&self, name: &str, changes: &[(String, Option<String>)]) -> Result<()> {
        // Brokers let a misspelt name be unset, and change nothing.
        let known = self.topic_settings(name).await?;
        let is_unknown = |key: &str| known.iter().all(|setting| setting.name != key);
        if let Some((key, _)) = changes.iter().find(|(key, value)| value.is_none() && is_unknown(key)) {
            return Err(invalid(name, ErrorCode::InvalidConfig, format!("there is no setting {key:?}")));
        }
        let changes = changes.iter().cloned().map(|(key, value)| edit(key, value));
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(name.to_owned().into())
            .with_configs(changes.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        self.retrying(|| async {
            let controller = self.controller().await?;
            let answer = only(controller.send(&request).await?.responses, controller.peer())?;
            check_topic(name, answer.error_code, answer.error_message.as_ref())
        })
        .await
    }

    /// Grows the topic to `total` partitions, and returns once the cluster describes them.
    pub async fn add_partitions(&self, name: &str, total: i32) -> Result<Topic> {
        let present = self.topic(name).await?.partitions.len();
        if usize::try_from(total).unwrap_or(0) <= present {
            let cause = format!("its partitions number {present} already, and the total can only grow");
            return Err(invalid(name, ErrorCode::InvalidPartitions, cause));
        }
        let topic = CreatePartitionsTopic::default()
            .with_name(topic_name(name))
            .with_count(total)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(self.broker_timeout_ms());
        let grow = || async {
            let controller = self.controller().await?;
            let answer = only(controller.send(&request).await?.results, controller.peer())?;
            check_topic(name, answer.error_code, answer.error_message.as_ref())
        };
        self.changing(grow, |error| error.code() == Some(ErrorCode::InvalidPartitions)).await?;
        self.await_partitions(name, total).await
    }

    /// Deletes the records before a place in each of the partitions `indexes`. Returns how their starts move.
    pub async fn trim(
        &self,
        topic: &Topic,
        indexes: &[i32],
        before: Place,
        dry_run: bool,
    ) -> Result<Vec<Move>> {
        let old = self.offsets(topic, indexes, Position::Start).await?;
        let wanted = self.locate(topic, indexes, before).await?;
        let new = if dry_run { wanted } else { self.delete_records(topic, indexes, &wanted).await? };
        Ok(Move::all(topic, &old, &new))
    }

    /// Deletes the records before these offsets, which must name each of `indexes`.
    pub async fn delete_records(&self, topic: &Topic, indexes: &[i32], before: &Offsets) -> Result<Offsets> {
        let delete = |leader: Connection, share: Vec<i32>| async move {
            let each = |index| {
                DeleteRecordsPartition::default().with_partition_index(index).with_offset(before[&index].0)
            };
            let wanted = DeleteRecordsTopic::default()
                .with_name(topic_name(&topic.name))
                .with_partitions(share.into_iter().map(each).collect());
            let request = DeleteRecordsRequest::default()
                .with_topics(vec![wanted])
                .with_timeout_ms(self.broker_timeout_ms());
            let answers = leader.send(&request).await?.topics.into_iter().flat_map(|topic| topic.partitions);
            let outcomes = answers.map(|answer| {
                let index = answer.partition_index;
                if answer.error_code == ErrorCode::PolicyViolation.code() {
                    let cause = "records can be deleted only if cleanup.policy includes delete";
                    return (index, Err(invalid(&topic.name, ErrorCode::PolicyViolation, cause)));
                }
                let checked = Error::check(answer.error_code, None, || topic.subject(index));
                (index, checked.map(|()| Offset(answer.low_watermark)))
            });
            Ok(outcomes.collect())
        };
        self.on_leaders(topic, indexes, delete).await
    }
}

/// Sets a setting, or without a value unsets it.
pub(super) fn edit(name: String, value: Option<String>) -> AlterableConfig {
    AlterableConfig::default()
        .with_name(name.into())
        .with_config_operation(if value.is_some() { SET } else { DELETE })
        .with_value(value.map(Into::into))
}

fn invalid(topic: &str, code: ErrorCode, cause: impl Into<String>) -> Error {
    Error::Refused { subject: format!("topic {topic:?}"), refusal: Refusal::new(code, cause) }
}
