//! Where a connection's client reaches the nodes of the cluster.

use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::reply::text;
use crate::config::Address;
use crate::metadata::{Broker, Image};
use crate::shard::View;
use crate::types::NodeId;

/// One node, in the types that replies use.
pub struct NodeEndpoint {
    pub id: BrokerId,
    pub host: StrBytes,
    pub port: i32,
    pub rack: Option<StrBytes>,
}

impl Context {
    /// Those of `nodes` that are not fenced and have this connection's listener.
    pub(super) fn endpoints<'a>(
        &'a self,
        view: &'a View,
        nodes: impl IntoIterator<Item = NodeId> + 'a,
    ) -> impl Iterator<Item = NodeEndpoint> + 'a {
        let brokers = nodes.into_iter().filter_map(|node| view.image.broker(node));
        brokers.filter(|broker| !broker.is_fenced()).filter_map(|broker| self.endpoint(view, broker))
    }

    pub(super) fn endpoint(&self, view: &View, broker: &Broker) -> Option<NodeEndpoint> {
        let Address { host, port } = match broker.id == view.settings.broker().node_id {
            true => self.advertised.clone(),
            false => broker.address_for(&self.listener)?,
        };
        let rack = broker.rack.as_deref().map(text);
        Some(NodeEndpoint { id: BrokerId(broker.id.0), host: host.into(), port: port.into(), rack })
    }

    /// This node, while it is out of touch. What it knows is stale then, so its clients must ask other nodes.
    pub(super) fn cut_off(&self, view: &View) -> Option<NodeId> {
        (!*self.quorum().in_touch().borrow()).then(|| view.node())
    }

    /// Where clients should send admin requests. Any node takes them, so one is named even during an election.
    pub(super) fn controller_id(&self, view: &View) -> BrokerId {
        let me = view.settings.broker().node_id;
        let choices = self.quorum().controller().into_iter().chain([me]).chain(all_nodes(&view.image));
        self.endpoints(view, choices).next().map_or(BrokerId(-1), |endpoint| endpoint.id)
    }
}

pub fn all_nodes(image: &Image) -> impl Iterator<Item = NodeId> {
    image.brokers().map(|broker| broker.id)
}
