//! The leader of a mirrored partition: takes another cluster's batches at their own offsets, and nothing else.
//!
//! The log is all the state that a copy has. Whoever leads next compares its last batch with the source's, and goes on.

use std::ops::Range;

use bytes::BytesMut;
use serde::{Deserialize, Serialize};

use super::{Acks, Partition};
use crate::metadata::Intake;
use crate::storage::{Append, Disk, ReadLimits};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Producer, ProducerId, Refusal, Timestamp, Verdict};
use crate::wire::batch::HEADER_LEN;
use crate::wire::{BatchBuilder, Header, Marker, batches, stamp};

const ONE_BATCH: ReadLimits = ReadLimits { bytes: 0, at_least_one: true, memory: usize::MAX };

/// Where a copy goes on from.
pub struct Tail {
    pub end: Offset,
    /// The header of the last batch, unless the log is empty.
    pub last: Option<[u8; HEADER_LEN]>,
}

/// What a fetch from the source brought.
pub struct Delivery {
    pub term: LeaderEpoch,
    /// The end of the log that it applies to.
    pub follows: Offset,
    /// Whole, checked, in order, and none below `follows`.
    pub batches: BytesMut,
    /// The source's start and high watermark.
    pub source: Range<Offset>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyProgress {
    /// The high watermark.
    pub end: Offset,
    pub source_end: Option<Offset>,
    /// This leader has found the log to be the source's, and knows how much of it is committed.
    pub matches: bool,
    /// Every replica in sync holds just what is committed, and no transaction is open.
    pub is_at_rest: bool,
    pub has_open_transaction: bool,
    pub trouble: Option<String>,
}

/// What this replica has heard of its source.
#[derive(Default)]
pub(super) struct Hearsay {
    source_end: Option<Offset>,
    matched_in: Option<LeaderEpoch>,
    trouble: Option<String>,
}

impl CopyProgress {
    pub fn lag(&self) -> Option<i64> {
        self.source_end.map(|source_end| (source_end - self.end).max(0))
    }
}

impl<D: Disk> Partition<D> {
    pub(super) fn refuse_if_mirrored(&self) -> Result<(), Refusal> {
        if self.intake.get() == Intake::Clients {
            return Ok(());
        }
        let message = "the topic is a mirror's copy, and takes no writes until `penstock mirror promote`";
        Err(Refusal::new(ErrorCode::PolicyViolation, message))
    }

    /// A marker of this cluster would take an offset that belongs to the source.
    pub(super) fn takes_marker_of(&self, producer: ProducerId) -> bool {
        match self.intake.get() {
            Intake::Clients => true,
            Intake::Claimed => self.log.producer(producer).is_some_and(|it| it.open_since.is_some()),
            _ => false,
        }
    }

    fn hear<T>(&self, news: impl FnOnce(&mut Hearsay) -> T) -> T {
        news(self.hearsay.borrow_mut().get_or_insert_default())
    }

    pub fn note_source_end(&self, end: Offset) {
        self.hear(|hearsay| hearsay.source_end = hearsay.source_end.max(Some(end)));
    }

    pub fn note_copy_trouble(&self, trouble: String) {
        self.hear(|hearsay| (hearsay.matched_in, hearsay.trouble) = (None, Some(trouble)));
    }

    pub fn copy_progress(&self) -> CopyProgress {
        let (log, end) = (&self.log, self.high_watermark());
        // A follower that has not answered in this term may hold more, from an earlier one.
        let all_agree = self.with_leader(|leader| leader.holdings().all(|(_, it)| it.written == end));
        // So may a replica that has left too small an in-sync set, and it can still be elected.
        let all_agree = all_agree.filter(|_| !self.lacks_replicas());
        self.hear(|hearsay| CopyProgress {
            end,
            source_end: hearsay.source_end,
            matches: hearsay.matched_in == self.term() && self.is_established(),
            is_at_rest: all_agree == Some(true) && log.end() == end && log.unstable_transactions() == 0,
            has_open_transaction: log.unstable_transactions() > 0,
            trouble: hearsay.trouble.clone(),
        })
    }

    pub async fn tail(&self) -> Result<Tail, ErrorCode> {
        let (Self { log, store, .. }, end) = (self, self.log.end());
        if log.start() == end {
            return Ok(Tail { end, last: None });
        }
        store.write_pending(log);
        let read = async {
            let mut records = store.read(log, end + -1..end, ONE_BATCH).await?;
            store.copy_out(&mut records).await.map(|()| records.in_memory)
        };
        let batch = read.await.map_err(|error| self.read_failed(error))?;
        let header = Header::parse(&batch).ok_or(ErrorCode::KafkaStorageError)?;
        Ok(Tail { end, last: Some(*header.bytes()) })
    }

