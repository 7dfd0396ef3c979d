//! Which segments of a log a pass may touch, and whether one is worth it. Nothing here reads a file.

use std::rc::Rc;

use super::Compaction;
use crate::storage::log::LogState;
use crate::storage::segment::{Segment, Summary};
use crate::storage::{Disk, Log, Store};
use crate::types::Timestamp;

impl Compaction {
    pub(super) fn is_overdue(&self, segment: &Summary, now: Timestamp) -> bool {
        segment.size > 0 && self.max_lag.is_some_and(|lag| now.since(segment.first_append) > lag)
    }
}

impl Summary {
    pub(super) fn has_expired_tombstones(&self, now: Timestamp) -> bool {
        self.first_horizon.is_some_and(|horizon| horizon <= now)
    }
}

impl<D: Disk> LogState<D> {
    /// The sealed segments from the log's start that are below the watermark and old enough, or that a pass has been in before.
    pub(super) fn cleanable(
        &self,
        policy: &Compaction,
        now: Timestamp,
    ) -> impl Iterator<Item = &Rc<Segment<D>>> {
        self.sealed[self.trimmed_segments(self.facts.start)..].iter().take_while(move |segment| {
            let summary = &segment.state.borrow().summary;
            let ripe = summary.end <= self.facts.stable() && now.since(summary.last_append) >= policy.min_lag;
            ripe || summary.name.base < self.facts.first_dirty
        })
    }

    pub(in crate::storage) fn is_online(&self) -> bool {
        self.facts.damage.is_none() && !self.is_removed()
    }
}

impl<D: Disk> Store<D> {
    /// How much `log` needs a pass, if it does: its dirty ratio, plus one if a record is past the maximum lag.
    pub fn compaction_urgency(&self, log: &Log<D>, policy: &Compaction, now: Timestamp) -> Option<f64> {
        let state = log.state.borrow();
        if !state.is_online() || state.cleaning.is_paused(state.facts.start, now) {
            return None;
        }
        let mut overdue = policy.is_overdue(&state.active.state.borrow().summary, now);
        let (mut dirty, mut all, mut expired_tombstones) = (0, 0, false);
        for segment in state.cleanable(policy, now) {
            let summary = &segment.state.borrow().summary;
            all += u64::from(summary.size);
            expired_tombstones |= summary.has_expired_tombstones(now);
            if summary.end > state.facts.first_dirty {
                dirty += u64::from(summary.size);
                overdue |= policy.is_overdue(summary, now);
            }
        }
        let ratio = dirty as f64 / all.max(1) as f64;
        let due = overdue || expired_tombstones || ratio > policy.min_dirty_ratio;
        due.then_some(ratio + f64::from(overdue))
    }
}
