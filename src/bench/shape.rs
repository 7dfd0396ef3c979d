//! The shape of a load, and the named ones that brokers are compared on.

use serde::{Serialize, Serializer};

use crate::client::Acks;
use crate::types::Failure;
use crate::wire::Codec;

const MAX_CONNECTIONS: u32 = 10_000;
const MAX_CONSUMERS: u32 = 1_000;
/// Within the 100 MiB that brokers accept in one request.
const MAX_REQUEST_BYTES: u128 = 96 << 20;
/// For the requests of all connections together, which stay in memory.
const MAX_TOTAL_BYTES: u128 = 4 << 30;
/// More than a record adds to its value.
const RECORD_OVERHEAD: u128 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Workload {
    /// Batches of small records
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
    Replay,
    /// A request each millisecond, and a consumer that waits for it
    Latency,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Shape {
    pub partitions: u32,
    /// Producers, each with a connection to one broker.
    pub connections: u32,
    /// In each request, each for another partition.
    pub batches: u32,
    pub batch_records: u32,
    pub record_bytes: u32,
    pub acks: Acks,
    #[serde(serialize_with = "by_name")]
    pub compression: Codec,
    /// Each reads every partition.
    pub consumers: u32,
    /// Records a second from all connections together. With none, as many as the broker takes.
    pub rate: Option<u32>,
}

fn by_name<S: Serializer>(codec: &Codec, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(codec.name())
}

impl Workload {
    pub fn shape(self) -> Shape {
        let plain = |partitions, connections, [batches, batch_records, record_bytes]: [u32; 3]| Shape {
            partitions,
            connections,
            batches,
            batch_records,
            record_bytes,
            acks: Acks::All,
            compression: Codec::None,
            consumers: 0,
            rate: None,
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
        }
    }

    /// The settings of a topic that is made for this workload.
    pub fn topic_settings(self) -> Vec<(String, String)> {
        match self {
            Self::Synced => vec![("flush.messages".to_owned(), "1".to_owned())],
            _ => Vec::new(),
        }
    }
}

impl Shape {
    pub fn check(&self) -> Result<(), Failure> {
        let records = u128::from(self.batches.min(self.partitions)) * u128::from(self.batch_records);
        let request = records * (u128::from(self.record_bytes) + RECORD_OVERHEAD);
        let limits = [
            ("connections", self.connections.into(), MAX_CONNECTIONS.into()),
            ("consumers", self.consumers.into(), MAX_CONSUMERS.into()),
            ("bytes in a request", request, MAX_REQUEST_BYTES),
            (
                "bytes in the requests of all connections",
                request * u128::from(self.connections),
                MAX_TOTAL_BYTES,
            ),
        ];
        match limits.into_iter().find(|(_, asked, limit)| asked > limit) {
            Some((what, asked, limit)) => {
                Err(Failure::new(format!("{asked} {what} are too many: the limit is {limit}")))
            }
            None => Ok(()),
        }
    }
}
