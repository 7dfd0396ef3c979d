//! Reads a topic as a member of a group. What the caller has marked as done is committed, and nothing else.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{Member, Protocol};
use crate::client::{Client, Consumer, Error, Fetched, Offsets, Place, Position, Result, Topic};
use crate::types::Offset;

/// Also how often offsets are committed.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

pub struct GroupConsumer {
    client: Client,
    topic: Topic,
    member: Member,
    consumer: Consumer,
    from: Place,
    /// Unless it follows, where the partitions ended at the start.
    ends: Option<Offsets>,
    uncommitted: Offsets,
}

impl GroupConsumer {
    /// Partitions without a committed offset are read from `from`. It joins in the classic protocol, which every
    /// broker serves and which groups of the consumer protocol admit too.
    pub async fn new(client: &Client, group: &str, topic: Topic, from: Place, follows: bool) -> Result<Self> {
        let ends =
            if follows { None } else { Some(client.offsets(&topic, &topic.indexes(), Position::End).await?) };
        Ok(Self {
            client: client.clone(),
            member: Member::new(client, group, topic.clone(), Protocol::Classic, HEARTBEAT_INTERVAL),
            consumer: Consumer::new(client, topic.clone()),
            topic,
            from,
            ends,
            uncommitted: Offsets::new(),
        })
    }

    /// The next records, or `None` once its share is read and it does not follow. Only `close` may come after
    /// a cancelled call.
    pub async fn next(&mut self) -> Result<Option<Fetched>> {
        loop {
            if self.member.due() <= Instant::now() {
                match self.commit().await {
                    // Whoever has the partitions next reads those records again.
                    Ok(()) | Err(Error::Ousted(_)) => {}
                    Err(error) => return Err(error),
                }
                if self.member.beat().await? {
                    self.take_up_share().await?;
                }
            }
            match timeout_at(self.member.due(), self.consumer.next()).await {
                Ok(Ok(None)) if self.ends.is_none() => tokio::time::sleep_until(self.member.due()).await,
                Ok(outcome) => return outcome,
                Err(_due) => {}
            }
        }
    }

    /// Notes that the partition's records before `next` need not be read again.
    pub fn mark_done(&mut self, index: i32, next: Offset) {
        self.uncommitted.insert(index, next);
    }

    /// Commits, and leaves the group.
    pub async fn close(mut self) -> Result<()> {
        let committed = self.commit().await;
        committed.and(self.member.leave().await)
    }

    async fn commit(&mut self) -> Result<()> {
        if self.uncommitted.is_empty() {
            return Ok(());
        }
        let outcome = self.member.commit(&self.uncommitted).await;
        self.uncommitted.clear();
        outcome
    }

    async fn take_up_share(&mut self) -> Result<()> {
        let owned = self.member.owned().clone();
        if let Some(&last) = owned.last().filter(|&&last| self.topic.partition(last).is_err()) {
            self.topic = self.client.await_partitions(&self.topic.name, last.saturating_add(1)).await?;
        }
        let mut committed = self.member.coordinator.committed_in(&self.topic).await?;
        committed.retain(|index, _| owned.contains(index));
        let unread: Vec<i32> = owned.into_iter().filter(|index| !committed.contains_key(index)).collect();
        // These are committed too, or with `end` a later run would skip what arrives in between.
        let firsts = self.client.locate(&self.topic, &unread, self.from).await?;
        // Retention may have passed a committed offset.
        let resumed = self.client.confine(&self.topic, committed).await?;
        self.consumer = Consumer::new(&self.client, self.topic.clone());
        for (&index, &start) in firsts.iter().chain(&resumed) {
            let end = self.ends.as_ref().map(|ends| ends.get(&index).copied().unwrap_or(start));
            self.consumer.assign(index, start, end);
        }
        self.uncommitted = firsts;
        Ok(())
    }
}
