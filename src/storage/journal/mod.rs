//! The journal: one sequence of rounds for all the small appends of a shard.
//!
//! Its files are filled with zeros once and then recycled, so a sync changes no file-system metadata. Rounds carry
//! the generation of the run that wrote them and a sequence number, which tell them from a file's earlier content.

mod reader;
mod round;
mod writer;

pub use reader::{Surveyed, read_journal, survey};
#[cfg(any(test, fuzzing))]
pub use round::reseal_rounds;
pub use round::{Entry, EntryKind, RoundBuilder};
pub use writer::{Journal, JournalFile};
