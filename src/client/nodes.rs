//! The nodes of a cluster and its metadata quorum.

use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::{
    AddRaftVoterRequest, BrokerId, DescribeClusterRequest, DescribeQuorumRequest, RemoveRaftVoterRequest,
    UnregisterBrokerRequest,
};

use super::admin::only;
use super::metadata::topic_name;
use super::{Address, Client, Error, Result};
use crate::metadata::Operation;
use crate::types::{ErrorCode, NodeId};

const FENCED_BROKERS_SINCE: i16 = 2;
const METADATA_LOG: &str = "__cluster_metadata";

#[derive(Clone, Debug)]
pub struct Node {
    pub id: NodeId,
    pub address: Address,
    pub rack: Option<String>,
    pub is_up: bool,
}

#[derive(Clone, Debug)]
pub struct Quorum {
    pub controller: NodeId,
    /// In order of id.
    pub voters: Vec<NodeId>,
}

impl Client {
    /// The cluster's id, and its brokers in order of id. Kafka before 4.0 leaves out those that are down.
    pub async fn describe_cluster(&self) -> Result<(String, Vec<Node>)> {
        let reply = self.retrying(|| async {
            let broker = self.any_broker().await?;
            let fenced_too = broker.peer().version::<DescribeClusterRequest>()? >= FENCED_BROKERS_SINCE;
            let reply = broker
                .send(&DescribeClusterRequest::default().with_include_fenced_brokers(fenced_too))
                .await?;
            Error::check(reply.error_code, reply.error_message.as_ref(), the_cluster).map(|()| reply)
        });
        let reply = reply.await?;
        let mut nodes = Vec::from_iter(reply.brokers.into_iter().map(|broker| Node {
            id: NodeId(broker.broker_id.0),
            address: Address { host: broker.host.to_string(), port: broker.port.try_into().unwrap_or(0) },
            rack: broker.rack.map(|rack| rack.to_string()),
            is_up: !broker.is_fenced,
        }));
        nodes.sort_by_key(|node| node.id);
        Ok((reply.cluster_id.to_string(), nodes))
    }

    pub async fn may_describe_cluster(&self) -> Result<bool> {
        let request = DescribeClusterRequest::default().with_include_cluster_authorized_operations(true);
        let reply = self.retrying(|| async { self.any_broker().await?.send(&request).await }).await?;
        Ok(reply.cluster_authorized_operations & (1 << Operation::Describe as i8) != 0)
    }

    pub async fn quorum(&self) -> Result<Quorum> {
        let log = TopicData::default().with_topic_name(topic_name(METADATA_LOG));
        let request = DescribeQuorumRequest::default()
            .with_topics(vec![log.with_partitions(vec![PartitionData::default()])]);
        self.retrying(|| async {
            let broker = self.any_broker().await?;
            let reply = broker.send(&request).await?;
            Error::check(reply.error_code, reply.error_message.as_ref(), the_cluster)?;
            let log = only(only(reply.topics, broker.peer())?.partitions, broker.peer())?;
            Error::check(log.error_code, log.error_message.as_ref(), the_cluster)?;
            let mut voters =
                Vec::from_iter(log.current_voters.iter().map(|voter| NodeId(voter.replica_id.0)));
            voters.sort();
            Ok(Quorum { controller: NodeId(log.leader_id.0), voters })
        })
        .await
    }

    /// Penstock knows the node's directory and address. Kafka does not, and refuses.
    pub async fn add_voter(&self, node: NodeId) -> Result<()> {
        let request = AddRaftVoterRequest::default().with_cluster_id(None).with_voter_id(node.0);
        let request = request.with_timeout_ms(self.broker_timeout_ms());
        let add = || async {
            let reply = self.controller().await?.send(&request).await?;
            Error::check(reply.error_code, reply.error_message.as_ref(), the_cluster)
        };
        self.changing(add, |error| error.code() == Some(ErrorCode::DuplicateVoter)).await
    }

    pub async fn remove_voter(&self, node: NodeId) -> Result<()> {
        let request = RemoveRaftVoterRequest::default().with_cluster_id(None).with_voter_id(node.0);
        let remove = || async {
            let reply = self.controller().await?.send(&request).await?;
            Error::check(reply.error_code, reply.error_message.as_ref(), the_cluster)
        };
        self.changing(remove, |error| error.code() == Some(ErrorCode::VoterNotFound)).await
    }

    pub async fn unregister(&self, node: NodeId) -> Result<()> {
        let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(node.0));
        let unregister = || async {
            let reply = self.controller().await?.send(&request).await?;
            Error::check(reply.error_code, reply.error_message.as_ref(), the_cluster)
        };
        self.changing(unregister, |error| error.code() == Some(ErrorCode::BrokerIdNotRegistered)).await
    }
}

pub(super) fn the_cluster() -> String {
    "the cluster".to_owned()
}
