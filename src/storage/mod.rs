//! Partition logs on disk: segments, the journal, checkpoints, recovery, retention and compaction.
//!
//! A [`Store`] holds one shard's logs. It writes small appends of all of them to one journal, and large ones straight
//! to their segments. [`recover`] joins the two after a crash. `docs/storage.md` describes the files.

mod aborts;
mod checkpoint;
mod commit;
mod compaction;
mod directory;
mod disk;
mod epochs;
mod facts;
mod files;
mod index;
mod inspect;
mod journal;
mod layout;
mod limits;
mod log;
mod producers;
mod read;
mod read_only_disk;
mod recovery;
mod repair;
mod retention;
mod room;
mod sealed_file;
mod seek;
mod segment;
mod store;
mod stretches;
mod tail;
mod times;
mod transactions;
mod truncation;
mod upkeep;
mod writeback;

#[cfg(any(test, fuzzing))]
pub(crate) mod sim_disk;
#[cfg(any(test, fuzzing))]
pub(crate) mod tests;

pub use aborts::Abort;
pub use commit::{Append, Rolling};
pub use compaction::{Compacted, Compaction};
pub use directory::{DataDirectory, Identity, StoppedDirectory, Unopened};
pub use disk::{Disk, HostDisk};
pub use index::Index;
pub use inspect::{InspectedLog, InspectedSegment, Inspection, inspect};
#[cfg(test)]
pub(crate) use layout::{PARTITIONS, partition_folder};
pub use limits::Limits;
pub use log::Log;
pub use producers::{ProducerSummary, Sequenced, Standing};
pub use read::{FileRange, ReadLimits, Records};
pub use read_only_disk::ReadOnlyDisk;
pub use recovery::{Share, recover};
pub use retention::Retention;
pub use store::Store;
#[cfg(any(test, fuzzing))]
pub(crate) use tests::fuzz;
