//! The partitions' side of transactions: writes that a coordinator must vouch for, and markers.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::Shard;
use super::appending::{Written, acknowledge, produce_to, time_flush};
use crate::partition::{Acks, Appended, Marked, MarkerOrder, Place};
use crate::runtime::spawn;
use crate::txn::{Answer, Coordinator};
use crate::types::{ErrorCode, LeaderEpoch, PartitionId, Producer, Refusal, Timestamp, TxnProtocol};
use crate::wire::{Header, Rejection};

/// How long a marker may take to commit before whoever ordered it hears of that.
const MARKER_PATIENCE: Duration = Duration::from_secs(5);

/// A client's word that its write belongs to a transaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub transactional_id: std::sync::Arc<str>,
    pub producer: Producer,
    pub protocol: TxnProtocol,
    /// The request's version has the error `TRANSACTION_ABORTABLE`.
    pub knows_abortable: bool,
}

impl Claim {
    /// What the client makes of a failed check. `try_again` must not send it in search of a coordinator.
    pub(super) fn code_for_client(&self, code: ErrorCode, try_again: ErrorCode) -> ErrorCode {
        match code {
            ErrorCode::ProducerFenced => ErrorCode::InvalidProducerEpoch,
            ErrorCode::TransactionAbortable if !self.knows_abortable => ErrorCode::InvalidTxnState,
            ErrorCode::NotCoordinator
            | ErrorCode::CoordinatorNotAvailable
            | ErrorCode::CoordinatorLoadInProgress
            | ErrorCode::ConcurrentTransactions => try_again,
            code => code,
        }
    }
}

/// A coordinator's answer to a [`Claim`]: which partitions are in the transaction and its own epoch, or an error code.
#[derive(Debug, Serialize, Deserialize)]
pub struct Voucher(Result<(Vec<bool>, LeaderEpoch), i16>);

impl Voucher {
    pub(super) fn refused(code: ErrorCode) -> Self {
        Self(Err(code.code()))
    }

    pub(super) fn for_partition(&self, nth: usize) -> Result<LeaderEpoch, ErrorCode> {
        match &self.0 {
            Ok((included, epoch)) if included.get(nth) == Some(&true) => Ok(*epoch),
            Ok(_) => Err(ErrorCode::TransactionAbortable),
            Err(code) => Err(ErrorCode::try_from_code(*code).unwrap_or(ErrorCode::UnknownServerError)),
        }
    }
}

/// A batch at its partition's gate, and its place among the outcomes.
struct Waiting {
    nth: usize,
    place: Place,
    batch: BytesMut,
}

impl Shard {
    /// Like `produce`, for a request that has a transactional id. Batches that need no voucher are appended now.
    pub fn produce_in_transaction(
        self: Rc<Self>,
        claim: Claim,
        batches: Vec<(PartitionId, BytesMut)>,
        acks: Acks,
        now: Timestamp,
        deadline: Instant,
    ) -> impl Future<Output = Vec<Result<Appended, Box<Rejection>>>> + use<> {
        let (mut written, mut waiting) = (Vec::with_capacity(batches.len()), Vec::new());
        for (nth, (id, batch)) in batches.into_iter().enumerate() {
            written.push(self.partition(id).map_err(Refusal::from).and_then(|partition| {
                let is_transactional = Header::parse(&batch).is_some_and(Header::is_transactional);
                match is_transactional.then(|| partition.line_up(claim.producer)).flatten() {
                    None => produce_to(&partition, batch, acks, now),
                    Some(place) => {
                        waiting.push(Waiting { nth, place, batch });
                        Err(ErrorCode::RequestTimedOut.into())
                    }
                }
            }));
        }
        // A task of its own, so that the line moves on whatever becomes of the connection.
        let passing = (!waiting.is_empty()).then(|| {
            let (sender, receiver) = oneshot::channel();
            spawn(async move { drop(sender.send(self.pass_gates(&claim, waiting, acks, now).await)) });
            receiver
        });
        async move {
            if let Some(passing) = passing {
                passing.await.into_iter().flatten().for_each(|(nth, outcome)| written[nth] = outcome);
            }
            acknowledge(written, deadline).await
        }
    }

