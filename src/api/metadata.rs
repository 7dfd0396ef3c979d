use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};

use super::Call;
use super::endpoints::{NodeEndpoint, all_nodes};
use super::reply::{CLUSTER_OPERATIONS, TOPIC_OPERATIONS, broker_ids, distinct, operations, topic_name};
use crate::controller::{NewTopic, check_topic_name};
use crate::metadata::{Image, Partition, Topic};
use crate::shard::View;
use crate::types::{ErrorCode, NodeId, TopicId};

/// Two earlier versions have the field, but may not use it.
const TOPIC_IDS_SINCE: i16 = 12;
const LISTENER_NOT_FOUND_SINCE: i16 = 6;

pub async fn handle(call: &Call, request: MetadataRequest) -> MetadataResponse {
    // Version 0 cannot say null, so its empty list means all topics.
    let asked = request.topics.filter(|topics| !topics.is_empty() || call.version() > 0);
    if let Some(asked) =
        asked.as_deref().filter(|asked| call.version() < TOPIC_IDS_SINCE && asked.iter().any(lacks_name))
    {
        return invalid(asked);
    }
    let asked = asked.map(|topics| distinct(topics, |topic| (topic.topic_id, topic.name.clone())));
    let refused = match &asked {
        Some(asked) if request.allow_auto_topic_creation => create_missing(call, asked).await,
        _ => HashMap::default(),
    };

    let view = call.shard.view();
    let cut_off = call.cut_off(&view);
    let me = || call.endpoint(&view, view.image.broker(view.node())?);
    let brokers = to_list(call.endpoints(&view, all_nodes(&view.image)).collect(), cut_off, me);
    let listed = brokers.iter().map(|broker| NodeId(broker.id.0)).collect();
    let ids = || brokers.iter().map(|broker| broker.id);
    let controller = call.controller_id(&view);
    let controller = ids().find(|&id| id == controller).or(ids().next()).unwrap_or(controller);
    let reader = Reader { image: &view.image, listed, is_stale: cut_off.is_some(), version: call.version() };
    let topic_operations = operations(request.include_topic_authorized_operations, TOPIC_OPERATIONS);
    let described =
        |topic: &Arc<Topic>| reader.describe(topic).with_topic_authorized_operations(topic_operations);
    let answer = |asked: MetadataRequestTopic| match find(&view, &asked) {
        Ok(topic) => described(topic),
        Err(code) => {
            let by_id = !asked.topic_id.is_nil();
            let code = asked.name.as_ref().and_then(|name| refused.get(name.as_str())).unwrap_or(&code);
            let name = (!by_id).then(|| asked.name.unwrap_or_default());
            MetadataResponseTopic::default()
                .with_error_code(code.code())
                .with_topic_id(asked.topic_id)
                .with_name(name)
                .with_topic_authorized_operations(if by_id { i32::MIN } else { topic_operations })
        }
    };
    let topics = match asked {
        Some(asked) => asked.into_iter().map(answer).collect(),
        None => view.image.topics().map(described).collect(),
    };

    let broker = |NodeEndpoint { id, host, port, rack }| {
        MetadataResponseBroker::default().with_node_id(id).with_host(host).with_port(port).with_rack(rack)
    };
    MetadataResponse::default()
        .with_brokers(brokers.into_iter().map(broker).collect())
        .with_cluster_id(Some(view.image.cluster_id().to_string().into()))
        .with_controller_id(controller)
        .with_topics(topics)
        .with_cluster_authorized_operations(operations(
            request.include_cluster_authorized_operations,
            CLUSTER_OPERATIONS,
        ))
}

/// A client asks a node that it is connected to for as long as that node is listed, so one that is cut off leaves
/// itself out. The list is never empty, even while all nodes are fenced: librdkafka would forget every broker, its
/// bootstrap servers too, and never ask again.
fn to_list(
    mut unfenced: Vec<NodeEndpoint>,
    cut_off: Option<NodeId>,
    me: impl FnOnce() -> Option<NodeEndpoint>,
) -> Vec<NodeEndpoint> {
    unfenced.retain(|broker| cut_off != Some(NodeId(broker.id.0)));
    if unfenced.is_empty() { Vec::from_iter(me()) } else { unfenced }
}

fn lacks_name(asked: &MetadataRequestTopic) -> bool {
    asked.name.is_none() || !asked.topic_id.is_nil()
}

/// Refuses the whole request.
fn invalid(asked: &[MetadataRequestTopic]) -> MetadataResponse {
    let refuse = |asked: &MetadataRequestTopic| {
        MetadataResponseTopic::default()
            .with_error_code(ErrorCode::InvalidRequest.code())
            .with_topic_id(asked.topic_id)
            .with_name(Some(asked.name.clone().unwrap_or_default()))
    };
    MetadataResponse::default().with_topics(asked.iter().map(refuse).collect())
}

