//! What a log knows of transactions: how far it is stable, and which were aborted.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::aborts::{Abort, Aborts};
use crate::types::{Offset, Verdict};
use crate::wire::Header;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Transactions {
    /// Where each transaction begins that has no marker below the watermark.
    unstable: BTreeSet<Offset>,
    /// Those of them that have one above it: the marker's offset, and their first.
    ending: VecDeque<(Offset, Offset)>,
    pub aborts: Aborts,
}

impl Transactions {
    pub fn first_unstable(&self) -> Option<Offset> {
        self.unstable.first().copied()
    }

    pub fn begin(&mut self, first: Offset) {
        self.unstable.insert(first);
    }

    pub fn unstable(&self) -> usize {
        self.unstable.len()
    }

    /// A marker whose verdict cannot be read commits nothing.
    pub fn end(&mut self, first: Offset, marker: Header, verdict: Option<Verdict>) {
        let (producer, marker) = (marker.producer_id(), marker.base_offset());
        self.ending.push_back((marker, first));
        if verdict != Some(Verdict::Commit) {
            self.aborts.push(Abort {
                producer,
                first,
                marker,
                stable: self.first_unstable().unwrap_or(first),
            });
        }
    }

    pub fn confirm_below(&mut self, watermark: Offset) {
        while let Some((_, first)) = self.ending.pop_front_if(|(marker, _)| *marker < watermark) {
            self.unstable.remove(&first);
        }
    }

    /// Follows a truncation, after which the transactions that begin at `open` have no marker.
    pub fn cut(&mut self, end: Offset, open: impl Iterator<Item = Offset>) {
        self.ending.retain(|(marker, _)| *marker < end);
        self.unstable = open.chain(self.ending.iter().map(|(_, first)| *first)).collect();
        self.aborts.cut(end);
    }
}
