//! What only the coordinators of transactions need: producer ids, and markers for the transactions that end.

use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::watch;

use super::{Home, Hosted, Hosts, Machine, home_in};
use crate::config::InternalTopic;
use crate::coordination::Records;
use crate::group::Context;
use crate::metadata::TRANSACTIONS_TOPIC;
use crate::partition::MarkerOrder;
use crate::runtime::{spawn, timeout, timeout_at};
use crate::shard::{Shard, View};
use crate::txn::{Answer, Coordinator, Denial, Ending, Loader, Settings};
use crate::types::{ErrorCode, LeaderEpoch, NodeId, PartitionId};
use crate::wire::Marker;

/// How long a request waits for the markers of its producer's last transaction, before the client must ask again.
const PATIENCE: Duration = Duration::from_secs(5);

/// The first pause before markers are sent again, and the longest. New metadata ends it.
const RESEND: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));

impl Machine for Coordinator {
    const TOPIC: &str = TRANSACTIONS_TOPIC;
    type Loader = Loader;
    /// Changes when a transaction is complete.
    type Work = watch::Sender<()>;

    fn hosts(shard: &Shard) -> &Hosts<Self> {
        &shard.coordinators.transactions
    }

    fn topic(view: &View) -> &InternalTopic {
        &view.settings.broker().transactions.topic
    }

    fn finish(loader: Loader, view: &View, cx: Context) -> Self {
        loader.finish(cx.now, Settings::of(view.settings.broker()))
    }

    fn poll_records(&mut self) -> Option<&Records> {
        self.poll_records()
    }

    fn dispatch(&mut self, host: &Rc<Hosted<Self>>) {
        while let Some((ending, shard)) = self.poll_ending().zip(host.shard.upgrade()) {
            // A coordinator that is loaded again in the same term finds this transaction, and starts over.
            let loaded = host.work.borrow().subscribe();
            spawn(shard.finish(host.clone(), ending, loaded));
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.next_deadline()
    }

    fn handle_timeout(&mut self, cx: Context) {
        self.handle_timeout(cx.now);
    }
}

impl Shard {
    /// Where a transactional id is coordinated, if any has ever been.
    pub(in crate::shard) fn known_home_of_transaction(&self, id: &str) -> Option<PartitionId> {
        home_in::<Coordinator>(&self.view(), id)
    }

    /// Has a transaction coordinator answer, as soon as it can. With the answer comes the coordinator's epoch.
    pub async fn ask_about_transaction<T: Send + 'static>(
        self: &Rc<Self>,
        home: Home,
        request: impl Fn(&mut Coordinator, Context) -> Answer<T> + Send + 'static,
    ) -> Result<(T, LeaderEpoch), ErrorCode> {
        let home = home?;
        let on_owner = move |owner: Rc<Shard>| async move {
            let deadline = Instant::now() + PATIENCE;
            loop {
                let hosted = owner.hosted::<Coordinator>(home)?;
                let called = hosted.ask(&request)?;
                match called.outcome {
                    Err(Denial::Ending) if Instant::now() < deadline => {
                        let mut completions = hosted.work.borrow().subscribe();
                        timeout_at(deadline, completions.changed()).await;
                    }
                    Err(Denial::NeedsId) => {
                        let id = owner.new_producer_id().await.map_err(|_| Denial::NeedsId.code())?;
                        hosted.tell(|coordinator, _| coordinator.supply_id(id));
                    }
                    // These end a producer, which may be right and ahead of a coordinator that has been replaced.
                    Err(Denial::Refused(
                        ErrorCode::ProducerFenced
                        | ErrorCode::InvalidProducerIdMapping
                        | ErrorCode::InvalidTxnState,
                    )) if !owner.surely_leads(home) => return Err(ErrorCode::NotCoordinator),
                    _ => return Ok((called.committed().await?.map_err(Denial::code)?, hosted.term)),
                }
            }
        };
        self.forward(home.shard(self.shards()), on_owner).await.await
    }

    /// Writes a transaction's markers once its verdict is committed. If the term ends first, the next coordinator does.
    async fn finish(
        self: Rc<Self>,
        host: Rc<Hosted<Coordinator>>,
        ending: Ending,
        loaded: watch::Receiver<()>,
    ) {
        let Ending { id, producer, verdict, protocol, partitions } = ending;
        let decided = host.last_write.borrow().clone();
        let is_wanted = || host.is_current() && loaded.has_changed().is_ok();
        while decided.redeem().await.is_err() && is_wanted() {
            self.pause_for_news(&self.view(), RESEND.1).await;
        }

        let marker = Marker { producer, verdict, coordinator_epoch: host.term };
        let order = MarkerOrder { marker, protocol, serial: Some(self.coordinators.next_serial()) };
        let view = self.view();
        let named =
            partitions.topics().flat_map(|(topic, indexes)| indexes.iter().map(move |index| (topic, *index)));
        let mut unmarked: Vec<_> =
            named.filter_map(|(topic, index)| view.partition_named(topic, index).ok()).collect();
        drop(view);
        let mut pause = RESEND.0;
        while is_wanted() {
            let seen = self.view();
            unmarked = self.mark_at_leaders(order, unmarked).await;
            if unmarked.is_empty() && is_wanted() {
                host.tell(|coordinator, cx| coordinator.handle_marked(cx.now, &id));
                return host.work.borrow().send_replace(());
            }
            self.pause_for_news(&seen, pause).await;
            pause = RESEND.1.min(pause * 2);
        }
    }

    async fn pause_for_news(&self, seen: &View, pause: Duration) {
        timeout(pause, self.until_view(|view| !std::ptr::eq(view, seen))).await;
    }

    /// Sends each leader one order for all its partitions, and returns those that still lack their marker.
    async fn mark_at_leaders(
        self: &Rc<Self>,
        order: MarkerOrder,
        partitions: Vec<PartitionId>,
    ) -> Vec<PartitionId> {
        let (view, mut shares) = (self.view(), HashMap::<NodeId, Vec<_>>::default());
        for id in partitions {
            // A topic that has been deleted needs none.
            if let Some(state) = view.image.partition(id) {
                shares.entry(state.leader).or_default().push((id, state.leader_epoch));
            }
        }
        let mark = async |(leader, share): (NodeId, Vec<(PartitionId, LeaderEpoch)>)| {
            let done = self.mark_on(leader, order, share.clone()).await;
            let left = share.into_iter().enumerate().filter(|(nth, _)| done.get(*nth) != Some(&true));
            left.map(|(_, (id, _))| id).collect::<Vec<_>>()
        };
        futures_util::future::join_all(shares.into_iter().map(mark)).await.concat()
    }
}
