//! Membership in the classic protocol, with eager rebalances and the `range` assignor that stock clients offer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupRequest,
    JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};
use kafka_protocol::protocol::{Encodable, StrBytes};
use tokio::time::Instant;

use super::{Member, OUTSIDE, REBALANCE_TIMEOUT_MS, SESSION_TIMEOUT_MS, range};
use crate::client::group::{check_group, group_id};
use crate::client::metadata::topic_name;
use crate::client::{Error, Result};
use crate::group::{CONSUMER, parse_assignment, parse_subscription};
use crate::types::ErrorCode;

const RANGE: StrBytes = StrBytes::from_static_str("range");
/// A little longer than the broker may wait for the other members.
const REBALANCE_WAIT: Duration = Duration::from_millis(REBALANCE_TIMEOUT_MS as u64 + 5000);
/// The broker does not rebalance a classic group for new partitions. Its leader has to notice them.
const TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(5);

impl Member {
    pub(super) async fn beat_classic(&mut self) -> Result<bool> {
        if self.epoch == OUTSIDE || self.have_topics_changed().await? {
            let joined = self.join().await?;
            return self.sync(joined).await.map(|()| true);
        }
        let group = self.coordinator.group.clone();
        let request = |_| {
            HeartbeatRequest::default()
                .with_group_id(group_id(&group))
                .with_member_id(self.id.clone())
                .with_generation_id(self.epoch)
        };
        self.coordinator.ask(request, |reply, _| check_group(&group, reply.error_code, None)).await?;
        Ok(false)
    }

    pub(super) async fn leave_classic(&mut self) -> Result<()> {
        let group = self.coordinator.group.clone();
        let request = |version| {
            let (request, id) =
                (LeaveGroupRequest::default().with_group_id(group_id(&group)), self.id.clone());
            match version {
                ..3 => request.with_member_id(id),
                _ => request.with_members(vec![MemberIdentity::default().with_member_id(id)]),
            }
        };
        self.coordinator.ask(request, |reply, _| check_group(&group, reply.error_code, None)).await
    }

    async fn join(&mut self) -> Result<JoinGroupResponse> {
        let group = self.coordinator.group.clone();
        let subscription =
            ConsumerProtocolSubscription::default().with_topics(vec![self.topic.name.clone().into()]);
        let offer =
            JoinGroupRequestProtocol::default().with_name(RANGE).with_metadata(versioned(&subscription));
        loop {
            let request = |_| {
                JoinGroupRequest::default()
                    .with_group_id(group_id(&group))
                    .with_member_id(self.id.clone())
                    .with_session_timeout_ms(SESSION_TIMEOUT_MS)
                    .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
                    .with_protocol_type(CONSUMER)
                    .with_protocols(vec![offer.clone()])
            };
            let joining = self.coordinator.ask_within(REBALANCE_WAIT, request, |reply, _| {
                let gives_id = reply.error_code == ErrorCode::MemberIdRequired.code();
                check_group(&group, if gives_id { 0 } else { reply.error_code }, None).map(|()| reply)
            });
            let joined = joining.await?;
            self.id = joined.member_id.clone();
            if joined.error_code == 0 {
                return Ok(joined);
            }
        }
    }

    async fn sync(&mut self, joined: JoinGroupResponse) -> Result<()> {
        self.dealt = None;
        let assignments =
            if joined.leader == self.id { self.deal(joined.members).await? } else { Vec::new() };
        let group = self.coordinator.group.clone();
        let request = |_| {
            SyncGroupRequest::default()
                .with_group_id(group_id(&group))
                .with_member_id(self.id.clone())
                .with_generation_id(joined.generation_id)
                .with_protocol_type(Some(CONSUMER))
                .with_protocol_name(Some(RANGE))
                .with_assignments(assignments.clone())
        };
        let syncing = self.coordinator.ask_within(REBALANCE_WAIT, request, |reply, peer| {
            check_group(&group, reply.error_code, None)?;
            parse_assignment(reply.assignment).ok_or_else(|| peer.violation("its assignment is malformed"))
        });
        let assigned = syncing.await?.assigned_partitions.into_iter();
        let ours = assigned.filter(|share| share.topic.as_str() == self.topic.name);
        self.owned = ours.flat_map(|share| share.partitions).collect();
        self.epoch = joined.generation_id;
        Ok(())
    }

    /// The leader's job, for every topic that any member reads.
    async fn deal(
        &mut self,
        members: Vec<JoinGroupResponseMember>,
    ) -> Result<Vec<SyncGroupRequestAssignment>> {
        let subscriptions = members.into_iter().map(|member| {
            let topics = parse_subscription(member.metadata).unwrap_or_default().topics;
            (member.member_id.to_string(), topics.iter().map(StrBytes::to_string).collect())
        });
        let subscriptions: BTreeMap<String, BTreeSet<String>> = subscriptions.collect();
        let sizes = self.sizes(subscriptions.values().flatten().cloned().collect()).await?;
        let assignments = range::assign(&subscriptions, &sizes).into_iter().map(|(id, shares)| {
            let shares = shares.into_iter().map(|(topic, indexes)| {
                TopicPartition::default().with_topic(topic_name(topic)).with_partitions(indexes.collect())
            });
            let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(shares.collect());
            SyncGroupRequestAssignment::default()
                .with_member_id(id.to_owned().into())
                .with_assignment(versioned(&assignment))
        });
        let assignments = assignments.collect();
        self.dealt = Some((sizes, Instant::now()));
        Ok(assignments)
    }

    async fn have_topics_changed(&mut self) -> Result<bool> {
        let Some((dealt, _)) = self.dealt.take_if(|(_, checked)| checked.elapsed() > TOPIC_CHECK_INTERVAL)
        else {
            return Ok(false);
        };
        let sizes = self.sizes(dealt.keys().cloned().collect()).await?;
        Ok(self.dealt.insert((sizes, Instant::now())).0 != dealt)
    }

    /// How many partitions each topic has. A missing one has none.
    async fn sizes(&self, topics: BTreeSet<String>) -> Result<BTreeMap<String, usize>> {
        let mut sizes = BTreeMap::new();
        for name in topics {
            let size = match self.coordinator.client.topic(&name).await {
                Err(Error::NoSuchTopic(_)) => 0,
                topic => topic?.partitions.len(),
            };
            sizes.insert(name, size);
        }
        Ok(sizes)
    }
}

/// In version 0, which every client reads.
fn versioned(message: &impl Encodable) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(0);
    message.encode(&mut bytes, 0).map_or(Bytes::new(), |()| bytes.into())
}
