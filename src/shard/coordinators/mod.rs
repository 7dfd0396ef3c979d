//! Takes requests to the coordinators of groups and transactions. Each lives with the leader of its partition of an
//! internal topic, on that partition's shard.

mod groups;
mod hosted;
mod transactions;

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Instant;

use foldhash::HashMap;
use futures_util::future::{Either, ready, select};
use hosted::{Called, Hosted};

use super::{Shard, View};
use crate::config::InternalTopic;
use crate::controller::NewTopic;
use crate::coordination::{Records, Replay, partition_for};
use crate::group::{self, Context};
use crate::partition::Partition;
use crate::txn;
use crate::types::{ErrorCode, PartitionId};

/// A kind of coordinator, as its host sees it.
pub trait Machine: Sized + 'static {
    const TOPIC: &str;
    type Loader: Replay + Default;
    /// What the host keeps beside it. It is reset when the coordinator goes.
    type Work: Default;

    fn hosts(shard: &Shard) -> &Hosts<Self>;
    fn topic(view: &View) -> &InternalTopic;
    fn finish(loader: Self::Loader, view: &View, cx: Context) -> Self;

    fn poll_records(&mut self) -> Option<&Records>;
    /// Starts whatever else a call has left to do.
    fn dispatch(&mut self, host: &Rc<Hosted<Self>>);
    fn next_deadline(&self) -> Option<Instant>;
    fn handle_timeout(&mut self, cx: Context);
}

pub struct Hosts<M: Machine>(RefCell<HashMap<PartitionId, Rc<Hosted<M>>>>);

impl<M: Machine> Default for Hosts<M> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<M: Machine> Hosts<M> {
    fn tell_all(&self, event: impl Fn(&mut M, Context)) {
        let all: Vec<_> = self.0.borrow().values().cloned().collect();
        all.iter().for_each(|hosted| hosted.tell(&event));
    }
}

/// The coordinators of one shard.
#[derive(Default)]
pub struct Coordinators {
    groups: Hosts<group::Coordinator>,
    transactions: Hosts<txn::Coordinator>,
    /// Counts waiting requests and ending transactions, so that no two have the same number.
    serials: std::cell::Cell<u64>,
}

impl Coordinators {
    fn next_serial(&self) -> u64 {
        self.serials.update(|last| last + 1);
        self.serials.get()
    }
}

/// Where a group or a transactional id is coordinated, or why it is not.
pub type Home = Result<PartitionId, ErrorCode>;

fn home_in<M: Machine>(view: &View, key: &str) -> Option<PartitionId> {
    let topic = view.image.topic_named(M::TOPIC)?;
    Some(PartitionId { topic: topic.id, index: partition_for(key, topic.partitions.len() as i32) })
}

impl Shard {
    /// The first key that is asked for makes the topic.
    pub async fn home<M: Machine>(&self, key: &str) -> Home {
        if let Some(home) = home_in::<M>(&self.view(), key) {
            return Ok(home);
        }
        // If another request was first, this fails and the topic is there all the same.
        Box::pin(self.commons.quorum.create_topics(vec![new_topic::<M>(&self.view())], false)).await;
        home_in::<M>(&self.view(), key).ok_or(ErrorCode::CoordinatorNotAvailable)
    }

    /// The partitions of this node's coordinators.
    pub fn homes<M: Machine>(&self) -> Vec<PartitionId> {
        let view = self.view();
        let states = view.image.topic_named(M::TOPIC).into_iter().flat_map(|topic| topic.partitions_by_id());
        states.filter(|(_, state)| state.leader == view.node()).map(|(id, _)| id).collect()
    }

    /// Has a coordinator answer `request`. This ends once the request has its place in line. The future that it
    /// gives ends when everything that the answer rests on is committed.
    pub async fn ask_coordinator<M, R, T, A, F>(
        self: &Rc<Self>,
        home: Home,
        request: R,
        answer: A,
        refuse: F,
    ) -> impl Future<Output = T> + use<M, R, T, A, F>
    where
        M: Machine,
        R: Send + 'static,
        T: Send + 'static,
        A: FnOnce(&mut M, Context, &R) -> T + Send + 'static,
        F: FnOnce(&R, ErrorCode) -> T + Send + 'static,
    {
        let home = match home {
            Ok(home) => home,
            Err(code) => return Either::Left(ready(refuse(&request, code))),
        };
        let on_owner = move |owner: Rc<Shard>| {
            let called =
                owner.hosted(home).and_then(|it| it.ask(|machine, cx| answer(machine, cx, &request)));
            async move {
                let committed = async { Called::committed(called?).await };
                committed.await.unwrap_or_else(|code| refuse(&request, code))
            }
        };
        Either::Right(self.forward(home.shard(self.shards()), on_owner).await)
    }

