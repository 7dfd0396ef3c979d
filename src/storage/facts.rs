//! What a log knows beyond its batches, and the form in which a checkpoint saves it.

use serde::{Deserialize, Serialize};

use super::epochs::Epochs;
use super::layout::SegmentName;
use super::producers::{Producers, Turn};
use super::segment::Summary;
use super::transactions::Transactions;
use crate::types::{Offset, PartitionId, Timestamp};
use crate::wire::{Batch, Marker};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    pub start: Offset,
    pub end: Offset,
    pub watermark: Offset,
    /// Compaction has left at most one record of each key below this.
    pub first_dirty: Offset,
    /// The end of the last batch that came with a gap before it, which another replica's compaction left.
    pub gaps_below: Offset,
    pub producers: Producers,
    pub transactions: Transactions,
    pub epochs: Epochs,
    pub damage: Option<Damage>,
}

impl Facts {
    pub fn empty(at: Offset) -> Self {
        Self { start: at, end: at, watermark: at, ..Self::default() }
    }

    pub fn note(&mut self, batch: Batch, now: Timestamp, tentative: bool) {
        let header = batch.header();
        if header.base_offset() > self.end {
            self.gaps_below = header.next_offset();
        }
        self.epochs.note(header.leader_epoch(), self.end, header.base_offset());
        self.end = header.next_offset();
        let turn = self.producers.note(header, now, tentative);
        if header.is_transactional() {
            self.note_transactional(batch, turn);
        }
    }

    fn note_transactional(&mut self, batch: Batch, turn: Option<Turn>) {
        let marker = Marker::read(batch);
        marker.inspect(|&marker| self.producers.note_marker(marker));
        match turn {
            Some(Turn::Begins(first)) => self.transactions.begin(first),
            Some(Turn::Ends(first)) => {
                self.transactions.end(first, batch.header(), marker.map(|it| it.verdict))
            }
            None => {}
        }
    }

    /// The end of what is committed and holds no open transaction.
    pub fn stable(&self) -> Offset {
        self.transactions
            .first_unstable()
            .map_or(self.watermark, |first| first.max(self.start).min(self.watermark))
    }

    /// Says whether the watermark has moved.
    pub fn raise_watermark(&mut self, offset: Offset) -> bool {
        let moves = offset > self.watermark;
        if moves {
            self.watermark = offset;
            self.producers.confirm_below(offset);
            self.transactions.confirm_below(offset);
        }
        moves
    }
}

/// Why a log is offline. Its files stay as they were found.
#[derive(Clone, Serialize, Deserialize)]
pub struct Damage {
    pub cause: String,
    /// The log is whole again if its files reach this offset.
    pub needed: Offset,
}

/// A log at one synced offset. The last segment is the active one, and has no file while it is empty.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedLog {
    pub id: PartitionId,
    pub facts: Facts,
    pub segments: Vec<Summary>,
}

impl SavedLog {
    pub fn empty(id: PartitionId, at: Offset) -> Self {
        Self { id, facts: Facts::empty(at), segments: vec![Summary::empty(SegmentName::first(at))] }
    }

    pub fn active(&mut self) -> &mut Summary {
        self.segments.last_mut().expect("a log has an active segment")
    }
}
