//! Offset commits. Each connection commits for a group of its own, which has no members.

use std::time::Instant;

use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use memchr::memmem;

use super::lanes::Lane;
use super::pipeline::{Load, drive};
use super::run::all;
use super::tally::Tally;
use super::{Bench, Report};
use crate::client::{Link, Offsets, Peer, Result, check_commit, commit_request, frame};
use crate::types::{Failure, Offset};

/// Stands for the offsets in the encoded request, so that they can be found. No name holds these bytes.
const MARK: i64 = 0x7ffe_fdfc_fbfa_f9f8;

struct Committer {
    group: String,
    frame: Vec<u8>,
    offsets_at: Vec<usize>,
    /// Each request commits this offset in all its partitions, and the next one more.
    offset: Offset,
}

impl Bench<'_> {
    /// Counts requests, and times each until it is acknowledged.
    pub async fn commits(self) -> Result<Report, Failure> {
        let tally = Tally::new(self.limits, self.shape.threads, false);
        let load = self.on_lanes(&tally, async |bench, lane, tally| bench.commit_on(lane, tally).await);
        let is_awaited = || tally.acknowledged.get().records < tally.sent.get().records;
        let committers = tokio::select! {
            done = load => done?,
            failure = self.watch(&tally, &tally.acknowledged, is_awaited) => return Err(failure),
        };
        let report = tally.report(&tally.acknowledged);
        for Committer { group, offsets_at, offset, .. } in
            committers.iter().flatten().filter(|it| it.offset.0 > 0)
        {
            let stored = self.client.committed(group, self.topic).await?;
            if stored.len() != offsets_at.len() || stored.values().any(|stored| stored != offset) {
                return Err(Failure::new(format!("group {group:?} has lost its commit of offset {offset}")));
            }
            self.client.delete_group(group).await?;
        }
        Ok(report)
    }

    async fn commit_on(self, lane: Lane, tally: &Tally) -> Result<Vec<Committer>, Failure> {
        let mut connections = Vec::new();
        for number in lane.numbers(self.shape.connections) {
            connections.push((number, self.open_committer(number).await?));
        }
        let clock = (tally, tally.start().await);
        let load = connections.iter_mut();
        all(load.map(|(number, (committer, link))| drive(committer, link, *number, &self.shape, clock)))
            .await?;
        Ok(connections.into_iter().map(|(_, (committer, _))| committer).collect())
    }

    async fn open_committer(&self, number: u32) -> Result<(Committer, Link)> {
        let group = super::scratch_name();
        // This also waits until the coordinator has loaded.
        self.client.committed(&group, self.topic).await?;
        let node = self.client.retrying(|| self.client.find_coordinator(&group)).await?;
        let link = self.client.dial(node).await?;
        let (partitions, count) = (u64::from(self.shape.partitions), u64::from(self.shape.batches));
        let indexes =
            (0..count.min(partitions)).map(|place| (u64::from(number) * count + place) % partitions);
        let marks: Offsets = indexes.map(|index| (index as i32, Offset(MARK))).collect();
        let request = commit_request(&group, [(self.topic, &marks)]);
        let frame = frame::encode(&request, link.peer.version::<OffsetCommitRequest>()?);
        let frame = frame.map_err(|cause| link.peer.violation(cause))?;
        let offsets_at = memmem::find_iter(&frame, &MARK.to_be_bytes()).collect();
        Ok((Committer { group, frame, offsets_at, offset: Offset(0) }, link))
    }
}

impl Load for &mut Committer {
    type Request = OffsetCommitRequest;
    type Memo = ();

    fn records(&self) -> u64 {
        1
    }

    fn next(&mut self, _: Instant, _: &Tally) -> (&mut [u8], Option<()>) {
        self.offset = self.offset + 1;
        for &at in &self.offsets_at {
            self.frame[at..][..8].copy_from_slice(&self.offset.0.to_be_bytes());
        }
        (&mut self.frame, Some(()))
    }

    fn check(&mut self, reply: OffsetCommitResponse, (): (), peer: &Peer) -> Result<()> {
        match (check_commit(&self.group, &reply)?, self.offsets_at.len()) {
            (answered, asked) if answered == asked => Ok(()),
            (answered, asked) => {
                Err(peer.violation(format!("it answered for {answered} of {asked} partitions")))
            }
        }
    }
}
