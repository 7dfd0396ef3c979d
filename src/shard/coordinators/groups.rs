//! What only the coordinators of groups need: requests that wait for other members, and offsets in transactions.

use std::pin::pin;
use std::rc::Rc;
use std::time::Instant;

use foldhash::HashMap;
use futures_util::future::{Either, ready, select};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot::{self, Sender};

use super::{Home, Hosted, Hosts, Machine};
use crate::config::InternalTopic;
use crate::coordination::Records;
use crate::group::{Context, Coordinator, Loader, Progress, Reply, Settings, Token, refuse};
use crate::metadata::OFFSETS_TOPIC;
use crate::partition::Receipt;
use crate::runtime::{Pace, spawn};
use crate::shard::{Claim, Shard, View};
use crate::types::{ErrorCode, PartitionId};
use crate::wire::Marker;

impl Machine for Coordinator {
    const TOPIC: &str = OFFSETS_TOPIC;
    type Loader = Loader;
    type Work = HashMap<Token, Sender<Reply>>;

    fn hosts(shard: &Shard) -> &Hosts<Self> {
        &shard.coordinators.groups
    }

    fn topic(view: &View) -> &InternalTopic {
        &view.settings.broker().offsets.topic
    }

    fn finish(loader: Loader, view: &View, cx: Context) -> Self {
        loader.finish(cx, Settings::of(view.settings.broker()), fastrand::u64(..))
    }

    fn poll_records(&mut self) -> Option<&Records> {
        self.poll_records()
    }

    fn dispatch(&mut self, host: &Rc<Hosted<Self>>) {
        let addressed = |(token, reply)| Some((host.work.borrow_mut().remove(&token)?, reply));
        let replies: Vec<_> = std::iter::from_fn(|| self.poll_reply()).filter_map(addressed).collect();
        if !replies.is_empty() {
            let receipt = host.last_write.borrow().clone();
            spawn(async move {
                if receipt.redeem().await.is_ok() {
                    replies.into_iter().for_each(|(sender, reply)| drop(sender.send(reply)));
                }
            });
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.next_deadline()
    }

    fn handle_timeout(&mut self, cx: Context) {
        self.handle_timeout(cx);
    }
}

impl Shard {
    pub async fn home_of(&self, group_id: &str) -> Home {
        self.home::<Coordinator>(group_id).await
    }

    /// The groups that this shard coordinates. One may be there twice.
    pub async fn group_progress(&self) -> Vec<Progress> {
        let hosts = Vec::from_iter(self.coordinators.groups.0.borrow().values().cloned());
        let (mut groups, mut pace) = (Vec::new(), Pace::default());
        for hosted in hosts {
            let mut before = usize::MAX;
            while let Some((place, group)) = hosted.peek(|coordinator| coordinator.progress_before(before)) {
                groups.push(group);
                before = place;
                pace.step().await;
            }
        }
        groups
    }

    /// Succeeds once the group's coordinator has shown, by committing a record, that no other has taken its place.
    pub async fn prove_coordinator(self: &Rc<Self>, group_id: &str) -> Result<(), ErrorCode> {
        let home = self.home_of(group_id).await?;
        let on_owner = move |owner: Rc<Shard>| async move {
            let hosted = owner.hosted::<Coordinator>(home)?;
            // Every later answer would wait behind a record that cannot commit, and each retry would add one.
            if hosted.partition.lacks_replicas() {
                return Err(ErrorCode::CoordinatorNotAvailable);
            }
            hosted.ask(|coordinator, _| coordinator.prove_current())?.committed().await
        };
        self.forward(home.shard(self.shards()), on_owner).await.await
    }

    /// For a request that waits for other members. It is withdrawn if `given_up` ends first.
    pub async fn wait_for_coordinator(
        self: &Rc<Self>,
        group_id: StrBytes,
        start: impl FnOnce(&mut Coordinator, Context, Token) + Send + 'static,
        given_up: impl Future<Output = ()>,
    ) -> Result<Reply, ErrorCode> {
        let home = self.home_of(&group_id).await?;
        let (sender, receiver) = oneshot::channel();
        let begin = move |owner: Rc<Shard>| {
            let token = Token(owner.coordinators.next_serial());
            let begin = |hosted: Rc<Hosted<Coordinator>>| {
                hosted.call(|coordinator, cx| {
                    hosted.work.borrow_mut().insert(token, sender);
                    start(coordinator, cx, token);
                })
            };
            ready(owner.hosted(home).and_then(begin).map(|_| token))
        };
        let owner = home.shard(self.shards());
        let token = self.forward(owner, begin).await.await?;
        if let Either::Left((reply, _)) = select(receiver, pin!(given_up)).await {
            return reply.map_err(|_| ErrorCode::CoordinatorNotAvailable);
        }
        let withdraw = move |hosted: Rc<Hosted<Coordinator>>| {
            if hosted.work.borrow_mut().remove(&token).is_some() {
                hosted.tell(|coordinator, cx| coordinator.abandon(cx, &group_id, token));
            }
        };
        let withdrawn = self.forward(owner, move |owner| ready(owner.hosted(home).map(withdraw))).await.await;
        withdrawn.and(Err(ErrorCode::CoordinatorNotAvailable))
    }

    /// Commits offsets in a transaction, if its coordinator vouches for that.
    pub async fn commit_in_transaction(
        self: &Rc<Self>,
        claim: Claim,
        version: i16,
        request: OffsetCommitRequest,
    ) -> OffsetCommitResponse {
        let home = match self.home_of(&request.group_id).await {
            Ok(home) => home,
            Err(code) => return refuse::offset_commit(&request, code),
        };
        let on_owner = move |owner: Rc<Shard>| async move {
            let committed = owner.commit_here(home, &claim, version, &request).await;
            committed.unwrap_or_else(|code| refuse::offset_commit(&request, code))
        };
        self.forward(home.shard(self.shards()), on_owner).await.await
    }

    async fn commit_here(
        self: &Rc<Self>,
        home: PartitionId,
        claim: &Claim,
        version: i16,
        request: &OffsetCommitRequest,
    ) -> Result<OffsetCommitResponse, ErrorCode> {
        let hosted = self.hosted::<Coordinator>(home)?;
        let place = hosted.partition.line_up(claim.producer);
        if let Some(place) = &place {
            place.turn().await;
            if place.needs_voucher() {
                let voucher = self.vouch(claim, vec![home]).await.for_partition(0);
                place.pass(voucher).map_err(|refusal| match refusal.code {
                    ErrorCode::NotLeaderOrFollower => ErrorCode::NotCoordinator,
                    code => claim.code_for_client(code, ErrorCode::CoordinatorLoadInProgress),
                })?;
            }
        }
        hosted.partition.check_producer_epoch(claim.producer)?;
        let called =
            hosted.ask(|coordinator, cx| coordinator.txn_offset_commit(cx, version, claim.producer, request));
        drop(place);
        called?.committed().await
    }

    /// Tells the groups in a partition, if it holds any, of a marker that was just appended there.
    pub(in crate::shard) fn tell_groups_of(&self, partition: PartitionId, marker: Marker, receipt: &Receipt) {
        let hosted = self.coordinators.groups.0.borrow().get(&partition).cloned();
        if let Some(hosted) = hosted {
            hosted.last_write.replace(receipt.clone());
            hosted.tell(|coordinator, cx| coordinator.handle_marker(cx, marker.producer.id, marker.verdict));
        }
    }
}
