//! The settings in force for the node, as plain values. `None` is "no limit" or "the system's choice".

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::layers::Layers;
use super::security::table::{ADDRESS_OVERRIDES, MAX_PER_ADDRESS};
use super::setting::address_count;
use super::table::*;
use super::{ClusterConfig, HttpConfig, Listener};
use crate::types::NodeId;

#[derive(Clone, Debug, PartialEq)]
pub struct BrokerConfig {
    pub node_id: NodeId,
    pub rack: Option<String>,
    /// At least one. The first holds the metadata.
    pub data_dirs: Vec<PathBuf>,
    pub cluster: ClusterConfig,
    pub cores: Option<usize>,
    pub json_logs: bool,
    pub http: HttpConfig,

    /// The listeners for clients: at least one.
    pub listeners: Vec<Listener>,
    pub request_max_bytes: usize,
    pub send_buffer_bytes: Option<usize>,
    pub receive_buffer_bytes: Option<usize>,
    pub listen_backlog: i32,
    pub connection_max_idle: Option<Duration>,
    pub max_connections: usize,
    pub max_per_address: usize,
    pub max_per_address_overrides: Vec<(IpAddr, usize)>,
    pub fetch_max_bytes: usize,
    pub fetch_session_slots: usize,
    pub partitions_per_page: usize,

    pub auto_create_topics: bool,
    pub delete_topics: bool,
    pub num_partitions: i32,
    /// `None` stands for the number of brokers, up to 3.
    pub default_replication_factor: Option<i16>,
    pub max_partitions_per_topic: usize,
    pub max_partitions_per_node: usize,

    pub write_caching: bool,
    pub producer_id_expiration: Duration,
    pub retention_check_interval: Duration,
    pub replication: ReplicationConfig,
    pub cleaner: CleanerConfig,
    pub groups: GroupConfig,
    pub offsets: OffsetsConfig,
    pub transactions: TransactionsConfig,
}

