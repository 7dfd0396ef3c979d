//! Finds offsets: by position, by time and by leader epoch.

use std::io;

use super::Partition;
use crate::storage::Disk;
use crate::types::{ErrorCode, LeaderEpoch, Offset, Timestamp};
use crate::wire::fetch::Isolation;
use crate::wire::{Batch, BatchError, Scratch};

#[derive(Clone, Copy, Debug)]
pub enum OffsetQuery {
    Earliest,
    Latest,
    /// The first record at or after this time.
    Time(Timestamp),
    /// The first record with the largest timestamp.
    LargestTimestamp,
    /// A place in tiered storage, where no partition has anything.
    Tiered,
}

#[derive(Clone, Copy, Debug)]
pub struct Listed {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub epoch: LeaderEpoch,
}

impl Listed {
    pub const NONE: Self =
        Self { offset: Offset::NONE, timestamp: Timestamp::NONE, epoch: LeaderEpoch::NONE };
}

/// The first record of `batch` from `start` on that is no older than `time`.
fn first_record(batch: Batch, start: Offset, time: Timestamp) -> Result<Option<Listed>, BatchError> {
    for record in batch.records(&mut Scratch::new())? {
        let record = record?;
        if record.offset >= start && record.timestamp >= time {
            let epoch = batch.header().leader_epoch();
            return Ok(Some(Listed { offset: record.offset, timestamp: record.timestamp, epoch }));
        }
    }
    Ok(None)
}

impl<D: Disk> Partition<D> {
    pub async fn list_offset(
        &self,
        query: OffsetQuery,
        isolation: Isolation,
        known_epoch: LeaderEpoch,
    ) -> Result<Listed, ErrorCode> {
        self.check_epoch(known_epoch)?;
        let position = |offset, epoch| Ok(Listed { offset, timestamp: Timestamp::NONE, epoch });
        let found = match query {
            // An answer could be lower than one that the last leader gave.
            OffsetQuery::Latest | OffsetQuery::Time(_) | OffsetQuery::LargestTimestamp
                if !self.is_established() =>
            {
                return Err(ErrorCode::OffsetNotAvailable);
            }
            OffsetQuery::Earliest => {
                let start = self.log.start();
                return position(start, self.log.epoch_at(start).unwrap_or(self.epoch.get()));
            }
            OffsetQuery::Latest => return position(self.readable_end(isolation), self.epoch.get()),
            OffsetQuery::Tiered => Ok(None),
            OffsetQuery::Time(time) => self.first_at(time).await,
            OffsetQuery::LargestTimestamp => match self.store.latest_timestamp(&self.log).await {
                Ok(Timestamp::NONE) => Ok(None),
                Ok(largest) => self.first_at(largest).await,
                Err(error) => Err(error),
            },
        };
        Ok(found
            .map_err(|error| self.read_failed(error))?
            .filter(|it| it.offset < self.readable_end(isolation))
            .unwrap_or(Listed::NONE))
    }

    async fn first_at(&self, time: Timestamp) -> io::Result<Option<Listed>> {
        let mut from = self.log.start();
        while let Some(bytes) = self.store.batch_at_time(&self.log, from, time).await? {
            let search = move || {
                let damaged = || io::Error::other(format!("the batch after offset {from} is damaged"));
                let batch = Batch::parse(&bytes).filter(|batch| batch.crc_matches()).ok_or_else(damaged)?;
                io::Result::Ok((
                    first_record(batch, from, time).map_err(|_| damaged())?,
                    batch.header().next_offset(),
                ))
            };
            match crate::runtime::compute(search).await? {
                (None, next) => from = next,
                (found, _) => return Ok(found),
            }
        }
        Ok(None)
    }

    /// The latest epoch up to `asked` and the offset at which it ends, unless `asked` has not begun.
    pub(super) fn epoch_end(&self, asked: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        match self.epoch.get() {
            current if asked == current => Some((current, self.log.end())),
            current => (LeaderEpoch(0)..current).contains(&asked).then(|| {
                // A consumer must not hear of a truncation that never was.
                let (epoch, ends) = self.log.end_of_epoch(asked);
                (epoch, *ends.end())
            }),
        }
    }

    pub fn end_of_epoch(
        &self,
        asked: LeaderEpoch,
        known: LeaderEpoch,
    ) -> Result<(LeaderEpoch, Offset), ErrorCode> {
        self.check_epoch(known)?;
        Ok(self.epoch_end(asked).unwrap_or((LeaderEpoch::NONE, Offset::NONE)))
    }
}
