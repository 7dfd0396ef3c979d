//! One pass over one log, from choosing its segments to tidying up after it.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use super::keys::Keys;
use super::scan::{Cursor, Scan};
use super::sieve::{Output, Sieve};
use super::transactions::{Aborted, Markers};
use super::{Compacted, Request};
use crate::runtime::Pace;
use crate::storage::facts::Facts;
use crate::storage::segment::Segment;
use crate::storage::{Disk, Store};
use crate::types::Offset;

const RETRY_AFTER: Duration = Duration::from_secs(60);

/// A segment with nothing to remove is not copied for the sake of one that is this many times smaller.
const MERGE_RATIO: u64 = 4;

pub struct Pass<'a, D: Disk> {
    pub store: &'a Store<D>,
    pub request: &'a Rc<Request<D>>,
    /// How much is read or written at a time.
    pub piece: usize,
    /// The segments that the output stands for so far.
    pub sources: Vec<Rc<Segment<D>>>,
    /// For bytes that are copied unseen.
    pub copy_buffer: Vec<u8>,
    pub done: Compacted,
    lineage: u64,
    pace: Pace,
}

impl<'a, D: Disk> Pass<'a, D> {
    pub fn new(store: &'a Store<D>, request: &'a Rc<Request<D>>) -> Self {
        let piece = store.files.limits.one_tail as usize;
        let (sources, copy_buffer, done, pace) = Default::default();
        let lineage = request.log.state.borrow().lineage();
        Self { store, request, piece, sources, copy_buffer, done, lineage, pace }
    }

    pub async fn run(mut self) -> io::Result<Compacted> {
        let log = &self.request.log;
        let start = log.start();
        let mut outcome = self.clean().await;
        let lost_its_files =
            log.start() > start || log.state.borrow().is_removed() || self.check_lineage().is_err();
        match outcome.as_ref().map_err(io::Error::kind) {
            Ok(()) => {}
            Err(ErrorKind::NotFound) if lost_its_files => (outcome, self.done.partial) = (Ok(()), true),
            Err(ErrorKind::Interrupted) => {}
            Err(_) => log.state.borrow_mut().cleaning.paused_until = self.request.now + RETRY_AFTER,
        }
        self.discard_draft().await;
        if !log.state.borrow().cleaning.replaced.is_empty() {
            outcome = outcome.and(self.store.checkpoint().await);
        }
        outcome.map(|()| self.done)
    }

    /// Lets other work run, and fails if the pass is no longer wanted.
    pub async fn step(&mut self) -> io::Result<()> {
        self.store.files.disk.step(&mut self.pace).await;
        if Rc::strong_count(self.request) == 1 {
            Err(ErrorKind::Interrupted.into())
        } else {
            self.check_lineage()
        }
    }

