//! How long it takes until every partition has taken a write, as after a failover or a restart.
//!
//! Each leader is tried apart from the others, and leaders are looked up meanwhile. So one that has frozen holds
//! up only the partitions that the cluster still gives it.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{MissedTickBehavior, interval};

use super::tally::Tally;
use super::{Bench, Limits, Report, values};
use crate::client::{Acks, Connection, Error, Result};
use crate::types::{Failure, NodeId, Timestamp};
use crate::wire::{BatchBuilder, Codec, Scratch};

/// The resolution of the result. Each look costs the broker a Metadata reply.
const LOOK_INTERVAL: Duration = Duration::from_millis(25);
const REQUEST_BYTES: usize = 32 << 20;

impl Bench<'_> {
    /// Writes one record to each partition with `acks=all`, and times each from the start of the run.
    pub async fn probe(self) -> Result<Report, Failure> {
        let (tally, batch) = (Tally::new(Limits::default(), 1, false), self.probe_batch()?);
        let started = tally.start().await;
        let (mut topic, mut open) = (self.topic.clone(), BTreeSet::from_iter(self.topic.indexes()));
        let (mut attempts, mut tried, mut busy) = (FuturesUnordered::new(), HashSet::new(), HashSet::new());
        let mut looks = interval(LOOK_INTERVAL);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        looks.reset();
        while let Some(&first) = open.first() {
            if started.elapsed() > self.client.timeout() {
                let (subject, timeout) =
                    (topic.subject(first), humantime::format_duration(self.client.timeout()));
                return Err(Failure::new(format!("{subject} took no write in {timeout}")));
            }
            for (leader, mut share) in topic.by_leader(open.iter().copied()) {
                // A leader is tried at most once for each look, so that refusals do not keep it busy.
                if !busy.contains(&leader) && tried.insert(leader) {
                    busy.insert(leader);
                    share.truncate((REQUEST_BYTES / batch.len()).max(1));
                    let (bench, batch) = (&self, &batch);
                    attempts.push(async move { (leader, bench.write_once(leader, share, batch).await) });
                }
            }
            tokio::select! {
                biased;
                Some((leader, written)) = attempts.next() => {
                    busy.remove(&leader);
                    for _ in unless_passing(written)?.into_iter().flatten().filter(|index| open.remove(index)) {
                        tally.acknowledged.add(1, batch.len());
                        tally.note_latency(started.elapsed());
                    }
                }
                _ = looks.tick() => {
                    tried.clear();
                    topic = self.client.topic(&topic.name).await?;
                }
            }
        }
        Ok(tally.report(&tally.acknowledged))
    }

    fn probe_batch(&self) -> Result<Bytes, Failure> {
        let value = values::log_line(&mut fastrand::Rng::new(), self.shape.record_bytes as usize);
        let mut batch = BatchBuilder::new();
        batch.push(Timestamp::now(), None, Some(&value), &[]);
        let batch = batch.finish(Codec::None, None, &mut Scratch::new());
        Ok(batch.map_err(|error| Failure::new(error.to_string()))?.freeze())
    }

    /// The partitions that took the write.
    async fn write_once(&self, leader: NodeId, share: Vec<i32>, batch: &Bytes) -> Result<Vec<i32>> {
        let connection = Connection::new(self.client.dial(leader).await?, self.client.timeout());
        let batches = share.into_iter().map(|index| (index, batch.clone())).collect();
        let reply = connection.send(&self.client.produce_request(self.topic, Acks::All, batches)).await?;
        let mut written = Vec::new();
        for answer in reply.responses.iter().flat_map(|topic| &topic.partition_responses) {
            let subject = || self.topic.subject(answer.index);
            let checked = Error::check(answer.error_code, answer.error_message.as_ref(), subject);
            written.extend(unless_passing(checked)?.map(|()| answer.index));
        }
        Ok(written)
    }
}

/// Turns a failure that may pass into nothing.
fn unless_passing<T>(outcome: Result<T>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.is_retriable() { Ok(None) } else { Err(error) })
}
