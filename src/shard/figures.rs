//! What a shard tells those who watch the node. Nothing here is kept up to date: it is read when it is asked for.

use std::rc::Rc;
use std::time::Duration;

use super::routing::all;
use super::{Commons, Shard, ShardGone};
use crate::metrics::{self, Counters, Histogram};
use crate::runtime::{self, Pace};
use crate::types::{DirectoryId, Offset, PartitionId};

pub struct ShardState {
    pub counters: Counters,
    pub cpu: Duration,
    pub request_bytes: usize,
    pub reply_bytes: usize,
    pub connection_limit: usize,
    /// One for each data directory that works.
    pub stores: Vec<StoreState>,
}

pub struct StoreState {
    pub directory: DirectoryId,
    pub syncs: Histogram,
    pub tail_bytes: u64,
    pub reserve_bytes: u64,
}

/// One replica on this node.
#[derive(Clone, Copy)]
pub struct Extent {
    pub bytes: u64,
    /// The start and the high watermark, if this node leads and can vouch for them.
    pub offsets: Option<(Offset, Offset)>,
}

impl Commons {
    /// Measures this node's replicas of these partitions, in no order.
    pub fn extents<I: IntoIterator<Item = PartitionId>>(
        &self,
        ids: I,
    ) -> impl Future<Output = Result<Vec<(PartitionId, Extent)>, ShardGone>> + use<I> {
        let mut shares = vec![Vec::new(); self.mailboxes.len()];
        ids.into_iter().for_each(|id| shares[id.shard(self.mailboxes.len())].push(id));
        let measure = |(shard, share)| self.on_shard(shard, move |shard| shard.extents(share));
        let shares = all(shares.into_iter().enumerate().map(measure).collect());
        async { Ok(shares.await?.concat()) }
    }
}

impl Shard {
    /// How many clients the whole node takes.
    pub fn connection_limit(&self) -> usize {
        self.view().settings.broker().max_connections.min(self.commons.max_connections)
    }

    pub fn state(&self) -> ShardState {
        let stores = self.replicas.stores().into_iter().map(|(directory, store)| StoreState {
            directory,
            syncs: store.sync_times(),
            tail_bytes: store.tail_bytes(),
            reserve_bytes: store.reserve_bytes(),
        });
        ShardState {
            stores: stores.collect(),
            counters: metrics::count(|counters| counters.clone()),
            cpu: runtime::thread_cpu_time(),
            request_bytes: self.budgets.requests.budget.spent() + self.budgets.huge_requests.budget.spent(),
            reply_bytes: self.budgets.replies.spent(),
            connection_limit: self.connection_limit(),
        }
    }

    async fn extents(self: Rc<Self>, ids: Vec<PartitionId>) -> Vec<(PartitionId, Extent)> {
        let (mut extents, mut pace) = (Vec::with_capacity(ids.len()), Pace::default());
        for id in ids {
            extents.extend(self.extent(id).map(|extent| (id, extent)));
            pace.step().await;
        }
        extents
    }

    /// A partition that has never been used is not made to take memory now.
    fn extent(&self, id: PartitionId) -> Option<Extent> {
        if let Some(partition) = self.replicas.in_use(id) {
            let offsets = (partition.log.start(), partition.high_watermark());
            return Some(Extent {
                bytes: partition.log.size(),
                offsets: partition.is_established().then_some(offsets),
            });
        }
        let view = self.replicas.view();
        let state = view.image.partition(id)?;
        Some(match self.replicas.store_in(state.directory_of(view.node())?).ok()?.existing_log(id) {
            Some(log) => Extent { bytes: log.size(), offsets: None },
            None => Extent { bytes: 0, offsets: (state.leader == view.node()).then(Default::default) },
        })
    }
}
