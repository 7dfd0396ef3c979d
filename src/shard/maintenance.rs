//! What a shard does for its partitions from time to time.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Shard;
use crate::config::BrokerConfig;
use crate::partition::Partition;
use crate::runtime::{Pace, timeout};
use crate::types::Timestamp;

impl Shard {
    pub(super) async fn maintain(&self) {
        loop {
            self.wait(|config| config.retention_check_interval.min(config.producer_id_expiration)).await;
            self.expire().await;
        }
    }

    /// Sleeps for as long as a setting says, which may change meanwhile.
    async fn wait(&self, interval: impl Fn(&BrokerConfig) -> Duration) {
        let (start, interval) = (Instant::now(), || interval(self.view.borrow().settings.broker()));
        loop {
            let planned = interval();
            let changed = self.view_changed.until(|| interval() != planned);
            if timeout(planned.saturating_sub(start.elapsed()), changed).await.is_none() {
                return;
            }
        }
    }

    fn all_partitions(&self) -> Vec<Rc<Partition>> {
        self.partitions.borrow().values().cloned().collect()
    }

    async fn expire(&self) {
        let now = Timestamp::now();
        let producers_since = now - self.view().settings.broker().producer_id_expiration;
        let (mut dropped, mut pace) = (false, Pace::default());
        for partition in self.all_partitions() {
            partition.log.forget_producers_quiet_since(producers_since);
            dropped |= partition.expire(now);
            pace.step().await;
        }
        if dropped {
            // The store logs a checkpoint that fails, and tries it again.
            drop(self.store.checkpoint().await);
        }
    }
}
