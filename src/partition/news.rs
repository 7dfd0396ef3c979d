//! What a shard's replicas have to tell the controller. News is repeated until the metadata shows its effect.

use std::cell::RefCell;
use std::rc::Rc;

use super::Replicas;
use super::feed::Partitions;
use crate::controller::ReplicaNews;
use crate::metadata::{Image, Standing};
use crate::replication::Proposal;
use crate::runtime::Condition;
use crate::storage::{Disk, Share, Store};
use crate::types::{DirectoryId, NodeId, PartitionId, Timestamp};

/// The partitions that may have news.
#[derive(Default)]
pub(super) struct News {
    fresh: RefCell<Partitions>,
    told: RefCell<Partitions>,
    /// Directories whose failure the controller may not know of, and whether that is to be told now.
    failed: RefCell<Vec<(DirectoryId, bool)>>,
    raised: Condition,
}

impl News {
    pub fn raise(&self, partition: PartitionId) {
        self.fresh.borrow_mut().insert(partition);
        self.raised.notify();
    }

    pub fn raise_failure(&self, directory: DirectoryId) {
        self.failed.borrow_mut().push((directory, true));
        self.raised.notify();
    }

    pub fn repeat(&self) {
        self.failed.take().into_iter().for_each(|(directory, _)| self.raise_failure(directory));
        self.told.take().into_iter().for_each(|partition| self.raise(partition));
    }
}

/// The damage that a start has found, to be told in the name of the node's last run. Once it has registered it may be
/// elected, and the controller then forgets the other eligible replicas unless the minimum needs them.
pub fn losses_at_start(
    image: &Image,
    node: NodeId,
    directory: DirectoryId,
    share: &Share,
) -> Vec<ReplicaNews> {
    let is_home =
        |id: &PartitionId| image.partition(*id).and_then(|it| it.directory_of(node)) == Some(directory);
    share.damaged().filter(is_home).map(|partition| ReplicaNews::Lost { partition }).collect()
}

impl<D: Disk> Replicas<D> {
    pub async fn next_news(&self, now: impl Fn() -> Timestamp) -> Vec<ReplicaNews> {
        let News { fresh, told, failed, raised } = &self.news;
        loop {
            raised.until(|| !fresh.borrow().is_empty() || failed.borrow().iter().any(|&(_, due)| due)).await;
            let mut all = self.failures();
            for id in fresh.take() {
                match self.news_of(id) {
                    Some(news) => {
                        told.borrow_mut().insert(id);
                        all.push(news);
                    }
                    None => self.replace_if_damaged(id, now()).await,
                }
            }
            raised.notify();
            if !all.is_empty() {
                return all;
            }
        }
    }

    /// Waits until there is news that a tick would repeat.
    pub async fn until_news_is_out(&self) {
        let News { told, failed, raised, .. } = &self.news;
        raised.until(|| !told.borrow().is_empty() || !failed.borrow().is_empty()).await;
    }

    fn failures(&self) -> Vec<ReplicaNews> {
        let (view, mut failed) = (self.view(), self.news.failed.borrow_mut());
        let registered = view.image.broker(view.node());
        failed
            .retain(|(directory, _)| registered.is_some_and(|broker| broker.directories.contains(directory)));
        let due = failed.iter_mut().filter_map(|(directory, due)| std::mem::take(due).then_some(*directory));
        due.map(|directory| ReplicaNews::DirectoryFailed { directory }).collect()
    }

    fn damaged(&self, id: PartitionId) -> Option<Rc<Store<D>>> {
        let view = self.view();
        let store = self.store_of(&view, view.image.partition(id)?).ok()?;
        store.existing_log(id)?.damage().map(|_| store)
    }

    fn news_of(&self, id: PartitionId) -> Option<ReplicaNews> {
        let view = self.view();
        let (node, state) = (view.node(), view.image.partition(id)?);
        let standing = state.standing_of(node);
        match self.replica(id) {
            Ok(partition) if !state.has_leader() && standing == Some(Standing::Restarted(None)) => {
                Some(ReplicaNews::Ends {
                    partition: id,
                    leader_epoch: state.leader_epoch,
                    end: partition.log_end(),
                })
            }
            Ok(partition) => {
                let Proposal { version, isr, joining } =
                    partition.with_leader(|leader| leader.proposal().cloned())??;
                Some(ReplicaNews::InSync {
                    partition: id,
                    leader_epoch: state.leader_epoch,
                    version,
                    isr,
                    joining,
                })
            }
            Err(_) if self.damaged(id).is_some() => {
                let is_counted_on =
                    state.isr.contains(&node) || standing.is_some_and(|it| it != Standing::Lost);
                is_counted_on.then_some(ReplicaNews::Lost { partition: id })
            }
            Err(_) => self.moves.news(id, state.version),
        }
    }

    /// Sets a damaged copy aside once the controller no longer counts on it, so that it is copied from the leader anew.
    async fn replace_if_damaged(&self, id: PartitionId, now: Timestamp) {
        let view = self.view();
        let Some(state) = view.image.partition(id) else { return };
        let is_counted_on = state.isr.contains(&view.node()) || state.standing_of(view.node()).is_some();
        let Some(store) = self.damaged(id).filter(|_| !is_counted_on) else { return };
        match store.set_aside(&store.log(id), now).await {
            Ok(()) => {
                tracing::warn!("the damaged copy of partition {id} is set aside, and a new one is made")
            }
            Err(error) => {
                tracing::error!("cannot set the damaged copy of partition {id} aside: {error}");
                self.news.told.borrow_mut().insert(id);
            }
        }
    }
}