/// Rates are in bytes a second, for the whole node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicationConfig {
    pub max_lag: Duration,
    pub return_leaders: bool,
    /// Whether consumers are sent to a replica in their own rack (KIP-392).
    pub rack_aware_reads: bool,
    pub leader_rate: Option<u64>,
    pub follower_rate: Option<u64>,
    pub log_dirs_rate: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CleanerConfig {
    pub enabled: bool,
    /// For the whole node, not for each shard.
    pub dedupe_buffer_bytes: u64,
    pub backoff: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupConfig {
    pub max_groups: usize,
    pub initial_rebalance_delay: Duration,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    pub max_size: usize,
    /// Whether the consumer protocol (KIP-848) is on. The classic one always is.
    pub consumer_protocol: bool,
    pub consumer_session_timeout: Duration,
    pub consumer_heartbeat_interval: Duration,
    pub consumer_assignment_interval: Duration,
    pub consumer_max_size: usize,
    /// At least one. The first is the default.
    pub consumer_assignors: Vec<String>,
    pub migration_policy: MigrationPolicy,
}

/// Whether a live group may move up to the consumer protocol, and back down to the classic one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MigrationPolicy {
    pub upgrade: bool,
    pub downgrade: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetsConfig {
    pub metadata_max_bytes: usize,
    pub retention: Duration,
    pub retention_check_interval: Duration,
    pub commit_timeout: Duration,
    pub topic: InternalTopic,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionsConfig {
    pub max_timeout: Duration,
    pub id_expiration: Duration,
    pub max_ids: usize,
    pub topic: InternalTopic,
}

/// How the topic of a kind of coordinator is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InternalTopic {
    pub partitions: i32,
    pub replication_factor: i16,
    pub segment_bytes: u64,
}

impl BrokerConfig {
    pub(super) fn resolve(layers: Layers, listeners: Vec<Listener>, cluster: ClusterConfig) -> Self {
        Self {
            node_id: NodeId(layers.get(NODE_ID)),
            rack: layers.optional(RACK),
            data_dirs: layers.list(LOG_DIRS).into_iter().map(Into::into).collect(),
            cluster,
            cores: layers.optional(CORES),
            json_logs: layers.get::<String>(LOGGING_FORMAT) == "json",
            http: HttpConfig::resolve(layers),
            listeners,
            request_max_bytes: layers.get(REQUEST_MAX_BYTES),
            send_buffer_bytes: layers.optional(SEND_BUFFER),
            receive_buffer_bytes: layers.optional(RECEIVE_BUFFER),
            listen_backlog: layers.get(LISTEN_BACKLOG),
            connection_max_idle: layers.time_limit(MAX_IDLE),
            max_connections: layers.get(MAX_CONNECTIONS),
            max_per_address: layers.get(MAX_PER_ADDRESS),
            max_per_address_overrides: layers
                .list(ADDRESS_OVERRIDES)
                .iter()
                .filter_map(|it| address_count(it))
                .collect(),
            fetch_max_bytes: layers.get(FETCH_MAX_BYTES),
            fetch_session_slots: layers.get(FETCH_SESSIONS),
            partitions_per_page: layers.get(PARTITIONS_PER_PAGE),
            auto_create_topics: layers.get(AUTO_CREATE),
            delete_topics: layers.get(DELETE_TOPICS),
            num_partitions: layers.get(NUM_PARTITIONS),
            default_replication_factor: layers.explicit(REPLICATION_FACTOR),
            max_partitions_per_topic: layers.get(PARTITIONS_PER_TOPIC),
            max_partitions_per_node: layers.get(PARTITIONS_PER_NODE),
            write_caching: layers.get(WRITE_CACHING),
            producer_id_expiration: layers.millis(PRODUCER_EXPIRY),
            retention_check_interval: layers.millis(RETENTION_CHECK),
            replication: ReplicationConfig {
                max_lag: layers.millis(REPLICA_LAG),
                return_leaders: layers.get(RETURN_LEADERS),
                rack_aware_reads: layers.optional::<String>(REPLICA_SELECTOR).is_some(),
                leader_rate: layers.limit(LEADER_RATE),
                follower_rate: layers.limit(FOLLOWER_RATE),
                log_dirs_rate: layers.limit(LOG_DIRS_RATE),
            },
            cleaner: CleanerConfig {
                enabled: layers.get(CLEANER_ENABLE),
                dedupe_buffer_bytes: layers.get(CLEANER_BUFFER),
                backoff: layers.millis(CLEANER_BACKOFF),
            },
            groups: GroupConfig::resolve(layers),
            offsets: OffsetsConfig {
                metadata_max_bytes: layers.get(OFFSET_METADATA),
                retention: Duration::from_secs(60 * layers.get::<u64>(OFFSETS_RETENTION)),
                retention_check_interval: layers.millis(OFFSETS_CHECK),
                commit_timeout: layers.millis(OFFSETS_TIMEOUT),
                topic: InternalTopic {
                    partitions: layers.get(OFFSETS_PARTITIONS),
                    replication_factor: layers.get(OFFSETS_REPLICAS),
                    segment_bytes: layers.get(OFFSETS_SEGMENT_BYTES),
                },
            },
            transactions: TransactionsConfig {
                max_timeout: layers.millis(TXN_MAX_TIMEOUT),
                id_expiration: layers.millis(TXN_ID_EXPIRY),
                max_ids: layers.get(MAX_TXN_IDS),
                topic: InternalTopic {
                    partitions: layers.get(TXN_PARTITIONS),
                    replication_factor: layers.get(TXN_REPLICAS),
                    segment_bytes: layers.get(TXN_SEGMENT_BYTES),
                },
            },
        }
    }
}

impl GroupConfig {
    fn resolve(layers: Layers) -> Self {
        let migration: String = layers.get(CONSUMER_MIGRATION);
        let allows = |direction| migration == direction || migration == "bidirectional";
        Self {
            max_groups: layers.get(MAX_GROUPS),
            initial_rebalance_delay: layers.millis(INITIAL_DELAY),
            min_session_timeout: layers.millis(MIN_SESSION),
            max_session_timeout: layers.millis(MAX_SESSION),
            max_size: layers.get(GROUP_MAX_SIZE),
            consumer_protocol: layers.lists(GROUP_PROTOCOLS, "consumer"),
            consumer_session_timeout: layers.millis(CONSUMER_SESSION),
            consumer_heartbeat_interval: layers.millis(CONSUMER_HEARTBEAT),
            consumer_assignment_interval: layers.millis(CONSUMER_ASSIGNMENT),
            consumer_max_size: layers.get(CONSUMER_MAX_SIZE),
            consumer_assignors: layers.list(CONSUMER_ASSIGNORS),
            migration_policy: MigrationPolicy { upgrade: allows("upgrade"), downgrade: allows("downgrade") },
        }
    }
}
