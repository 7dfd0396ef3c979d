//! Takes work to the shard that owns a partition, and brings the outcome back.
//!
//! Work for this shard runs in place. What one shard sends to another starts there in the order that it was sent.

use std::rc::Rc;

use futures_util::future::{Either, try_join_all};
use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::{Commons, Shard};
use crate::partition::Partition;
use crate::runtime::{Pace, spawn};
use crate::types::{ErrorCode, PartitionId};

pub type Job = Box<dyn FnOnce(&Rc<Shard>) + Send>;

/// The node is ending.
#[derive(Debug)]
pub struct ShardGone;

impl Commons {
    /// Runs `work` on one shard, from any thread.
    pub fn on_shard<T: Send + 'static, F: Future<Output = T> + 'static>(
        &self,
        shard: usize,
        work: impl FnOnce(Rc<Shard>) -> F + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, receiver) = oneshot::channel();
        self.mailboxes[shard].send(Box::new(move |shard| {
            let outcome = work(shard.clone());
            spawn(async move { drop(sender.send(outcome.await)) });
        }));
        receiver
    }

    /// Runs `work` on every shard, from any thread. Callers bound how many of these they have under way.
    pub fn on_shards<T, F, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<Vec<T>, ShardGone>> + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
        W: FnOnce(Rc<Shard>) -> F + Clone + Send + 'static,
    {
        all(Vec::from_iter((0..self.mailboxes.len()).map(|shard| self.on_shard(shard, work.clone()))))
    }
}

pub(super) async fn all<T>(answers: Vec<oneshot::Receiver<T>>) -> Result<Vec<T>, ShardGone> {
    try_join_all(answers).await.map_err(|_| ShardGone)
}

impl Shard {
    pub fn shards(&self) -> usize {
        self.commons.mailboxes.len()
    }

    pub(super) async fn receive_jobs(self: &Rc<Self>) {
        let mut pace = Pace::default();
        loop {
            let job = self.commons.mailboxes[self.index].receive().await;
            self.view();
            job(self);
            pace.step().await;
        }
    }

    /// Calls `work` on a shard. This ends once the call has its place in line; the future that it gives ends when
    /// that of `work` has.
    pub async fn forward<T, F, W>(
        self: &Rc<Self>,
        shard: usize,
        work: W,
    ) -> impl Future<Output = T> + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
        W: FnOnce(Rc<Shard>) -> F + Send + 'static,
    {
        if shard == self.index {
            return Either::Left(work(self.clone()));
        }
        let messages = &self.budgets.messages[shard];
        messages.room().await;
        let (place, receiver) = (messages.charge(1), self.commons.on_shard(shard, work));
        Either::Right(async move {
            let _place = place;
            match receiver.await {
                Ok(outcome) => outcome,
                // The other shard has ended, so the node is ending.
                Err(_) => std::future::pending().await,
            }
        })
    }

    /// Forwards each owner its share of `targets` in one message. `work` gives one outcome for each target of its
    /// share, and all outcomes come back in the order of `targets`. A target that is an error is its own outcome.
    pub async fn scatter<A, T, E, F, W>(
        self: &Rc<Self>,
        targets: Vec<Result<(PartitionId, A), E>>,
        work: W,
    ) -> impl Future<Output = Vec<Result<T, E>>> + use<A, T, E, F, W>
    where
        A: Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
        F: Future<Output = Vec<Result<T, E>>> + 'static,
        W: FnOnce(Rc<Shard>, Vec<(PartitionId, A)>) -> F + Clone + Send + 'static,
    {
        let (shards, even_share) = (self.shards(), targets.len().div_ceil(self.shards()));
        let mut shares: SmallVec<[(usize, Vec<_>); 2]> = SmallVec::new();
        let mut route = |(id, argument): (PartitionId, A)| {
            let owner = id.shard(shards);
            let share = shares.iter().position(|share| share.0 == owner).unwrap_or_else(|| {
                shares.push((owner, Vec::with_capacity(even_share)));
                shares.len() - 1
            });
            shares[share].1.push((id, argument));
            share
        };
        let routes: Vec<Result<usize, E>> =
            targets.into_iter().map(|target| target.map(&mut route)).collect();

        let mut forwarded = SmallVec::<[_; 2]>::new();
        for (owner, share) in shares {
            let work = work.clone();
            forwarded.push(self.forward(owner, |shard| work(shard, share)).await);
        }
        async move {
            let mut outcomes = SmallVec::<[_; 2]>::new();
            for share in forwarded {
                outcomes.push(share.await.into_iter());
            }
            let mut outcome = |share: usize| outcomes[share].next().expect("each target has an outcome");
            routes.into_iter().map(|route| route.and_then(&mut outcome)).collect()
        }
    }

    /// Runs `work` on each target's partition, on whichever shard that is, if this node leads it.
    pub async fn on_owners<A: Send + 'static, T: Send + 'static>(
        self: &Rc<Self>,
        targets: Vec<Result<(PartitionId, A), ErrorCode>>,
        work: impl AsyncFn(&Shard, &Partition, A) -> Result<T, ErrorCode> + Clone + Send + 'static,
    ) -> Vec<Result<T, ErrorCode>> {
        let if_leading = async move |shard: &Shard, partition: &Partition, argument| {
            partition.term().ok_or(ErrorCode::NotLeaderOrFollower)?;
            work(shard, partition, argument).await
        };
        self.on_replicas(targets, if_leading).await
    }

    /// Like `on_owners`, for followers too.
    pub async fn on_replicas<A: Send + 'static, T: Send + 'static>(
        self: &Rc<Self>,
        targets: Vec<Result<(PartitionId, A), ErrorCode>>,
        work: impl AsyncFn(&Shard, &Partition, A) -> Result<T, ErrorCode> + Clone + Send + 'static,
    ) -> Vec<Result<T, ErrorCode>> {
        let on_share = move |shard: Rc<Shard>, share: Vec<(PartitionId, A)>| async move {
            let (mut outcomes, mut pace) = (Vec::with_capacity(share.len()), Pace::default());
            for (id, argument) in share {
                outcomes.push(async { work(&shard, &*shard.replicas.served(id)?, argument).await }.await);
                pace.step().await;
            }
            outcomes
        };
        self.scatter(targets, on_share).await.await
    }
}