fn find<'a>(view: &'a View, asked: &MetadataRequestTopic) -> Result<&'a Arc<Topic>, ErrorCode> {
    match (&asked.name, asked.topic_id.is_nil()) {
        (Some(name), true) => view
            .topic_named(name)
            .map_err(|code| check_topic_name(name).map_or_else(|bad| bad.code, |()| code)),
        (_, false) => view.image.topic(TopicId(asked.topic_id)).ok_or(ErrorCode::UnknownTopicId),
        _ => Err(ErrorCode::InvalidRequest),
    }
}

/// Makes the topics that do not exist, if the broker allows that, and says why any of them could not be made.
async fn create_missing(call: &Call, asked: &[MetadataRequestTopic]) -> HashMap<String, ErrorCode> {
    let view = call.shard.view();
    let missing =
        asked.iter().filter(|asked| find(&view, asked).err() == Some(ErrorCode::UnknownTopicOrPartition));
    let names: Vec<String> = missing.filter_map(|asked| Some(asked.name.as_ref()?.to_string())).collect();
    if names.is_empty() || !view.settings.broker().auto_create_topics {
        return HashMap::default();
    }
    let outcomes = call.quorum().create_topics(names.iter().map(NewTopic::named).collect(), false).await;
    let nodes_are_starting = view.image.brokers().len() < view.image.voters();
    let telling = |code| match code {
        ErrorCode::RequestTimedOut => Some(ErrorCode::LeaderNotAvailable),
        ErrorCode::InvalidReplicationFactor if nodes_are_starting => Some(ErrorCode::LeaderNotAvailable),
        ErrorCode::InvalidTopicException
        | ErrorCode::InvalidReplicationFactor
        | ErrorCode::PolicyViolation => Some(code),
        // For the other errors, such as a reserved name, clients do best with "unknown".
        _ => None,
    };
    names
        .into_iter()
        .zip(outcomes)
        .filter_map(|(name, outcome)| Some((name, telling(outcome.err()?.code)?)))
        .collect()
}

/// The cluster as one client can see it.
struct Reader<'a> {
    image: &'a Image,
    /// The brokers that the reply lists.
    listed: HashSet<NodeId>,
    /// Whether leaders may have changed without this node's knowing.
    is_stale: bool,
    version: i16,
}

impl Reader<'_> {
    fn describe(&self, topic: &Topic) -> MetadataResponseTopic {
        let partitions = topic
            .partitions_by_id()
            .map(|(id, partition)| self.partition(partition).with_partition_index(id.index));
        MetadataResponseTopic::default()
            .with_name(Some(topic_name(&topic.name)))
            .with_topic_id(topic.id.0)
            .with_is_internal(topic.internal)
            .with_partitions(partitions.collect())
    }

    fn partition(&self, partition: &Partition) -> MetadataResponsePartition {
        // Clients of version 0 fail on a replica that is not among the brokers.
        let shown = |nodes: &[NodeId]| {
            let nodes = nodes.iter().filter(|node| self.version > 0 || self.listed.contains(node));
            Vec::from_iter(nodes.map(|node| BrokerId(node.0)))
        };
        let replicas = shown(&partition.replicas);
        let is_led = partition.has_leader() && !self.is_stale;
        let (leader, error) = if is_led && self.listed.contains(&partition.leader) {
            (
                partition.leader,
                (replicas.len() < partition.replicas.len()).then_some(ErrorCode::ReplicaNotAvailable),
            )
        } else if is_led && self.version >= LISTENER_NOT_FOUND_SINCE {
            (NodeId::NONE, Some(ErrorCode::ListenerNotFound))
        } else {
            (NodeId::NONE, Some(ErrorCode::LeaderNotAvailable))
        };
        MetadataResponsePartition::default()
            .with_error_code(error.map_or(0, |error| error.code()))
            .with_leader_id(BrokerId(leader.0))
            .with_leader_epoch(partition.leader_epoch.0)
            .with_replica_nodes(replicas)
            .with_isr_nodes(shown(&partition.isr))
            .with_offline_replicas(broker_ids(&Vec::from_iter(self.image.offline_replicas(partition))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_lists_itself_whenever_it_has_no_other_to_list() {
        let endpoint = |id| NodeEndpoint { id: BrokerId(id), host: "host".into(), port: 9092, rack: None };
        let listed = |unfenced: &[i32], is_cut_off: bool| {
            let unfenced = unfenced.iter().copied().map(endpoint).collect();
            let brokers = to_list(unfenced, is_cut_off.then_some(NodeId(1)), || Some(endpoint(1)));
            Vec::from_iter(brokers.iter().map(|broker| broker.id.0))
        };
        assert_eq!(listed(&[1, 2], false), [1, 2]);
        assert_eq!(listed(&[1, 2], true), [2]);
        assert_eq!(listed(&[2], false), [2]);
        assert_eq!([listed(&[], false), listed(&[], true), listed(&[1], true)], [[1]; 3]);
    }
}
