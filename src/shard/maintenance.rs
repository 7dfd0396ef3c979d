//! What a shard does for its partitions from time to time.

use std::time::{Duration, Instant};

use futures_util::future::join;

use super::Shard;
use crate::config::BrokerConfig;
use crate::partition::Partition;
use crate::runtime::{Pace, timeout};
use crate::types::Timestamp;

/// However low a setting is, a shard does not spin.
const MIN_INTERVAL: Duration = Duration::from_millis(10);

impl Shard {
    pub(super) async fn maintain(&self) {
        let expiring = async {
            loop {
                self.wait(|config| config.retention_check_interval.min(config.producer_id_expiration)).await;
                self.expire().await;
            }
        };
        let compacting = async {
            loop {
                self.wait(|config| config.cleaner.backoff).await;
                while self.compact().await {}
            }
        };
        join(expiring, compacting).await;
    }

    /// Sleeps for as long as a setting says, which may change meanwhile.
    async fn wait(&self, interval: impl Fn(&BrokerConfig) -> Duration) {
        let (start, interval) =
            (Instant::now(), || interval(self.replicas.view().settings.broker()).max(MIN_INTERVAL));
        loop {
            let planned = interval();
            let changed = self.view_changed.until(|| interval() != planned);
            if timeout(planned.saturating_sub(start.elapsed()), changed).await.is_none() {
                return;
            }
        }
    }

    /// Gives each log that needs it one pass, the dirtiest first. Says whether any has more to clean.
    async fn compact(&self) -> bool {
        let (cleaner, mut pace) = (self.view().settings.broker().cleaner.clone(), Pace::default());
        let due = |partition: &Partition| {
            // A copy in another directory needs the markers and tombstones of the records that it has.
            let stays = self.replicas.moving_to(partition.log.id).is_none();
            let policy = partition.compaction().filter(|_| cleaner.enabled && stays)?;
            Some((partition.store.compaction_urgency(&partition.log, &policy, Timestamp::now())?, policy))
        };
        let mut dirty = Vec::new();
        for partition in self.replicas.all() {
            dirty.extend(due(&partition).map(|(urgency, _)| (urgency, partition)));
            pace.step().await;
        }
        dirty.sort_by(|one, other| other.0.total_cmp(&one.0));

        let (memory, mut more) = (cleaner.dedupe_buffer_bytes as usize / self.shards(), false);
        for (_, partition) in dirty {
            // Its settings may have changed during the earlier passes.
            let Some((_, policy)) = due(&partition) else { continue };
            match partition.store.compact(&partition.log, &policy, memory, Timestamp::now()).await {
                Ok(pass) => more |= pass.partial && pass.records > 0,
                Err(error) => tracing::error!("cannot compact partition {}: {error}", partition.log.id),
            }
        }
        more
    }

    async fn expire(&self) {
        let now = Timestamp::now();
        let producers_since = now - self.view().settings.broker().producer_id_expiration;
        let mut pace = Pace::default();
        for partition in self.replicas.all() {
            partition.log.forget_producers_quiet_since(producers_since);
            partition.expire(now);
            pace.step().await;
        }
    }
}
