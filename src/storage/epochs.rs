//! Where each leader's records begin in a log.

use serde::{Deserialize, Serialize};

use crate::types::{LeaderEpoch, Offset};

/// Epochs that wrote at least a batch, oldest first, each with its first offset.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub fn note(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if self.0.last().is_none_or(|&(last, _)| epoch > last) {
            self.0.push((epoch, offset));
        }
    }

    /// The latest epoch up to `asked`, and where it ends. An epoch from before the log's first ends where that begins.
    pub fn end_of(&self, asked: LeaderEpoch, log_end: Offset) -> (LeaderEpoch, Offset) {
        let (known, later) = self.0.split_at(self.0.partition_point(|&(epoch, _)| epoch <= asked));
        (known.last().map_or(asked, |&(epoch, _)| epoch), later.first().map_or(log_end, |&(_, start)| start))
    }

    /// The epoch that wrote `offset`.
    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0.iter().rfind(|&&(_, start)| start <= offset).map(|&(epoch, _)| epoch)
    }

    pub fn last(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|&(epoch, _)| epoch)
    }

    pub fn cut(&mut self, log_end: Offset) {
        self.0.retain(|&(_, start)| start < log_end);
    }

    pub fn forget_before(&mut self, log_start: Offset) {
        let begun = self.0.partition_point(|&(_, start)| start <= log_start);
        self.0.drain(..begun.saturating_sub(1));
        if let Some((_, start)) = self.0.first_mut() {
            *start = log_start.max(*start);
        }
    }
}
