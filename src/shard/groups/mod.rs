//! Takes a group's requests to its coordinator, which lives with the group's partition of `__consumer_offsets`.

mod hosted;
mod surroundings;

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::{Either, ready, select};
use hosted::{Called, Hosted};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot;

use super::{Shard, View};
use crate::controller::NewTopic;
use crate::group::{self, Context, Coordinator, Token};
use crate::metadata::{OFFSETS_TOPIC, Topic};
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

    /// The partitions of all coordinators.
    pub fn homes(&self) -> Vec<PartitionId> {
        let view = self.view();
        let topic = view.image.topic_named(OFFSETS_TOPIC);
        topic.into_iter().flat_map(|topic| topic.partitions_by_id().map(|(id, _)| id)).collect()
    }

    /// Has a coordinator answer `request`. This ends once the request has its place in line. The future that it
    /// gives ends when everything that the answer rests on is durable.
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
            let call =
                |hosted: Rc<Hosted>| hosted.call(&owner, |coordinator, cx| answer(coordinator, cx, &request));
            let hosted = if owner.store.is_stuck() {
                Err(ErrorCode::CoordinatorNotAvailable)
            } else {
                owner.hosted(home)
            };
            let outcome = hosted.and_then(call).map_err(|code| refuse(&request, code));
            async move {
                match outcome {
                    Ok(Called { outcome: answer, ticket, wrote }) => {
                        owner.store.redeem(ticket).await;
                        if wrote {
                            owner.store.room().await;
                        }
                        answer
                    }
                    Err(refusal) => refusal,
                }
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
        if let Some(hosted) = self.groups.hosted.borrow().get(&home) {
            return Ok(hosted.clone());
        }
        let hosted =
            Hosted::start(self, self.partition(home).map_err(|_| ErrorCode::CoordinatorNotAvailable)?);
        self.groups.hosted.borrow_mut().insert(home, hosted.clone());
        Ok(hosted)
    }

    /// Starts loading the coordinators that have anything to load, since their sessions and offsets must expire.
    pub(super) fn load_coordinators(self: &Rc<Self>) {
        for home in self.homes().into_iter().filter(|&home| self.partition_in_use(home).is_some()) {
            drop(self.hosted(home));
        }
    }

    /// Tells the coordinators of a new view.
    pub(super) fn update_coordinators(&self, topics_deleted: bool, settings_changed: bool) {
        let all: Vec<_> = self.groups.hosted.borrow().values().cloned().collect();
        let settings = settings_changed.then(|| surroundings::settings(self.view.borrow().settings.broker()));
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
