//! Compaction, which keeps the last record of every key.
//!
//! A pass reads the dirty records once to learn their keys. It then writes what is left of the log to new files,
//! syncs them and swaps them in, oldest first. A checkpoint makes the swap durable, and only then are the old files
//! removed. So after a crash the log is the old one or the new one, and recovery deletes the other's files.
//!
//! Passes run in the store's own task, one at a time. A caller that goes away cannot leave one half done.

mod keys;
mod pass;
mod plan;
mod scan;
mod sieve;
mod swap;
mod table;
mod transactions;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use self::pass::Pass;
pub(super) use self::swap::Cleaning;
use super::{Disk, Log, Rolling, Store};
use crate::runtime::Condition;
use crate::types::{PartitionId, Timestamp};

/// A topic's settings for compaction. Ages are by the time of the append, whatever the records' timestamps.
#[derive(Clone, Copy)]
pub struct Compaction {
    /// `segment.bytes` bounds a merged segment. With `also_deletes`, so does `segment.ms`.
    pub rolling: Rolling,
    /// The policy is `compact,delete`, so merging must not hold old records back from retention.
    pub also_deletes: bool,
    pub delete_retention: Duration,
    pub min_lag: Duration,
    pub max_lag: Option<Duration>,
    pub min_dirty_ratio: f64,
    /// A replica is behind. It may hold a transaction's records, and still need the marker.
    pub keeps_markers: bool,
}

/// What one pass did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compacted {
    /// The records that were cleaned for the first time.
    pub records: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    /// The size of the segments that were replaced.
    pub bytes_replaced: u64,
    /// What the keys took at the end.
    pub memory: usize,
    /// Dirty records are left: the memory was full, or the log was trimmed or deleted under the pass.
    pub partial: bool,
}

struct Request<D: Disk> {
    log: Rc<Log<D>>,
    policy: Compaction,
    memory: usize,
    now: Timestamp,
    outcome: Cell<Option<io::Result<Compacted>>>,
}

pub(super) struct Compactions<D: Disk> {
    requests: RefCell<VecDeque<Rc<Request<D>>>>,
    /// How many files this start has named.
    revisions: Cell<u64>,
    current: Cell<Option<PartitionId>>,
    progress: Condition,
}

impl<D: Disk> Default for Compactions<D> {
    fn default() -> Self {
        let (requests, revisions, current, progress) = Default::default();
        Self { requests, revisions, current, progress }
    }
}

impl<D: Disk> Store<D> {
    /// Runs one pass over `log`, with `memory` bytes for its keys. Dropping the future ends the pass.
    ///
    /// After an error the log is whole, and [`Store::compaction_urgency`] passes it over: for a minute, or after
    /// damage for as long as the damaged segment is in the log.
    pub async fn compact(
        &self,
        log: &Rc<Log<D>>,
        policy: &Compaction,
        memory: usize,
        now: Timestamp,
    ) -> io::Result<Compacted> {
        let Compactions { requests, progress, .. } = &self.compactions;
        let outcome = Cell::new(None);
        let request = Rc::new(Request { log: log.clone(), policy: *policy, memory, now, outcome });
        requests.borrow_mut().push_back(request.clone());
        progress.notify();
        self.unless_failed(progress.until_some(|| request.outcome.take())).await
    }

    pub(super) async fn run_compactions(&self) {
        let Compactions { requests, current, progress, .. } = &self.compactions;
        loop {
            let request = progress.until_some(|| requests.borrow_mut().pop_front()).await;
            current.set(Some(request.log.id));
            request.outcome.set(Some(Box::pin(Pass::new(self, &request).run()).await));
            current.set(None);
            progress.notify();
        }
    }

    pub(super) fn is_compacting(&self, log: &Log<D>) -> bool {
        self.compactions.current.get() == Some(log.id)
    }

    /// A revision that no file has had. A start's number is durable before it serves, so a crash reuses none.
    pub(super) fn next_revision(&self) -> u64 {
        self.compactions.revisions.update(|count| count + 1);
        (self.run.number << 32) + self.compactions.revisions.get()
    }
}
