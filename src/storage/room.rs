//! When writers are refused because the disk is full, and when they wait because the store is behind.

use std::cell::Cell;
use std::io;

use super::files::Files;
use super::{Disk, Limits, Store};
use crate::types::Timestamp;

/// Free space is looked up again after this many bytes, as a share of the reserve, or after this many milliseconds.
const SPACE_CHECKS_PER_RESERVE: u64 = 256;
const SPACE_CHECK_MS: i64 = 1000;

/// The store's own work leaves more of the reserve than this share. With less, the journal may be unable to grow.
const LAST_SHARE_OF_RESERVE: u64 = 32;

#[derive(Default)]
pub(super) struct Space {
    /// Bytes that may be appended, and until when, before free space is looked up again.
    grant: Cell<(u64, Timestamp)>,
    pub full: Cell<bool>,
}

impl<D: Disk> Store<D> {
    /// The free space that producers may not use.
    pub fn reserve_bytes(&self) -> u64 {
        self.files.limits.reserve
    }

    /// Whether a producer of `wanted` bytes must be refused, because only the reserve is left. Another program may have
    /// taken the space since the last look, and only as much as the grant is sure to fit in the journal's files.
    pub fn is_full(&self, wanted: usize, now: Timestamp) -> bool {
        let (bytes, until) = self.space.grant.get();
        if bytes <= wanted as u64 || now >= until || self.space.full.get() {
            let Limits { reserve, journal_file, .. } = self.files.limits;
            let full = self.files.disk.free_bytes().is_ok_and(|free| free < reserve);
            let granted = (reserve / SPACE_CHECKS_PER_RESERVE).min(journal_file / 4);
            self.space.grant.set((granted, Timestamp(now.0 + SPACE_CHECK_MS)));
            match (self.space.full.replace(full), full) {
                (false, true) => {
                    tracing::warn!("less than {reserve} bytes of disk are free: produces are refused")
                }
                (true, false) => tracing::info!("the disk has room again"),
                _ => {}
            }
            self.rounds.advanced.notify();
        }
        self.space.full.get()
    }

    pub(super) fn spend_space(&self, bytes: usize) {
        self.space.grant.update(|(left, until)| (left.saturating_sub(bytes as u64), until));
    }

    /// Waits while memory, the journal or the page cache holds as much as it may.
    ///
    /// Appends themselves never wait, so they cannot overtake each other. Holding back their replies is what
    /// pauses producers.
    pub async fn room(&self) {
        self.rounds.advanced.until(|| !self.holds_writers_back()).await;
    }

    pub fn holds_writers_back(&self) -> bool {
        (!self.has_room() || self.upkeep.writeback.is_behind()) && !self.space.full.get()
    }

    fn has_room(&self) -> bool {
        let Files { limits, tail_memory, unsynced_bytes, .. } = &self.files;
        tail_memory.get() <= limits.tails
            && unsynced_bytes.get() <= limits.unsynced
            && self.journal.borrow().live_bytes <= limits.journal
    }

    /// Whether even the appends that may use the reserve must be refused.
    pub fn is_stuck(&self) -> bool {
        self.is_stuck_for(0)
    }

    /// The same for an append of `wanted` bytes: nothing can be drained, or another program has taken the reserve.
    pub fn is_stuck_for(&self, wanted: usize) -> bool {
        let needed = self.files.limits.reserve / LAST_SHARE_OF_RESERVE + wanted as u64;
        self.space.full.get()
            && (!self.has_room() || self.files.disk.free_bytes().is_ok_and(|free| free < needed))
    }

    /// Logs why background work must wait, and waits.
    pub(super) async fn back_off(&self, work: &str, error: &io::Error) {
        tracing::warn!("cannot {work}, and will try again: {error}");
        self.space.grant.take();
        self.is_full(0, Timestamp::NONE);
        self.files.disk.back_off().await;
    }
}
