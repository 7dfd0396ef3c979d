//! Drops the oldest records of a log.
//!
//! The log's start moves at once. The next checkpoint makes that durable, and only then are files removed, so
//! neither a crash nor the journal brings the records back.

use std::rc::Rc;
use std::time::Duration;

use super::log::LogState;
use super::segment::Segment;
use super::{Disk, Log, Store};
use crate::types::{Offset, Timestamp};

/// How much of a log is kept at least. `None` is no limit.
#[derive(Clone, Copy)]
pub struct Retention {
    pub age: Option<Duration>,
    pub bytes: Option<u64>,
}

impl<D: Disk> Store<D> {
    /// Drops the segments that `retention` does not keep, the active one too. Says whether a checkpoint must follow.
    pub fn expire(&self, log: &Rc<Log<D>>, retention: Retention, now: Timestamp) -> bool {
        let mut left = log.size();
        let expired = |segment: &&Rc<Segment<D>>| {
            let summary = &segment.state.borrow().summary;
            let newest = if summary.latest.0 >= 0 { summary.latest } else { summary.last_append };
            left -= u64::from(summary.size);
            let too_old = retention.age.is_some_and(|age| now.since(newest) > age);
            summary.end <= log.watermark() && (too_old || retention.bytes.is_some_and(|bytes| left >= bytes))
        };
        let start = log.state.borrow().segments().take_while(expired).last().map(|segment| segment.end());
        start.is_some_and(|start| self.trim(log, start))
    }

    /// Moves the log's start up to `start`, at most to the watermark. Says whether a checkpoint must follow.
    pub fn trim(&self, log: &Rc<Log<D>>, start: Offset) -> bool {
        let start = start.min(log.watermark());
        // The files of a damaged log stay as they were found.
        if start <= log.start() || log.damage().is_some() {
            return false;
        }
        if start == log.end() && log.state.borrow().active.size() > 0 {
            self.roll(log);
        }
        let mut state = log.state.borrow_mut();
        state.facts.start = start;
        state.facts.epochs.forget_before(start);
        state.wake_watchers();
        true
    }
}

impl<D: Disk> LogState<D> {
    /// How many sealed segments lie wholly below `start`.
    pub fn trimmed_segments(&self, start: Offset) -> usize {
        self.sealed.partition_point(|segment| segment.end() <= start)
    }

    /// Takes those segments out. Until a checkpoint holds `start`, recovery and so every sync still needs them.
    pub fn take_trimmed(&mut self, start: Offset) -> Vec<Rc<Segment<D>>> {
        let count = self.trimmed_segments(start);
        self.checkpointed_segments = self.checkpointed_segments.saturating_sub(count);
        self.sealed.drain(..count).collect()
    }
}
