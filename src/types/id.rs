//! Random 128-bit ids, written as Kafka writes them: 22 characters of URL-safe base64.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub Uuid);

        impl $name {
            pub fn random() -> Self {
                Self(random_uuid())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&BASE64_URL_SAFE_NO_PAD.encode(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                parse_uuid(text).map(Self).ok_or_else(|| format!("{text:?} is not an id of 22 base64 characters"))
            }
        }
    };
}

id! {
    /// A cluster, for as long as its metadata lives.
    ClusterId
}
id! {
    /// A data directory. A wiped disk gets a new one.
    DirectoryId
}
id! {
    /// A topic. One that is deleted and made again gets a new id.
    TopicId
}

/// Skips ids that start with a dash, which command lines would take for a flag.
fn random_uuid() -> Uuid {
    loop {
        let id = Uuid::new_v4();
        if !BASE64_URL_SAFE_NO_PAD.encode(id).starts_with('-') {
            return id;
        }
    }
}

fn parse_uuid(text: &str) -> Option<Uuid> {
    Uuid::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()
}

/// One partition of one topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: i32,
}

impl PartitionId {
    /// Which of `shards` owns this partition. A topic's partitions go round the shards from a random start.
    pub fn shard(self, shards: usize) -> usize {
        let start = self.topic.0.as_fields().0 as usize;
        (start + self.index.unsigned_abs() as usize) % shards
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}
