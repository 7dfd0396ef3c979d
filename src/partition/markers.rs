//! Ends transactions in a partition.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Acks, Partition, Receipt};
use crate::storage::Disk;
use crate::types::{ErrorCode, LeaderEpoch, Timestamp, TxnProtocol};
use crate::wire::Marker;

/// A request for a marker.
///
/// Under the old protocol a producer's transactions share an epoch, so a copy of this that arrives late could end the
/// wrong one. Hence it is good for one term of the partition's leader only, in which its serial number exposes a copy.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MarkerOrder {
    pub marker: Marker,
    pub protocol: TxnProtocol,
    /// Rises with each transaction that a coordinator ends. An operator's marker has none.
    pub serial: Option<u64>,
}

/// What became of a [`MarkerOrder`].
pub struct Marked<D: Disk> {
    /// It was not a copy of one that is in the log.
    pub is_new: bool,
    /// An error means that something later in the log has ended the transaction. A coordinator takes that for done,
    /// so like a success it may be told only once `receipt` is redeemed.
    pub answer: Result<(), ErrorCode>,
    pub receipt: Receipt<D>,
}

impl<D: Disk> Partition<D> {
    /// Appends a marker. With `sync` it is synced even if the topic caches its writes.
    pub fn mark(
        self: &Rc<Self>,
        MarkerOrder { marker, protocol, serial }: MarkerOrder,
        term: LeaderEpoch,
        sync: bool,
        now: Timestamp,
    ) -> Result<Marked<D>, ErrorCode> {
        self.term().ok_or(ErrorCode::NotLeaderOrFollower)?;
        self.check_epoch(term)?;
        let unwritten = |answer| Ok(Marked { is_new: false, answer, receipt: self.receipt() });
        if !self.takes_marker_of(marker.producer.id) {
            // A coordinator's transaction has written nothing here, and may end.
            serial.ok_or(ErrorCode::PolicyViolation)?;
            return unwritten(Ok(()));
        }
        if let Some(known) = self.log.producer(marker.producer.id) {
            if marker.coordinator_epoch == known.coordinator_epoch
                && serial.is_some_and(|it| it <= known.marker_serial)
            {
                return unwritten(Ok(()));
            }
            // A marker of the second protocol is an epoch ahead of its transaction, so this one is for an earlier one.
            let is_for_earlier = protocol == TxnProtocol::V2 && known.open_since.is_some();
            if marker.producer.epoch < known.epoch || (marker.producer.epoch == known.epoch && is_for_earlier)
            {
                return unwritten(Err(ErrorCode::InvalidProducerEpoch));
            }
            if marker.coordinator_epoch < known.coordinator_epoch {
                return unwritten(Err(ErrorCode::TransactionCoordinatorFenced));
            }
        }
        if self.store.is_stuck() {
            return Err(ErrorCode::KafkaStorageError);
        }
        let (_, mut receipt) =
            self.append(marker.batch(now), Acks::All, now).map_err(|refusal| refusal.code)?;
        serial.inspect(|&serial| self.log.note_marker_serial(marker.producer.id, serial));
        if let Some(gate) = self.gate.get().filter(|_| protocol == TxnProtocol::Old) {
            gate.note_old_marker(marker.producer.id);
        }
        if sync && !std::mem::replace(&mut receipt.synced, true) {
            self.store.request_sync(&self.log);
            self.call_followers();
        }
        Ok(Marked { is_new: true, answer: Ok(()), receipt })
    }
}