    /// Gathers something from each of this node's coordinators.
    pub async fn ask_coordinators<M: Machine, T: Clone + Send + 'static>(
        self: &Rc<Self>,
        gather: impl FnOnce(&mut M, Context) -> Vec<T> + Clone + Send + 'static,
    ) -> Result<Vec<T>, ErrorCode> {
        let ask = async |home| {
            let gather = gather.clone();
            self.ask_coordinator(Ok(home), (), |it, cx, ()| Ok(gather(it, cx)), |(), code| Err(code))
                .await
                .await
        };
        let answers = futures_util::future::join_all(self.homes::<M>().into_iter().map(ask)).await;
        // One that has just moved away is its new node's to list.
        let ours = answers.into_iter().filter(|answer| !matches!(answer, Err(ErrorCode::NotCoordinator)));
        ours.collect::<Result<Vec<_>, _>>().map(|answers| answers.concat())
    }

    fn hosted<M: Machine>(self: &Rc<Self>, home: PartitionId) -> Result<Rc<Hosted<M>>, ErrorCode> {
        let partition = self.partition(home).map_err(|code| match code {
            ErrorCode::NotLeaderOrFollower => ErrorCode::NotCoordinator,
            _ => ErrorCode::CoordinatorNotAvailable,
        })?;
        Ok(self.host(partition))
    }

    fn host<M: Machine>(self: &Rc<Self>, partition: Rc<Partition>) -> Rc<Hosted<M>> {
        let (Hosts(hosts), home) = (M::hosts(self), partition.log.id);
        if let Some(hosted) = hosts.borrow().get(&home).filter(|hosted| hosted.is_current()) {
            return hosted.clone();
        }
        let hosted = Hosted::start(self, partition);
        hosts.borrow_mut().insert(home, hosted.clone()).inspect(|old| old.resign());
        hosted
    }

    /// Keeps a coordinator for each partition that this shard leads and that has anything to load, since sessions
    /// must expire and transactions end whether or not anyone asks.
    pub(super) async fn host_coordinators(self: &Rc<Self>) {
        loop {
            let seen = self.view();
            self.review_hosts::<group::Coordinator>();
            self.review_hosts::<txn::Coordinator>();
            let news = self.until_view(|view| !std::ptr::eq(view, &*seen));
            select(pin!(news), pin!(self.replicas.until_a_move_ends())).await;
        }
    }

    fn review_hosts<M: Machine>(self: &Rc<Self>) {
        let ended: Vec<_> = M::hosts(self).0.borrow_mut().extract_if(|_, it| !it.is_current()).collect();
        ended.into_iter().for_each(|(_, hosted)| hosted.resign());
        let led = self.homes::<M>().into_iter().filter_map(|home| self.replicas.in_use(home));
        for partition in led.filter(|it| it.term().is_some() && it.log.start() < it.log.end()) {
            self.host::<M>(partition);
        }
    }

    /// Tells the coordinators of a new view.
    pub(super) fn update_coordinators(&self, topics_deleted: bool, settings_changed: bool) {
        let (Coordinators { groups, transactions, .. }, view) = (&self.coordinators, self.replicas.view());
        if settings_changed {
            let config = view.settings.broker();
            groups.tell_all(|it, cx| it.set_settings(cx, group::Settings::of(config)));
            transactions.tell_all(|it, _| it.set_settings(txn::Settings::of(config)));
        }
        groups.tell_all(|it, cx| {
            if topics_deleted { it.handle_topics_deleted(cx) } else { it.handle_topics_changed() }
        });
    }
}

fn new_topic<M: Machine>(view: &View) -> NewTopic {
    let config = M::topic(view);
    let configs = [
        ("cleanup.policy", "compact".to_owned()),
        ("compression.type", "producer".to_owned()),
        ("segment.bytes", config.segment_bytes.to_string()),
    ];
    NewTopic {
        partitions: config.partitions,
        replication_factor: config.replication_factor,
        configs: configs.map(|(name, value)| (name.to_owned(), Some(value))).into(),
        internal: true,
        ..NewTopic::named(M::TOPIC)
    }
}
