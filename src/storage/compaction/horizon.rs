//! Kafka's delete horizon, the time from which a batch's tombstones may go.
//!
//! A flag says that the batch's base timestamp holds it. The records' timestamps are deltas from that, as ever.

use crate::types::Timestamp;
use crate::wire::{BatchBuilder, Header};

const FLAGS_AT: usize = 22;
const BASE_TIMESTAMP_AT: usize = 27;
const LOG_APPEND_TIME: u8 = 0x08;
const DELETE_HORIZON: u8 = 0x40;

pub fn of(batch: Header) -> Option<Timestamp> {
    batch.has_delete_horizon().then(|| batch.base_timestamp())
}

/// Starts a thinned copy of a batch that has this horizon.
pub fn copy_with(batch: Header, horizon: Timestamp) -> BatchBuilder {
    copy(batch, batch.bytes()[FLAGS_AT] | DELETE_HORIZON, horizon)
}

/// Starts a copy of a marker that has a horizon and must not.
pub fn copy_without(batch: Header) -> BatchBuilder {
    copy(batch, batch.bytes()[FLAGS_AT] & !DELETE_HORIZON, batch.max_timestamp())
}

/// Starts a copy that will stay empty. It has no time of any kind, so no search by time ends at it.
pub fn copy_without_times(batch: Header) -> BatchBuilder {
    copy(batch, batch.bytes()[FLAGS_AT] & !(DELETE_HORIZON | LOG_APPEND_TIME), Timestamp::NONE)
}

fn copy(batch: Header, flags: u8, base_timestamp: Timestamp) -> BatchBuilder {
    let mut header = *batch.bytes();
    header[FLAGS_AT] = flags;
    header[BASE_TIMESTAMP_AT..][..8].copy_from_slice(&base_timestamp.0.to_be_bytes());
    BatchBuilder::like(Header::parse(&header).expect("neither field decides whether a header parses"))
}