    /// Asks the coordinator once for all the batches that begin their partition's part of the transaction.
    async fn pass_gates(
        self: &Rc<Self>,
        claim: &Claim,
        waiting: Vec<Waiting>,
        acks: Acks,
        now: Timestamp,
    ) -> Vec<(usize, Written)> {
        let (mut written, mut asking) = (Vec::with_capacity(waiting.len()), Vec::<Waiting>::new());
        for each in waiting {
            // A request may name a partition twice, and must not wait for itself.
            if !each.place.is_first() {
                self.append_vouched(claim, std::mem::take(&mut asking), acks, now, &mut written).await;
            }
            each.place.turn().await;
            match each.place.needs_voucher() {
                true => asking.push(each),
                false => written.push((each.nth, produce_to(&each.place.partition, each.batch, acks, now))),
            }
        }
        self.append_vouched(claim, asking, acks, now, &mut written).await;
        written
    }

    async fn append_vouched(
        self: &Rc<Self>,
        claim: &Claim,
        asking: Vec<Waiting>,
        acks: Acks,
        now: Timestamp,
        written: &mut Vec<(usize, Written)>,
    ) {
        if asking.is_empty() {
            return;
        }
        let voucher =
            self.vouch(claim, asking.iter().map(|each| each.place.partition.log.id).collect()).await;
        for (asked, Waiting { nth, place, batch }) in asking.into_iter().enumerate() {
            let sequence = Header::parse(&batch).map_or(0, Header::base_sequence);
            let passed =
                place.pass_batch(voucher.for_partition(asked), claim.protocol, sequence).map_err(|it| {
                    Refusal {
                        code: claim.code_for_client(it.code, ErrorCode::NotEnoughReplicas),
                        message: Some(format!("the write cannot join its transaction: {it}")),
                    }
                });
            written.push((nth, passed.and_then(|()| produce_to(&place.partition, batch, acks, now))));
        }
    }

    /// Has this node's coordinator check a claim, or under the second protocol make it true.
    pub(super) async fn vouch_here(
        self: &Rc<Self>,
        claim: Claim,
        home: PartitionId,
        partitions: Vec<PartitionId>,
    ) -> Voucher {
        let check = move |coordinator: &mut Coordinator, cx: crate::group::Context| -> Answer<Vec<bool>> {
            let name = |id: &PartitionId| Some((cx.topics.by_id(id.topic)?.name, id.index));
            let named: Option<Vec<_>> = partitions.iter().map(name).collect();
            // A topic has just been deleted. The client learns which when it tries again.
            let named = named.ok_or(ErrorCode::CoordinatorNotAvailable)?;
            let Claim { transactional_id: id, producer, protocol, .. } = &claim;
            match protocol {
                TxnProtocol::Old => coordinator.verify(id, *producer, &named),
                TxnProtocol::V2 => coordinator
                    .add(cx.now, id, *producer, *protocol, &named)
                    .map(|()| vec![true; named.len()]),
            }
        };
        match self.ask_about_transaction(Ok(home), check).await {
            // The coordinator that has replaced this one may have added it.
            Ok((included, _)) if included.contains(&false) && !self.surely_leads(home) => {
                Voucher::refused(ErrorCode::NotCoordinator)
            }
            answer => Voucher(answer.map_err(|code| code.code())),
        }
    }

    /// Writes a marker to partitions that this node leads in the given terms. Those of one shard share a sync.
    pub async fn mark_here(
        self: &Rc<Self>,
        order: MarkerOrder,
        targets: Vec<Result<(PartitionId, LeaderEpoch), ErrorCode>>,
    ) -> Vec<Result<(), ErrorCode>> {
        let on_share = move |owner: Rc<Shard>, share: Vec<(PartitionId, LeaderEpoch)>| {
            let (sync, now) = (!owner.replicas.view().settings.broker().write_caching, Timestamp::now());
            let mark = |(id, term)| {
                let partition = owner.partition(id)?;
                let marked = partition.mark(order, term, sync, now)?;
                if marked.is_new {
                    time_flush(&partition);
                    owner.tell_groups_of(id, order.marker, &marked.receipt);
                }
                Ok(marked)
            };
            let marks: Vec<Result<Marked<_>, ErrorCode>> = share.into_iter().map(mark).collect();
            async move {
                let (mut outcomes, deadline) =
                    (Vec::with_capacity(marks.len()), Instant::now() + MARKER_PATIENCE);
                for marked in marks {
                    outcomes.push(match marked {
                        Ok(Marked { receipt, answer, .. }) => receipt.redeem_by(deadline).await.and(answer),
                        Err(code) => Err(code),
                    });
                }
                outcomes
            }
        };
        self.scatter(targets, on_share).await.await
    }
}
