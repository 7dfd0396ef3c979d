//! The node's throughput over the last minutes, sampled at moments that all nodes share.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::{Watch, lock};
use crate::metrics::{self, Volume};
use crate::runtime::thread_cpu_time;
use crate::shard::ShardGone;
use crate::types::Timestamp;

const STEP_MS: i64 = 5000;
const STEP: Duration = Duration::from_millis(STEP_MS as u64);
const SPAN: Duration = Duration::from_secs(15 * 60);
/// How long a sample may take before its step passes for an idle one.
const GRACE: Duration = Duration::from_secs(1);

/// Clients' traffic for each second of the step that ends `at`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub at: Timestamp,
    pub bytes_in: f64,
    pub bytes_out: f64,
    pub records_in: f64,
    pub requests: f64,
}

#[derive(Default)]
pub struct Recent {
    /// It lacks the steps in which the node was idle.
    traffic: BTreeMap<Timestamp, Traffic>,
    /// Of each shard, in the last of those steps.
    busy: Vec<f64>,
}

/// One shard's totals since the start.
struct Pulse {
    cpu: Duration,
    requests: u64,
    volume: Volume,
}

fn step_before(time: Timestamp) -> Timestamp {
    Timestamp(time.0 - time.0.rem_euclid(STEP_MS))
}

impl Recent {
    pub fn traffic(&self, started: Timestamp, now: Timestamp) -> Vec<Traffic> {
        let (first, last) = (step_before(started.max(now - SPAN)) + STEP, step_before(now - GRACE));
        let steps = (first.0..=last.0).step_by(STEP_MS as usize).map(Timestamp);
        steps
            .map(|at| self.traffic.get(&at).copied().unwrap_or(Traffic { at, ..Traffic::default() }))
            .collect()
    }

    pub fn busy(&self, shard: usize, now: Timestamp) -> f64 {
        let is_fresh = self.traffic.last_key_value().is_some_and(|(&at, _)| at >= step_before(now - GRACE));
        self.busy.get(shard).copied().filter(|_| is_fresh).unwrap_or(0.0)
    }

    fn note(&mut self, at: Timestamp, span: Duration, before: &[Pulse], after: &[Pulse]) {
        let rate = |total: fn(&Pulse) -> u64| {
            let sum = |pulses: &[Pulse]| pulses.iter().map(total).sum::<u64>();
            (sum(after) - sum(before)) as f64 / span.as_secs_f64()
        };
        let traffic = Traffic {
            at,
            bytes_in: rate(|it| it.volume.bytes_in),
            bytes_out: rate(|it| it.volume.bytes_out),
            records_in: rate(|it| it.volume.records_in),
            requests: rate(|it| it.requests),
        };
        self.traffic.retain(|time, _| (at - SPAN..at).contains(time));
        self.traffic.insert(at, traffic);
        let busy =
            |(before, after): (&Pulse, &Pulse)| (after.cpu - before.cpu).div_duration_f64(span).min(1.0);
        self.busy = before.iter().zip(after).map(busy).collect();
    }
}

impl Watch {
    pub(super) async fn sample_traffic(self: Arc<Self>) -> Result<(), ShardGone> {
        let mut images = self.commons.quorum.images();
        let (mut before, mut bell) = self.pulses().await?;
        loop {
            // A lone node with no requests never wakes.
            tokio::select! {
                () = bell.notified() => {}
                () = async { drop(images.wait_for(|image| image.brokers().len() > 1).await) } => {}
            }
            let (began, now) = (Instant::now(), Timestamp::now());
            let at = step_before(now) + STEP;
            sleep(at.since(now)).await;
            let (after, next_bell) = self.pulses().await?;
            lock(&self.recent).note(at, began.elapsed().max(STEP), &before, &after);
            (before, bell) = (after, next_bell);
        }
    }

    /// The bell rings at the first request that the totals lack.
    async fn pulses(&self) -> Result<(Vec<Pulse>, Arc<Notify>), ShardGone> {
        let bell = Arc::new(Notify::new());
        let handed = bell.clone();
        let pulses = self.commons.on_shards(|_| {
            ready(metrics::count(|counters| {
                counters.bell = Some(handed);
                let requests = counters.requests().map(|(_, requests)| requests.started).sum();
                Pulse { cpu: thread_cpu_time(), requests, volume: counters.volume }
            }))
        });
        Ok((pulses.await?, bell))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_without_a_sample_were_idle() {
        let pulse =
            |cpu, requests| [Pulse { cpu: Duration::from_secs(cpu), requests, volume: Volume::default() }];
        let mut recent = Recent::default();
        recent.note(Timestamp(10_000), STEP, &pulse(3, 100), &pulse(4, 150));
        let traffic = recent.traffic(Timestamp(1), Timestamp(20_500));
        let requests = Vec::from_iter(traffic.iter().map(|it| (it.at.0, it.requests)));
        assert_eq!(requests, [(5000, 0.0), (10_000, 10.0), (15_000, 0.0)]);
        assert_eq!([15_500, 20_500].map(|now| recent.busy(0, Timestamp(now))), [0.2, 0.0]);
    }
}
