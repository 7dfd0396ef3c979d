//! The settings in force for one topic, as plain values. `None` is "no limit" or "never".

use std::collections::BTreeSet;
use std::time::Duration;

use super::layers::Layers;
use super::table::*;
use crate::types::NodeId;

#[derive(Clone, Debug, PartialEq)]
pub struct TopicConfig {
    pub write_caching: bool,
    pub flush_messages: Option<u64>,
    pub flush_interval: Option<Duration>,
    /// Only for describing it. What holds for a partition is in the metadata image.
    pub explicit_min_insync_replicas: Option<usize>,
    pub unclean_election: bool,
    pub leader_throttled: ThrottledReplicas,
    pub follower_throttled: ThrottledReplicas,
    pub max_message_bytes: usize,
    /// The limit for one record of a compressed batch.
    pub max_decompressed_message_bytes: usize,
    pub compression: Compression,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max: Option<Duration>,
    pub timestamp_after_max: Option<Duration>,

    pub segment_bytes: u64,
    pub segment_age: Duration,
    pub segment_jitter: Duration,
    /// Whether `cleanup.policy` holds `delete`. Without it the two retention limits do not apply.
    pub delete: bool,
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,

    /// Whether `cleanup.policy` holds `compact`.
    pub compact: bool,
    pub delete_retention: Duration,
    pub min_compaction_lag: Duration,
    pub max_compaction_lag: Option<Duration>,
    pub min_cleanable_dirty_ratio: f64,
}

/// How a topic stores batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// As they came.
    Producer,
    Uncompressed,
    /// Level -1 is the codec's default.
    Gzip {
        level: i32,
    },
    Snappy,
    Lz4,
    Zstd {
        level: i32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

impl TopicConfig {
    pub(super) fn resolve(layers: Layers) -> Self {
        Self {
            write_caching: layers.get(WRITE_CACHING),
            flush_messages: layers.limit(FLUSH_MESSAGES),
            flush_interval: layers.time_limit(FLUSH_MS),
            explicit_min_insync_replicas: layers.explicit(MIN_INSYNC),
            unclean_election: layers.get(UNCLEAN_ELECTION),
            leader_throttled: ThrottledReplicas::parse(&layers.list(LEADER_THROTTLE)),
            follower_throttled: ThrottledReplicas::parse(&layers.list(FOLLOWER_THROTTLE)),
            max_message_bytes: layers.get(MAX_MESSAGE_BYTES),
            max_decompressed_message_bytes: layers.get(MAX_DECOMPRESSED),
            compression: match layers.get::<String>(COMPRESSION).as_str() {
                "uncompressed" => Compression::Uncompressed,
                "gzip" => Compression::Gzip { level: layers.get(GZIP_LEVEL) },
                "snappy" => Compression::Snappy,
                "lz4" => Compression::Lz4,
                "zstd" => Compression::Zstd { level: layers.get(ZSTD_LEVEL) },
                _ => Compression::Producer,
            },
            timestamp_type: match layers.get::<String>(TIMESTAMP_TYPE).as_str() {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max: layers.time_limit(TIMESTAMP_BEFORE),
            timestamp_after_max: layers.time_limit(TIMESTAMP_AFTER),
            segment_bytes: layers
                .optional(INTERNAL_SEGMENT_BYTES)
                .unwrap_or_else(|| layers.get(SEGMENT_BYTES)),
            segment_age: layers.millis(SEGMENT_MS),
            segment_jitter: layers.millis(SEGMENT_JITTER),
            delete: layers.lists(CLEANUP_POLICY, "delete"),
            retention: layers.time_limit(RETENTION_MS),
            retention_bytes: layers.limit(RETENTION_BYTES),
            compact: layers.lists(CLEANUP_POLICY, "compact"),
            delete_retention: layers.millis(DELETE_RETENTION),
            min_compaction_lag: layers.millis(MIN_COMPACTION_LAG),
            max_compaction_lag: layers.time_limit(MAX_COMPACTION_LAG),
            min_cleanable_dirty_ratio: layers.get(DIRTY_RATIO),
        }
    }

    /// `min.insync.replicas` for a partition with this many replicas.
    pub fn min_insync_replicas(&self, replicas: usize) -> usize {
        self.explicit_min_insync_replicas.unwrap_or_else(|| default_min_insync_replicas(replicas))
    }
}

/// A majority of three or more replicas, otherwise 1.
pub fn default_min_insync_replicas(replicas: usize) -> usize {
    if replicas >= 3 { replicas / 2 + 1 } else { 1 }
}

/// The replicas of a topic that a replication throttle applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThrottledReplicas {
    All,
    /// By partition index and node.
    Listed(BTreeSet<(i32, NodeId)>),
}

impl ThrottledReplicas {
    fn parse(items: &[String]) -> Self {
        let replica = |item: &String| {
            let (partition, node) = item.split_once(':')?;
            Some((partition.parse().ok()?, NodeId(node.parse().ok()?)))
        };
        if items == ["*"] { Self::All } else { Self::Listed(items.iter().filter_map(replica).collect()) }
    }

    pub fn contains(&self, partition: i32, node: NodeId) -> bool {
        match self {
            Self::All => true,
            Self::Listed(replicas) => replicas.contains(&(partition, node)),
        }
    }
}

impl Default for TopicConfig {
    fn default() -> Self {
        Self::clone(&super::Settings::default().topic_defaults)
    }
}