    /// Fails if the log has been truncated under the pass.
    pub fn check_lineage(&self) -> io::Result<()> {
        let same = self.request.log.state.borrow().lineage() == self.lineage;
        if same { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    pub fn damaged(&self, segment: &Segment<D>, position: u32) -> io::Error {
        self.note_damage(segment, self.store.damaged(segment, position))
    }

    pub fn note_damage(&self, segment: &Segment<D>, error: io::Error) -> io::Error {
        if error.kind() == ErrorKind::InvalidData {
            self.request.log.state.borrow_mut().cleaning.damaged_below = segment.end();
        }
        error
    }

    async fn clean(&mut self) -> io::Result<()> {
        let Request { log, policy, memory, now, .. } = &**self.request;
        let segments = self.choose_segments().await?;
        let Some(limit) = segments.last().map(|last| last.end()) else { return Ok(()) };
        let Facts { first_dirty, gaps_below, .. } = log.state.borrow().facts;
        let dirty = first_dirty.max(log.start()).min(limit)..limit;
        let keys = Keys::new(dirty.clone(), Aborted::new(self.store.aborts(log, dirty).await?), *memory);
        let scan = Box::new(Scan { cursor: Cursor::new(first_dirty.max(gaps_below)), visitor: keys });
        let Scan { cursor, visitor: keys } = *self.learn_keys(scan, &segments).await?;
        let covered = keys.range.clone();
        (self.done.memory, self.done.partial) = (keys.memory(), covered.end < limit);

        let mut last_batches: Vec<Offset> = log.state.borrow().facts.producers.last_batches().collect();
        let sorted = self.store.files.disk.offload(move || {
            last_batches.sort_unstable();
            last_batches
        });
        let removable_below = if policy.keeps_markers { Offset(0) } else { log.aborts_floor() };
        let markers = Markers { removable_below, needed_by: Default::default() };
        let sieve = Sieve::new(keys, markers, sorted.await, *now, *now + policy.delete_retention);
        let mut scan = Box::new(Scan { cursor, visitor: sieve });
        for segment in segments.iter().take_while(|segment| segment.name.base < covered.end) {
            let idle = covered.is_empty() && !segment.state.borrow().summary.has_expired_tombstones(*now);
            if idle || !self.merges(&scan.visitor.output, segment, covered.end) {
                self.swap_in(&mut scan.visitor.output, covered.end).await?;
            }
            if !idle {
                scan = self.sift(scan, segment).await?;
            }
        }
        self.swap_in(&mut scan.visitor.output, covered.end).await?;
        self.done.records = (covered.end - covered.start) as u64;
        // Freeing this much memory takes longer than a slice.
        self.store.files.disk.offload(move || drop(scan)).await;
        Ok(())
    }

    /// Only segments that a checkpoint describes: the journal cannot bring their records back, and no crash takes
    /// away a record for whose sake an older one was removed.
    async fn choose_segments(&mut self) -> io::Result<Vec<Rc<Segment<D>>>> {
        let Request { log, policy, now, .. } = &**self.request;
        self.step().await?;
        if !log.state.borrow().is_online() {
            return Ok(Vec::new());
        }
        if policy.is_overdue(&log.state.borrow().active.state.borrow().summary, *now) {
            self.store.roll(log);
        }
        let mut segments: Vec<_> = log.state.borrow().cleanable(policy, *now).cloned().collect();
        let first_recent = log.state.borrow().recent_segments().next().map(|segment| segment.name);
        if segments.last().map(|last| last.name) >= first_recent {
            self.store.checkpoint().await?;
        }
        self.check_lineage()?;
        segments.retain(|segment| segment.end() > log.start());
        Ok(segments)
    }

    async fn learn_keys(
        &mut self,
        mut scan: Box<Scan<Keys>>,
        segments: &[Rc<Segment<D>>],
    ) -> io::Result<Box<Scan<Keys>>> {
        let start = scan.visitor.range.start;
        for segment in segments.iter().filter(|segment| segment.end() > start) {
            scan.cursor.enter(segment);
            if segment.name.base < start {
                self.skip_to(&mut scan.cursor, segment, start).await?;
            }
            while scan.cursor.position < segment.size() && scan.cursor.offset < scan.visitor.range.end {
                scan = self.advance(scan, segment).await?;
            }
        }
        scan.visitor.settle();
        Ok(scan)
    }

    /// Whether `next` goes into the same file as the sources so far.
    fn merges(&self, output: &Output, next: &Segment<D>, cleaned_end: Offset) -> bool {
        let Some(first) = self.sources.first() else { return false };
        let (policy, next) = (&self.request.policy, &next.state.borrow().summary);
        let (size, more) = (u64::from(output.summary.size), u64::from(next.size));
        let age = next.last_append.since(first.state.borrow().summary.first_append);
        size + more <= policy.rolling.bytes.into()
            && next.end <= cleaned_end
            && (output.differs || size <= more * MERGE_RATIO)
            && (!policy.also_deletes || age <= policy.rolling.age)
    }

    /// Adds what stays of `segment` to the output.
    async fn sift(
        &mut self,
        mut scan: Box<Scan<Sieve>>,
        segment: &Rc<Segment<D>>,
    ) -> io::Result<Box<Scan<Sieve>>> {
        if self.sources.is_empty() {
            scan.visitor.output.restart(segment.name.base);
        } else {
            scan.visitor.output.diverge();
        }
        self.sources.push(segment.clone());
        scan.cursor.enter(segment);
        loop {
            let Scan { cursor, visitor: sieve } = &mut *scan;
            if cursor.needs_read()
                && let needed = sieve.next_needed(cursor.offset)
                && needed > cursor.offset
                && self.skip_to(cursor, segment, needed).await?
            {
                sieve.output.diverge();
            }
            let rest_stays = !sieve.output.differs && cursor.offset >= sieve.keys.range.end;
            if rest_stays || cursor.position == segment.size() {
                return Ok(scan);
            }
            scan = self.advance(scan, segment).await?;
            if scan.visitor.output.gathered.len() >= self.piece {
                self.write_out(&mut scan.visitor.output).await?;
            }
        }
    }
}
