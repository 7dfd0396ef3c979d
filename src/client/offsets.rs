//! Finding offsets: a partition's start, its end, or the first record at a time.

use std::collections::BTreeMap;

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{BrokerId, ListOffsetsRequest};

use super::metadata::topic_name;
use super::{Client, Connection, Error, Result, Topic};
use crate::types::{Offset, Timestamp};

/// An offset for each of some partitions of one topic, by index.
pub type Offsets = BTreeMap<i32, Offset>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Start,
    /// The offset after the last record that consumers can see.
    End,
    /// The first record at or after this time, or the end if there is none.
    Time(Timestamp),
}

impl Client {
    /// The offset of `position` in each of the partitions `indexes`.
    pub async fn offsets(&self, topic: &Topic, indexes: &[i32], position: Position) -> Result<Offsets> {
        match position {
            Position::Start => self.list_offsets(topic, indexes, -2).await,
            Position::End => self.list_offsets(topic, indexes, -1).await,
            Position::Time(time) => {
                // The ends come first, or a record that arrives between the two calls would be skipped.
                let mut offsets = self.list_offsets(topic, indexes, -1).await?;
                let found = self.list_offsets(topic, indexes, time.0.max(0)).await?;
                offsets.extend(found.into_iter().filter(|(_, offset)| *offset != Offset::NONE));
                Ok(offsets)
            }
        }
    }

    async fn list_offsets(&self, topic: &Topic, indexes: &[i32], timestamp: i64) -> Result<Offsets> {
        let ask = |leader: Connection, share: Vec<i32>| async move {
            let wanted =
                |index| ListOffsetsPartition::default().with_partition_index(index).with_timestamp(timestamp);
            let wanted = ListOffsetsTopic::default()
                .with_name(topic_name(&topic.name))
                .with_partitions(share.into_iter().map(wanted).collect());
            let request = ListOffsetsRequest::default()
                .with_replica_id(BrokerId(-1))
                .with_isolation_level(self.isolation as i8)
                .with_timeout_ms(self.broker_timeout_ms())
                .with_topics(vec![wanted]);
            let answers = leader.send(&request).await?.topics.into_iter().flat_map(|topic| topic.partitions);
            let outcomes = answers.map(|answer| {
                let index = answer.partition_index;
                let checked = Error::check(answer.error_code, None, || topic.subject(index));
                (index, checked.map(|()| Offset(answer.offset)))
            });
            Ok(outcomes.collect())
        };
        self.on_leaders(topic, indexes, ask).await
    }
}
