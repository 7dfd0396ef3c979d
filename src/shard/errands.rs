//! What a shard asks of other nodes for transactions and mirrors: something of a coordinator, or of a leader.
//!
//! A shard dials a node when it first has an errand there. Errands that are ready together leave in one send, and
//! finish in any order. One that fails may or may not have been carried out, which is harmless for every kind.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::{select, try_join};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::transacting::{Claim, Voucher};
use super::{GroupCommits, Shard, Surveyed, View};
use crate::group::GroupUse;
use crate::partition::{CopyProgress, MarkerOrder};
use crate::peer::{Channel, Detached, Purpose};
use crate::runtime::{Condition, spawn, timeout};
use crate::txn::check_id;
use crate::types::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, PartitionId, Refusal};

/// Longer than any errand takes on a node that works.
const PATIENCE: Duration = Duration::from_secs(15);

/// How many errands of one stream may be under way.
const MAX_UNDER_WAY: usize = 16_384;

#[derive(Serialize, Deserialize)]
pub(super) enum Errand {
    Vouch { claim: Claim, home: PartitionId, partitions: Vec<PartitionId> },
    Mark { order: MarkerOrder, partitions: Vec<(PartitionId, LeaderEpoch)> },
    Survey(Vec<Surveyed>),
    CopyCommits(Vec<GroupCommits>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Vouched(Voucher),
    /// Which of the partitions need nothing more.
    Marked(Vec<bool>),
    Surveyed(Vec<Option<CopyProgress>>),
    CommitsCopied(Vec<Result<GroupUse, Refusal>>),
}

#[derive(Serialize, Deserialize)]
struct Sent {
    number: u64,
    /// The other node starts once its metadata has come this far.
    position: u64,
    errand: Errand,
}

/// Messages that wait for the one task that sends.
struct Outbox<T> {
    messages: RefCell<Vec<T>>,
    filled: Condition,
}

impl<T: Serialize> Outbox<T> {
    fn new() -> Self {
        Self { messages: RefCell::default(), filled: Condition::default() }
    }

    fn push(&self, message: T) {
        self.messages.borrow_mut().push(message);
        self.filled.notify();
    }

    async fn send_all(&self, channel: &Channel) -> io::Result<Infallible> {
        loop {
            self.filled.until(|| !self.messages.borrow().is_empty()).await;
            channel.send(&self.messages.take()).await?;
        }
    }
}

/// One stream to one run of a node.
struct Courier {
    outbox: Outbox<Sent>,
    awaited: RefCell<HashMap<u64, oneshot::Sender<Report>>>,
    sent: Cell<u64>,
}

#[derive(Default)]
pub struct Couriers(RefCell<HashMap<NodeId, Rc<Courier>>>);

fn run_of(view: &View, node: NodeId) -> Option<BrokerEpoch> {
    view.image.broker(node).filter(|it| !it.is_fenced()).map(|it| it.epoch)
}

impl Shard {
    /// Asks the claim's coordinator, wherever that is, whether these partitions are in the transaction.
    pub(super) async fn vouch(self: &Rc<Self>, claim: &Claim, partitions: Vec<PartitionId>) -> Voucher {
        if let Err(code) = check_id(&claim.transactional_id) {
            return Voucher::refused(code);
        }
        let Some(home) = self.known_home_of_transaction(&claim.transactional_id) else {
            return Voucher::refused(ErrorCode::InvalidProducerIdMapping);
        };
        let leader = self.leader_of(home);
        match self.run_on(leader, Errand::Vouch { claim: claim.clone(), home, partitions }).await {
            Some(Report::Vouched(voucher)) => voucher,
            _ => Voucher::refused(ErrorCode::CoordinatorNotAvailable),
        }
    }

    /// Has a leader write a marker, and says which partitions need nothing more. The list is short if that is not known.
    pub(super) async fn mark_on(
        self: &Rc<Self>,
        leader: NodeId,
        order: MarkerOrder,
        partitions: Vec<(PartitionId, LeaderEpoch)>,
    ) -> Vec<bool> {
        match self.run_on(leader, Errand::Mark { order, partitions }).await {
            Some(Report::Marked(done)) => done,
            _ => Vec::new(),
        }
    }

