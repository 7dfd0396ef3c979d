//! Searches a log by its records' timestamps.

use std::cell::Cell;
use std::io;

use super::index::Entry;
use super::read::retrying;
use super::{Disk, Log, Store};
use crate::types::{Offset, Timestamp};
use crate::wire::Header;

impl<D: Disk> Store<D> {
    /// The first batch below the watermark that reaches past `from` and has a timestamp of `time` or later.
    pub async fn batch_at_time(
        &self,
        log: &Log<D>,
        from: Offset,
        time: Timestamp,
    ) -> io::Result<Option<Vec<u8>>> {
        retrying(log, from, async || self.try_batch_at_time(log, from, time).await).await
    }

    async fn try_batch_at_time(
        &self,
        log: &Log<D>,
        mut from: Offset,
        time: Timestamp,
    ) -> io::Result<Option<Vec<u8>>> {
        loop {
            let Some((segment, end)) = self.extent(log, from..log.watermark()).await? else {
                return Ok(None);
            };
            if segment.latest() >= time {
                let not_past = |entry: &Entry| entry.latest_before < time || entry.offset <= from;
                let wanted = |_, batch: Header| batch.max_timestamp() >= time && batch.next_offset() > from;
                if let Some(found) = self.seek(&segment, end.position, not_past, wanted).await? {
                    return self.bytes(&segment, found.position..found.position + found.size).await.map(Some);
                }
            }
            from = end.offset;
        }
    }

    /// The largest timestamp of any batch below the watermark that reaches past the log's start.
    pub async fn latest_timestamp(&self, log: &Log<D>) -> io::Result<Timestamp> {
        retrying(log, log.start(), async || self.try_latest_timestamp(log).await).await
    }

    async fn try_latest_timestamp(&self, log: &Log<D>) -> io::Result<Timestamp> {
        let (start, mut latest) = (log.start(), Timestamp::NONE);
        let mut from = start;
        loop {
            let Some((segment, end)) = self.extent(log, from..log.watermark()).await? else {
                return Ok(latest);
            };
            let trimmed = segment.name.base < start;
            if !trimmed && end.position == segment.size() {
                latest = latest.max(segment.latest());
            } else if segment.latest() > latest {
                // The index knows the largest timestamp before each entry, but only from the segment's beginning.
                let before = Cell::new(latest);
                let not_past = |entry: &Entry| {
                    let skipped = if trimmed { entry.offset <= start } else { entry.position < end.position };
                    if skipped && !trimmed {
                        before.update(|before| before.max(entry.latest_before));
                    }
                    skipped
                };
                let note = |_, batch: Header| {
                    if batch.next_offset() > start {
                        latest = latest.max(batch.max_timestamp());
                    }
                    false
                };
                self.seek(&segment, end.position, not_past, note).await?;
                latest = latest.max(before.get());
            }
            from = end.offset;
        }
    }
}
