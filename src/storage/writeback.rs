//! Starts writing segments out early, and keeps writers within reach of the disk.
//!
//! The page cache takes gigabytes in a second. On a slow disk, every sync would then wait a minute behind them. So the
//! backlog may be only what the disk has lately taken in two seconds, beyond a fixed allowance.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::segment::Segment;
use super::{Disk, Log, Store};

const ALLOWANCE: u64 = 64 << 20;
const LATELY: Duration = Duration::from_secs(2);

pub(super) struct Writeback<D: Disk> {
    due: RefCell<VecDeque<Stretch<D>>>,
    backlog: Cell<u64>,
    /// The bytes that the disk has taken, fading with their age.
    taken_lately: Cell<u64>,
    last_taken: Cell<Instant>,
}

struct Stretch<D: Disk> {
    segment: Rc<Segment<D>>,
    bytes: Range<u32>,
}

impl<D: Disk> Default for Writeback<D> {
    fn default() -> Self {
        Self {
            due: RefCell::default(),
            backlog: Cell::new(0),
            taken_lately: Cell::new(0),
            last_taken: Instant::now().into(),
        }
    }
}

impl<D: Disk> Writeback<D> {
    pub fn is_behind(&self) -> bool {
        self.backlog.get() > ALLOWANCE + self.taken_lately.get()
    }

    fn note_taken(&self, bytes: u64, now: Instant) {
        let fading = (-(now - self.last_taken.replace(now)).div_duration_f64(LATELY)).exp();
        self.taken_lately.update(|earlier| (earlier as f64 * fading) as u64 + bytes);
        self.backlog.update(|backlog| backlog - bytes);
    }
}

impl<D: Disk> Store<D> {
    /// Queues what has been written to the segment since the last time, if that is enough.
    pub(super) fn queue_writeback(&self, segment: &Rc<Segment<D>>) {
        let (writeback, mut state) = (&self.upkeep.writeback, segment.state.borrow_mut());
        let bytes = state.written_back..state.written;
        if bytes.len() as u64 >= self.files.limits.writeback {
            state.written_back = bytes.end;
            writeback.backlog.update(|backlog| backlog + bytes.len() as u64);
            writeback.due.borrow_mut().push_back(Stretch { segment: segment.clone(), bytes });
            self.upkeep.work.notify();
        }
    }

    pub(super) async fn write_back(&self) {
        let writeback = &self.upkeep.writeback;
        loop {
            let Stretch { segment, bytes } =
                self.upkeep.work.until_some(|| writeback.due.borrow_mut().pop_front()).await;
            let is_active = |log: Rc<Log<D>>| Rc::ptr_eq(&segment, &log.state.borrow().active);
            let growing =
                !self.space.full.get() && self.existing_log(segment.partition).is_some_and(is_active);
            // It waits while the disk's queue is full. If the pages cannot be written, the sync that needs them says so.
            drop(self.files.write_back(&segment, bytes.end, growing).await);
            writeback.note_taken(bytes.len() as u64, Instant::now());
            self.rounds.advanced.notify();
        }
    }
}
