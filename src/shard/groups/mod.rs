//! Takes a group's requests to its coordinator, which lives with the group's partition of `__consumer_offsets`.

mod hosted;
mod surroundings;

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use futures_util::future::{Either, ready, select};
use hosted::{Called, Hosted};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot;

use super::{Shard, View};
use crate::controller::NewTopic;
use crate::group::{self, Context, Coordinator, Token};
use crate::metadata::{OFFSETS_TOPIC, Topic};
use crate::partition::Partition;
use crate::types::{ErrorCode, PartitionId};

/// The coordinators of one shard.
#[derive(Default)]
pub struct Groups {
    hosted: RefCell<HashMap<PartitionId, Rc<Hosted>>>,
    tokens: Cell<u64>,
}

/// Where a group is coordinated, or why it is not.
pub type Home = Result<PartitionId, ErrorCode>;

impl Shard {
    /// The first group that is asked for makes the topic.
    pub async fn home_of(&self, group_id: &str) -> Home {
        let home = |topic: &Arc<Topic>| PartitionId {
            topic: topic.id,
            index: crate::coordination::partition_for(group_id, topic.partitions.len() as i32),
        };
        if let Some(topic) = self.view().image.topic_named(OFFSETS_TOPIC) {
            return Ok(home(topic));
        }
        // If another request was first, this fails and the topic is there all the same.
        Box::pin(self.commons.quorum.create_topics(vec![offsets_topic(&self.view())], false)).await;
        self.view().image.topic_named(OFFSETS_TOPIC).map(home).ok_or(ErrorCode::CoordinatorNotAvailable)
    }

    /// The partitions of this node's coordinators.
    pub fn homes(&self) -> Vec<PartitionId> {
        let view = self.view();
        let topic = view.image.topic_named(OFFSETS_TOPIC);
        let states = topic.into_iter().flat_map(|topic| topic.partitions_by_id());
        states.filter(|(_, state)| state.leader == view.node()).map(|(id, _)| id).collect()
    }

    /// Has a coordinator answer `request`. This ends once the request has its place in line. The future that it
    /// gives ends when everything that the answer rests on is committed.
    pub async fn ask_coordinator<R, T, A, F>(
        self: &Rc<Self>,
        home: Home,
        request: R,
        answer: A,
        refuse: F,
    ) -> impl Future<Output = T> + use<R, T, A, F>
    where
        R: Send + 'static,
        T: Send + 'static,
        A: FnOnce(&mut Coordinator, Context, &R) -> T + Send + 'static,
        F: FnOnce(&R, ErrorCode) -> T + Send + 'static,
    {
        let home = match home {
            Ok(home) => home,
            Err(code) => return Either::Left(ready(refuse(&request, code))),
        };
        let on_owner = move |owner: Rc<Shard>| {
            let call = |hosted: Rc<Hosted>| match hosted.partition.store.is_stuck() {
                true => Err(ErrorCode::CoordinatorNotAvailable),
                false => hosted.call(&owner, |coordinator, cx| answer(coordinator, cx, &request)),
            };
            let called = owner.hosted(home).and_then(call);
            let deadline = Instant::now() + owner.replicas.view().settings.broker().offsets.commit_timeout;
            async move {
                let committed = async {
                    let Called { outcome, receipt } = called?;
                    receipt.redeem_by(deadline).await.map_err(|_| ErrorCode::CoordinatorNotAvailable)?;
                    Ok(outcome)
                };
                committed.await.unwrap_or_else(|code| refuse(&request, code))
            }
        };
        Either::Right(self.forward(home.shard(self.shards()), on_owner).await)
    }

    /// For a request that waits for other members. It is withdrawn if `given_up` ends first.
    pub async fn wait_for_coordinator(
        self: &Rc<Self>,
        group_id: StrBytes,
        start: impl FnOnce(&mut Coordinator, Context, Token) + Send + 'static,
        given_up: impl Future<Output = ()>,
    ) -> Result<group::Reply, ErrorCode> {
        let home = self.home_of(&group_id).await?;
        let (sender, receiver) = oneshot::channel();
        let begin = move |owner: Rc<Shard>| {
            let token = Token(owner.groups.tokens.replace(owner.groups.tokens.get() + 1));
            let begin = |hosted: Rc<Hosted>| hosted.begin(&owner, token, sender, start);
            ready(owner.hosted(home).and_then(begin).map(|()| token))
        };
        let owner = home.shard(self.shards());
        let token = self.forward(owner, begin).await.await?;
        if let Either::Left((reply, _)) = select(receiver, pin!(given_up)).await {
            return reply.map_err(|_| ErrorCode::CoordinatorNotAvailable);
        }
        let withdraw =
            move |owner: Rc<Shard>| ready(owner.hosted(home).map(|it| it.withdraw(&owner, &group_id, token)));
        self.forward(owner, withdraw).await.await.and(Err(ErrorCode::CoordinatorNotAvailable))
    }

    fn hosted(self: &Rc<Self>, home: PartitionId) -> Result<Rc<Hosted>, ErrorCode> {
        let partition = self.partition(home).map_err(|code| match code {
            ErrorCode::NotLeaderOrFollower => ErrorCode::NotCoordinator,
            _ => ErrorCode::CoordinatorNotAvailable,
        })?;
        if let Some(hosted) = self.groups.hosted.borrow().get(&home).filter(|hosted| hosted.is_current()) {
            return Ok(hosted.clone());
        }
        let hosted = Hosted::start(self, partition);
        self.groups.hosted.borrow_mut().insert(home, hosted.clone()).inspect(|old| old.resign());
        Ok(hosted)
    }

    /// Keeps a coordinator for each partition that this shard leads and that has anything to load, since sessions and
    /// offsets must expire whether or not anyone asks.
    pub(super) async fn host_coordinators(self: &Rc<Self>) {
        loop {
            let seen = self.view();
            let ended: Vec<_> =
                self.groups.hosted.borrow_mut().extract_if(|_, it| !it.is_current()).collect();
            ended.into_iter().for_each(|(_, hosted)| hosted.resign());
            let has_records = |it: Rc<Partition>| it.log.start() < it.log.end();
            for home in
                self.homes().into_iter().filter(|&home| self.replicas.in_use(home).is_some_and(has_records))
            {
                drop(self.hosted(home));
            }
            self.until_view(|view| !std::ptr::eq(view, &*seen)).await;
        }
    }

    /// Tells the coordinators of a new view.
    pub(super) fn update_coordinators(&self, topics_deleted: bool, settings_changed: bool) {
        let all: Vec<_> = self.groups.hosted.borrow().values().cloned().collect();
        let settings =
            settings_changed.then(|| surroundings::settings(self.replicas.view().settings.broker()));
        for hosted in all {
            hosted.tell(self, |coordinator, cx| {
                settings.iter().for_each(|settings| coordinator.set_settings(cx, settings.clone()));
                if topics_deleted {
                    coordinator.handle_topics_deleted(cx)
                } else {
                    coordinator.handle_topics_changed()
                }
            });
        }
    }
}

fn offsets_topic(view: &View) -> NewTopic {
    let config = &view.settings.broker().offsets;
    let configs = [
        ("cleanup.policy", "compact".to_owned()),
        ("compression.type", "producer".to_owned()),
        ("segment.bytes", config.topic_segment_bytes.to_string()),
    ];
    NewTopic {
        partitions: config.topic_partitions,
        replication_factor: config.topic_replication_factor,
        configs: configs.map(|(name, value)| (name.to_owned(), Some(value))).into(),
        internal: true,
        ..NewTopic::named(OFFSETS_TOPIC)
    }
}
