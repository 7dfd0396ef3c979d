//! Settings, under Kafka's names and with Kafka's meanings.
//!
//! One table (`table.rs`) says what each setting is. Parsing, validation, the typed structs, the
//! DescribeConfigs listings and `docs/settings.md` all read it. A value comes from the first of these that
//! has one: the topic, this node's dynamic settings, the cluster's, the start-up settings, the default.

mod broker;
mod check;
mod cluster;
mod describe;
mod foreign;
mod http;
mod layers;
mod listener;
mod load;
#[cfg(test)]
mod page;
mod security;
mod setting;
mod table;
#[cfg(test)]
mod tests;
mod topic;
mod units;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use broker::{
    BrokerConfig, CleanerConfig, GroupConfig, InternalTopic, MigrationPolicy, OffsetsConfig,
    ReplicationConfig, TransactionsConfig,
};
pub use check::Scope;
pub use cluster::{ClusterConfig, MAX_VOTERS, PeerListener, Voters, acls_need_secret, needs_secret};
pub use describe::{Described, Synonym};
pub use http::HttpConfig;
pub use layers::Source;
pub use listener::{Address, Listener};
pub use load::{Loaded, read_properties};
pub use security::{
    AclConfig, ClientAuth, ListenerSecurity, Mechanism, Password, Pem, Protocol, SaslConfig, Scram, Secret,
    SecurityConfig, TlsConfig, TokenConfig, jaas, read_small_file,
};
pub use setting::{ValueType, items};
pub use topic::{Compression, ThrottledReplicas, TimestampType, TopicConfig, default_min_insync_replicas};
pub use units::{with_unit, without_unit};

use layers::Layers;

/// Values by setting name, as a topic or a broker overrides them.
pub type Overrides = BTreeMap<String, String>;

/// The settings of one node at one moment. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Settings {
    at_start: Arc<Overrides>,
    cluster: Arc<Overrides>,
    node: Arc<Overrides>,
    broker: Arc<BrokerConfig>,
    topic_defaults: Arc<TopicConfig>,
}

impl Settings {
    fn resolve(
        at_start: Arc<Overrides>,
        cluster: Overrides,
        node: Overrides,
        listeners: Vec<Listener>,
        peers: ClusterConfig,
    ) -> Self {
        let layers = Layers { topic: None, node: &node, cluster: &cluster, at_start: &at_start };
        let broker = Arc::new(BrokerConfig::resolve(layers, listeners, peers));
        let topic_defaults = Arc::new(TopicConfig::resolve(layers));
        Self { at_start, cluster: Arc::new(cluster), node: Arc::new(node), broker, topic_defaults }
    }

    /// The start-up settings under these dynamic ones, which replace any earlier dynamic ones.
    pub fn with_dynamic(&self, cluster: &Overrides, node: &Overrides) -> Self {
        let (listeners, peers) = (self.broker.listeners.clone(), self.broker.cluster.clone());
        Self::resolve(self.at_start.clone(), cluster.clone(), node.clone(), listeners, peers)
    }

    pub fn broker(&self) -> &BrokerConfig {
        &self.broker
    }

    /// The settings of a topic with these overrides. All topics with none share one allocation.
    pub fn topic(&self, overrides: &Overrides) -> Arc<TopicConfig> {
        if overrides.is_empty() {
            return self.topic_defaults.clone();
        }
        Arc::new(TopicConfig::resolve(self.layers(Some(overrides))))
    }

    fn layers<'a>(&'a self, topic: Option<&'a Overrides>) -> Layers<'a> {
        Layers { topic, node: &self.node, cluster: &self.cluster, at_start: &self.at_start }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_pairs([]).expect("the table's defaults are valid")
    }
}
