//! The named loads that brokers are compared on.

use super::Shape;
use crate::client::{Acks, Protocol};
use crate::wire::Codec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Workload {
    /// Batches of small records
    #[value(alias = "produce")]
    Seed,
    /// Half a megabyte in each request
    Bulk,
    /// One record in each request, from many connections
    Single,
    /// Tiny batches spread over 1,000 partitions
    Keyed,
    /// Small batches that are synced to disk
    Synced,
    /// Batches compressed with lz4
    Lz4,
    /// Batches compressed with zstd
    Zstd,
    /// Four consumers follow the producers
    Fanout,
    /// Three consumers read back what `seed` wrote
    #[value(alias = "consume")]
    Replay,
    /// A request each millisecond, and a consumer that waits for it
    Latency,
    /// Large batches to three replicas
    Replicated,
    /// Tiny batches to three replicas of 300 partitions
    ReplicatedKeyed,
    /// Records on a million keys, to a compacted topic
    Compaction,
    /// 50 groups commit offsets
    Commits,
    /// 16 producers commit small transactions
    Transactions,
    /// 200 members join a group in the classic protocol
    Rebalance,
    /// 200 members join a group in the consumer protocol
    RebalanceConsumer,
    /// One record to each partition, tried until all have taken it
    Probe,
}

/// What a workload does, and so what its report counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Produce,
    Consume,
    Latency,
    Commits,
    Transactions,
    Rebalance(Protocol),
    Probe,
}

impl Workload {
    pub fn kind(self) -> Kind {
        match self {
            Self::Replay => Kind::Consume,
            Self::Latency => Kind::Latency,
            Self::Commits => Kind::Commits,
            Self::Transactions => Kind::Transactions,
            Self::Rebalance => Kind::Rebalance(Protocol::Classic),
            Self::RebalanceConsumer => Kind::Rebalance(Protocol::Consumer),
            Self::Probe => Kind::Probe,
            _ => Kind::Produce,
        }
    }

    pub fn shape(self) -> Shape {
        let plain = |partitions, connections, [batches, batch_records, record_bytes]: [u32; 3]| Shape {
            partitions,
            connections,
            batches,
            batch_records,
            record_bytes,
            keys: 0,
            acks: Acks::All,
            compression: Codec::None,
            consumers: 0,
            shared: false,
            rate: None,
            threads: 1,
        };
        match self {
            Self::Seed => Shape { acks: Acks::Leader, ..plain(6, 3, [6, 75, 100]) },
            Self::Bulk => Shape { acks: Acks::Leader, ..plain(6, 3, [2, 250, 1000]) },
            Self::Single => plain(16, 64, [1, 1, 200]),
            Self::Keyed => plain(1000, 50, [50, 2, 200]),
            Self::Synced => plain(100, 50, [10, 4, 500]),
            Self::Lz4 => Shape { compression: Codec::Lz4, ..plain(6, 3, [6, 100, 300]) },
            Self::Zstd => Shape { compression: Codec::Zstd, ..plain(6, 3, [6, 100, 300]) },
            Self::Fanout => Shape { consumers: 4, ..plain(30, 6, [5, 8, 500]) },
            Self::Replay => Shape { consumers: 3, ..Self::Seed.shape() },
            Self::Latency => Shape { consumers: 1, rate: Some(24_000), ..plain(6, 1, [6, 4, 1000]) },
            Self::Replicated => plain(6, 3, [2, 580, 100]),
            Self::ReplicatedKeyed => plain(300, 48, [20, 2, 200]),
            Self::Compaction => Shape { keys: 1_000_000, acks: Acks::Leader, ..plain(1, 1, [1, 1000, 200]) },
            Self::Transactions => plain(16, 16, [4, 10, 200]),
            Self::Commits => plain(100, 50, [10, 1, 0]),
            Self::Rebalance | Self::RebalanceConsumer => plain(1000, 200, [1, 1, 0]),
            Self::Probe => plain(500, 1, [1, 1, 200]),
        }
    }

    /// The replicas of a topic that is made for this workload, unless the broker's default will do.
    pub fn replicas(self) -> Option<i16> {
        matches!(self, Self::Replicated | Self::ReplicatedKeyed).then_some(3)
    }

    /// The settings of a topic that is made for this workload.
    pub fn topic_settings(self) -> Vec<(String, String)> {
        match self {
            Self::Synced => vec![("flush.messages".to_owned(), "1".to_owned())],
            Self::Compaction => vec![("cleanup.policy".to_owned(), "compact".to_owned())],
            _ => Vec::new(),
        }
    }
}
