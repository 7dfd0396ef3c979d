//! What the coordinators of groups and of transactions share: their records' encoding, their timers and their clock.
//!
//! Each is a state machine over one partition of an internal topic, with no I/O or clock of its own.

mod codec;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod pattern;
mod records;
mod timers;

use std::time::{Duration, Instant};

pub(crate) use codec::{Parsed, Reader, Writer};
use kafka_protocol::protocol::StrBytes;
pub use pattern::compile_pattern;
pub use records::{BadRecord, Records, Replay};
pub(crate) use timers::Timers;

use crate::types::Timestamp;

/// The longest id of a group, member, instance, rack or transactional producer, in bytes.
pub const MAX_NAME_BYTES: usize = 1024;

/// One moment on both clocks. Timeouts run on the steady one, and records carry the other.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub wall: Timestamp,
}

pub(crate) type Name = StrBytes;

/// These iterate in an order that depends only on their history, so that a seed replays a simulation.
pub(crate) type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
pub(crate) type Set<K> = indexmap::IndexSet<K, foldhash::fast::RandomState>;

/// Copies text that is to be kept. A slice of a request would pin the request's whole buffer.
pub(crate) fn own(text: &str) -> Name {
    if text.is_empty() { Name::new() } else { text.to_owned().into() }
}

pub(crate) fn millis(timeout_ms: i32) -> Duration {
    Duration::from_millis(timeout_ms.try_into().unwrap_or(0))
}

/// The partition that holds a group or a transactional id. It follows Java's string hash, as Kafka does.
pub fn partition_for(id: &str, partitions: i32) -> i32 {
    let hash = id.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) % partitions.max(1)
}
