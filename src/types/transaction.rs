//! The words of transactions.

use serde::{Deserialize, Serialize};

use super::ProducerId;

/// One incarnation of a producer. A higher epoch fences the lower ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
}

impl Producer {
    pub const NONE: Self = Self { id: ProducerId::NONE, epoch: -1 };

    pub fn new(id: impl Into<i64>, epoch: i16) -> Self {
        Self { id: ProducerId(id.into()), epoch }
    }
}

/// How a transaction ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Abort,
    Commit,
}

impl Verdict {
    pub fn from_wire(committed: bool) -> Self {
        if committed { Self::Commit } else { Self::Abort }
    }
}

/// Which of Kafka's two protocols for transactions a request follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TxnProtocol {
    /// The client adds each partition before it writes there, and keeps its epoch.
    Old,
    /// KIP-890's second version: a write adds its partition, and every transaction has an epoch of its own.
    V2,
}

impl TxnProtocol {
    /// For a request whose versions from `v2_since` on follow the second protocol.
    pub fn of(version: i16, v2_since: i16) -> Self {
        if version >= v2_since { Self::V2 } else { Self::Old }
    }
}
