//! Membership in the consumer protocol (KIP-848), where one kind of request does everything.

use std::time::Duration;

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use uuid::Uuid;

use super::{Member, OUTSIDE, REBALANCE_TIMEOUT_MS};
use crate::client::Result;
use crate::client::group::{check_group, group_id};
use crate::client::metadata::topic_name;

const LEAVING: i32 = -1;

impl Member {
    pub(super) async fn beat_modern(&mut self) -> Result<bool> {
        if self.id.is_empty() {
            self.id = Uuid::new_v4().to_string().into();
        }
        let mut request = ConsumerGroupHeartbeatRequest::default().with_member_epoch(self.epoch);
        if self.epoch == OUTSIDE {
            request.rebalance_timeout_ms = REBALANCE_TIMEOUT_MS;
            request.subscribed_topic_names = Some(vec![topic_name(&self.topic.name)]);
            request.topic_partitions = Some(Vec::new());
        } else if self.must_confirm {
            let owned = TopicPartitions::default().with_partitions(self.owned.iter().copied().collect());
            request.topic_partitions = Some(vec![owned.with_topic_id(self.topic.id.0)]);
        }
        let reply = self.heartbeat(request).await?;
        let (was_outside, interval) =
            (self.epoch == OUTSIDE, reply.heartbeat_interval_ms.max(1).unsigned_abs());
        (self.epoch, self.interval) = (reply.member_epoch, Duration::from_millis(interval.into()));
        self.must_confirm = false;
        if let Some(assignment) = reply.assignment {
            let ours =
                assignment.topic_partitions.into_iter().filter(|share| share.topic_id == self.topic.id.0);
            let owned = ours.flat_map(|share| share.partitions).collect();
            self.must_confirm = owned != self.owned;
            self.owned = owned;
        }
        Ok(was_outside || self.must_confirm)
    }

    pub(super) async fn leave_modern(&mut self) -> Result<()> {
        self.heartbeat(ConsumerGroupHeartbeatRequest::default().with_member_epoch(LEAVING)).await.map(drop)
    }

    async fn heartbeat(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse> {
        let group = self.coordinator.group.clone();
        let request = request.with_group_id(group_id(&group)).with_member_id(self.id.clone());
        let read = |reply: ConsumerGroupHeartbeatResponse, _: &_| {
            check_group(&group, reply.error_code, reply.error_message.as_ref()).map(|()| reply)
        };
        self.coordinator.ask(|_| request.clone(), read).await
    }
}