    pub(super) fn leader_of(&self, partition: PartitionId) -> NodeId {
        self.replicas.view().image.partition(partition).map_or(NodeId::NONE, |state| state.leader)
    }

    async fn run_here(self: &Rc<Self>, errand: Errand) -> Report {
        match errand {
            Errand::Vouch { claim, home, partitions } => {
                Report::Vouched(self.vouch_here(claim, home, partitions).await)
            }
            Errand::Mark { order, partitions } => {
                let outcomes = self.mark_here(order, partitions.into_iter().map(Ok).collect()).await;
                // The partition has seen a later marker of this producer, which has ended the transaction.
                let is_done = |outcome| {
                    matches!(
                        outcome,
                        Ok(())
                            | Err(ErrorCode::InvalidProducerEpoch | ErrorCode::TransactionCoordinatorFenced)
                    )
                };
                Report::Marked(outcomes.into_iter().map(is_done).collect())
            }
            Errand::Survey(partitions) => Report::Surveyed(Box::pin(self.survey_here(partitions)).await),
            Errand::CopyCommits(groups) => {
                Report::CommitsCopied(Box::pin(self.copy_commits_here(groups)).await)
            }
        }
    }

    pub(super) async fn run_on(self: &Rc<Self>, node: NodeId, errand: Errand) -> Option<Report> {
        let view = self.replicas.view();
        if node == view.node() {
            return Some(self.run_here(errand).await);
        }
        let courier = self.courier(node, run_of(&view, node)?);
        if courier.awaited.borrow().len() >= MAX_UNDER_WAY {
            return None;
        }
        let (number, (sender, receiver)) = (courier.sent.replace(courier.sent.get() + 1), oneshot::channel());
        courier.awaited.borrow_mut().insert(number, sender);
        courier.outbox.push(Sent { number, position: view.image.position(), errand });
        drop(view);
        let report = timeout(PATIENCE, receiver).await;
        courier.awaited.borrow_mut().remove(&number);
        report?.ok()
    }

    fn courier(self: &Rc<Self>, node: NodeId, run: BrokerEpoch) -> Rc<Courier> {
        let start = || {
            let courier =
                Rc::new(Courier { outbox: Outbox::new(), awaited: RefCell::default(), sent: Cell::new(0) });
            let (shard, own) = (self.clone(), courier.clone());
            spawn(async move {
                let carrying = async {
                    let Err(error) = shard.carry(node, &own).await;
                    tracing::debug!("the errands from shard {} to node {node} end: {error}", shard.index);
                };
                select(pin!(carrying), pin!(shard.until_view(|view| run_of(view, node) != Some(run)))).await;
                shard.couriers.0.borrow_mut().remove(&node);
                own.awaited.take();
            });
            courier
        };
        self.couriers.0.borrow_mut().entry(node).or_insert_with(start).clone()
    }

    async fn carry(&self, node: NodeId, courier: &Courier) -> io::Result<Infallible> {
        let stream = self.commons.quorum.connect(node, Purpose::Errands { shard: self.index }).await?;
        let channel = self.channel(stream.socket)?;
        let hearing = async {
            let mut frames = channel.frames();
            loop {
                let ((number, report), _) = frames.next::<(u64, Report)>().await?;
                courier.awaited.borrow_mut().remove(&number).map(|sender| sender.send(report));
            }
        };
        try_join(courier.outbox.send_all(&channel), hearing).await.map(|(never, ())| never)
    }

    /// Carries out the errands that arrive on a stream.
    pub(super) async fn take_errands(self: &Rc<Self>, socket: Detached) -> io::Result<Infallible> {
        let (channel, reports) = (self.channel(socket)?, Rc::new(Outbox::new()));
        let starting = async {
            let mut frames = channel.frames();
            loop {
                let (Sent { number, position, errand }, _) = frames.next().await?;
                self.view();
                self.until_view(|view| view.image.position() >= position).await;
                let (shard, reports) = (self.clone(), reports.clone());
                spawn(async move { reports.push((number, shard.run_here(errand).await)) });
            }
        };
        try_join(reports.send_all(&channel), starting).await.map(|(never, ())| never)
    }
}
