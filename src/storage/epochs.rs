//! Where each leader's records begin in a log.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::types::{LeaderEpoch, Offset};

/// Epochs that wrote at least a batch, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Epochs(Vec<Epoch>);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Epoch {
    number: LeaderEpoch,
    /// The end of the batch before its first. A copy of a compacted log cannot tell which epoch wrote a gap.
    follows: Offset,
    first: Offset,
}

impl Epochs {
    pub fn note(&mut self, number: LeaderEpoch, follows: Offset, first: Offset) {
        if self.last().is_none_or(|last| number > last) {
            self.0.push(Epoch { number, follows, first });
        }
    }

    /// The latest epoch up to `asked`, and the earliest and the latest place at which it may end. An epoch from before
    /// the log's first ends where that begins.
    pub fn end_of(&self, asked: LeaderEpoch, log_end: Offset) -> (LeaderEpoch, RangeInclusive<Offset>) {
        let (known, later) = self.0.split_at(self.0.partition_point(|epoch| epoch.number <= asked));
        let ends = later.first().map_or(log_end..=log_end, |next| next.follows..=next.first);
        (known.last().map_or(asked, |epoch| epoch.number), ends)
    }

    /// The epoch that wrote `offset`.
    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0.iter().rfind(|epoch| epoch.follows <= offset).map(|epoch| epoch.number)
    }

    pub fn last(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|epoch| epoch.number)
    }

    pub fn cut(&mut self, log_end: Offset) {
        self.0.retain(|epoch| epoch.first < log_end);
    }

    pub fn forget_before(&mut self, log_start: Offset) {
        let begun = self.0.partition_point(|epoch| epoch.first <= log_start);
        self.0.drain(..begun.saturating_sub(1));
        if let Some(oldest) = self.0.first_mut() {
            (oldest.follows, oldest.first) = (log_start.max(oldest.follows), log_start.max(oldest.first));
        }
    }
}
