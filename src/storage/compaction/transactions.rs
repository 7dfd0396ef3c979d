//! What a pass knows of transactions. It stays below the last stable offset, so all that it meets have ended.
//!
//! Aborted records go at once. A marker stays for as long as any record of its transaction does, and then like a
//! tombstone, so that a slow reader who has seen those records still learns how they ended.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use crate::storage::Abort;
use crate::types::{Offset, ProducerId};
use crate::wire::Header;

/// Each producer's aborted transactions among the dirty records, in order.
#[derive(Default)]
pub struct Aborted(HashMap<ProducerId, Vec<Range<Offset>>>);

impl Aborted {
    pub fn new(aborts: Vec<Abort>) -> Self {
        let mut all = Self::default();
        aborts.into_iter().for_each(|it| all.0.entry(it.producer).or_default().push(it.first..it.marker));
        all
    }

    pub fn holds(&self, batch: Header) -> bool {
        let (base, spans) =
            (batch.base_offset(), self.0.get(&batch.producer_id()).map_or(&[][..], Vec::as_slice));
        spans.get(spans.partition_point(|span| span.end <= base)).is_some_and(|span| span.contains(&base))
    }
}

pub struct Markers {
    /// Only those below this may go. The index of aborts must not name a marker that is gone.
    pub removable_below: Offset,
    /// The producers of which a record was kept since their last marker.
    pub needed_by: HashSet<ProducerId>,
}