    /// Appends as `acks=all` does, and has the log's start follow the source's. An error means that nothing was written.
    /// `InvalidTxnState` says that the outcome of an open transaction can no longer be known.
    pub fn take_copy(&self, delivery: Delivery, now: Timestamp) -> Result<(), ErrorCode> {
        let (Delivery { term, follows, batches, source }, Self { log, store, .. }) = (delivery, self);
        if (self.term(), self.intake.get(), log.end()) != (Some(term), Intake::Mirror, follows) {
            return Err(ErrorCode::NotLeaderOrFollower);
        }
        if self.lacks_room(batches.len(), now) {
            return Err(ErrorCode::KafkaStorageError);
        }
        if source.start > follows {
            self.bridge(&source, Header::parse(&batches).map(Header::base_offset), now)?;
        } else if self.lacks_a_marker(&batches) {
            return Err(ErrorCode::InvalidTxnState);
        }
        self.append_each(batches, Some(term), now);
        if log.end() > follows {
            self.sync_as_promised(Acks::All, false);
        }
        if store.trim(log, source.start) {
            store.want_checkpoint();
        }
        self.call_followers();
        self.note_source_end(source.end);
        self.hear(|hearsay| (hearsay.matched_in, hearsay.trouble) = (Some(term), None));
        Ok(())
    }

    /// Aborts what the source left open, if the mirror is being promoted.
    pub fn prepare_promotion(&self, now: Timestamp) {
        if self.intake.get() != Intake::Promotion || self.term().is_none() || self.store.is_stuck() {
            return;
        }
        self.abort_open(now);
        self.flush();
    }

    /// Crosses offsets that the source deleted before they were copied. Whatever this writes is trimmed once committed.
    fn bridge(
        &self,
        source: &Range<Offset>,
        next_batch: Option<Offset>,
        now: Timestamp,
    ) -> Result<(), ErrorCode> {
        let Some(shore) = next_batch.or(source.is_empty().then_some(source.start)) else { return Ok(()) };
        // The markers of open transactions may have been among those offsets, and nothing says of which.
        match shore.min(source.start) - self.log.end() {
            0 => {}
            gap if gap < self.log.unstable_transactions() as i64 => return Err(ErrorCode::InvalidTxnState),
            _ => self.abort_open(now),
        }
        if next_batch.is_none() && self.log.end() < shore {
            // Only a batch moves the end of every replica.
            self.append_own(empty_batch(now), shore + -1, now);
        }
        Ok(())
    }

    /// Whether the batches show that the source's compaction has taken the marker of a transaction that is open here.
    fn lacks_a_marker(&self, bytes: &[u8]) -> bool {
        let mut ended = foldhash::HashSet::default();
        let shows_it = |header: Header| {
            let open = self.log.producer(header.producer_id()).filter(|it| it.open_since.is_some());
            open.is_some_and(|open| match header.is_control() {
                true => ended.insert(header.producer_id()) && header.record_count() == 0,
                false => header.producer_epoch() > open.epoch && !ended.contains(&header.producer_id()),
            })
        };
        self.log.unstable_transactions() > 0 && batches(bytes).map(|batch| batch.header()).any(shows_it)
    }

    fn abort_open(&self, now: Timestamp) {
        if self.log.unstable_transactions() == 0 {
            return;
        }
        let open = self.log.producers().into_iter().filter(|it| it.standing.open_since.is_some());
        for known in open {
            let marker = Marker {
                producer: Producer { id: known.id, epoch: known.standing.epoch },
                verdict: Verdict::Abort,
                coordinator_epoch: known.standing.coordinator_epoch.max(LeaderEpoch(0)),
            };
            self.append_own(marker.batch(now), self.log.end(), now);
        }
    }

    /// Appends a batch that the source does not have.
    fn append_own(&self, mut batch: BytesMut, base: Offset, now: Timestamp) {
        stamp(&mut batch, base, self.epoch.get());
        self.store.append(&self.log, Append { batch, rolling: self.rolling.get(), now });
    }
}

/// It covers one offset and holds no record, as compaction may leave a batch.
fn empty_batch(now: Timestamp) -> BytesMut {
    let mut model = BatchBuilder::new();
    model.push(now, None, None, &[]);
    let model = model.finish_plain();
    BatchBuilder::like(Header::parse(&model).expect("it was just built")).finish_plain()
}
