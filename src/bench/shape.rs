//! The shape of a load, and its limits.

use serde::{Serialize, Serializer};

use crate::client::Acks;
use crate::types::Failure;
use crate::wire::Codec;

const MAX_CONNECTIONS: u32 = 10_000;
const MAX_THREADS: u32 = 256;
const MAX_CONSUMERS: u32 = 1_000;
/// Within the 100 MiB that brokers accept in one request.
const MAX_REQUEST_BYTES: u128 = 96 << 20;
/// For the requests of all connections together, which stay in memory.
const MAX_TOTAL_BYTES: u128 = 4 << 30;
/// More than a record adds to its value.
const RECORD_OVERHEAD: u128 = 24;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Shape {
    pub partitions: u32,
    /// Producers, committers or members, each with a connection to one broker.
    pub connections: u32,
    /// In each request, each for another partition.
    pub batches: u32,
    pub batch_records: u32,
    pub record_bytes: u32,
    /// How many different keys the records have, at random. With 0 they have none.
    pub keys: u32,
    pub acks: Acks,
    #[serde(serialize_with = "by_name")]
    pub compression: Codec,
    pub consumers: u32,
    /// The consumers divide the partitions, as one group's members do. Otherwise each reads them all.
    pub shared: bool,
    /// Records a second from all connections together. With none, as many as the broker takes.
    pub rate: Option<u32>,
    /// The connections that write or commit are spread over this many, and so are the consumers.
    pub threads: u32,
}

fn by_name<S: Serializer>(codec: &Codec, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(codec.name())
}

impl Shape {
    /// How often each record is read.
    pub fn readings(&self) -> u32 {
        if self.shared { self.consumers.min(1) } else { self.consumers }
    }

    /// Whether the consumer with this number reads this partition.
    pub fn reads(&self, consumer: u32, index: i32) -> bool {
        !self.shared || index.unsigned_abs() % self.consumers == consumer
    }

    pub fn check(&self) -> Result<(), Failure> {
        if self.keys > 0 && self.compression != Codec::None {
            return Err(Failure::new("keys are patched into each request, so it cannot be compressed")
                .help("pass --keys 0, or leave out --compression"));
        }
        let records = u128::from(self.batches.min(self.partitions)) * u128::from(self.batch_records);
        let request = records * (u128::from(self.record_bytes) + RECORD_OVERHEAD);
        let limits = [
            ("connections", self.connections.into(), MAX_CONNECTIONS.into()),
            ("threads", self.threads.into(), MAX_THREADS.into()),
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
