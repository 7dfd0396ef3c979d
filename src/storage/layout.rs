//! The names of the files in a data directory.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::types::{Offset, PartitionId};

pub const PARTITIONS: &str = "partitions";
pub const JOURNAL: &str = "journal";
pub const CHECKPOINTS: &str = "checkpoints";

pub fn partition_folder(id: PartitionId) -> PathBuf {
    Path::new(PARTITIONS).join(id.to_string())
}

/// The file that an operator makes to give up a damaged partition's records.
pub fn discard_marker(id: PartitionId) -> PathBuf {
    partition_folder(id).with_extension("discard")
}

pub fn parse_partition_folder(name: &str) -> Option<PartitionId> {
    let (topic, index) = name.rsplit_once('-')?;
    Some(PartitionId { topic: topic.parse().ok()?, index: index.parse().ok()? })
}

/// Names a segment within its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentName {
    /// The log's end when the segment began. No record in it is below this.
    pub base: Offset,
    /// Zero until the log is first truncated. That, and rewriting a segment, make files of a revision that none has had.
    pub revision: u64,
}

impl SegmentName {
    pub fn first(base: Offset) -> Self {
        Self { base, revision: 0 }
    }

    pub fn log(self, partition: PartitionId) -> PathBuf {
        self.path(partition, "log")
    }

    pub fn index(self, partition: PartitionId) -> PathBuf {
        self.path(partition, "seek")
    }

    fn path(self, partition: PartitionId, extension: &str) -> PathBuf {
        partition_folder(partition).join(match self.revision {
            0 => format!("{:020}.{extension}", self.base.0),
            revision => format!("{:020}.{revision}.{extension}", self.base.0),
        })
    }

    /// The segment that a log file or an index file belongs to.
    pub fn parse(file: &str) -> Option<Self> {
        let stem = file.strip_suffix(".log").or_else(|| file.strip_suffix(".seek"))?;
        let (base, revision) = stem.split_once('.').unwrap_or((stem, "0"));
        Some(Self { base: Offset(base.parse().ok()?), revision: revision.parse().ok()? })
    }
}
