//! The two frames of a replication stream: the leader's pushes, and the follower's answer to each such frame.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use serde::{Deserialize, Serialize};

use super::channel::{Channel, Frames};
use super::frame::invalid;
use crate::partition::{Received, Reported, Sent};
use crate::replication::Push;
use crate::runtime::File;
use crate::types::{LeaderEpoch, PartitionId};

/// The batches follow the table, in its order.
#[derive(Serialize, Deserialize)]
pub(super) struct Table {
    position: u64,
    /// Each with the size of its batches.
    pushes: Vec<(PartitionId, LeaderEpoch, Push, usize)>,
}

pub struct Pushes {
    /// The follower's metadata must have come this far first.
    pub position: u64,
    pub pushes: Vec<(PartitionId, Received)>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub reports: Vec<Reported>,
    pub pause: Option<Pause>,
}

/// How long to hold back the replicas that the follower throttles.
#[derive(Serialize, Deserialize)]
pub struct Pause {
    pub span: Duration,
    /// Of the metadata that gave the rate. A later change of settings ends the pause.
    pub position: u64,
}

impl Channel {
    /// `position` is that of the leader's metadata. Only a probe makes the follower wait for it.
    pub async fn send_pushes(&self, position: u64, pushes: Vec<Sent<File>>) -> io::Result<()> {
        let table = Table {
            position: if pushes.iter().any(|sent| sent.push == Push::Probe) { position } else { 0 },
            pushes: pushes
                .iter()
                .map(|sent| (sent.partition, sent.epoch, sent.push, sent.batches.size()))
                .collect(),
        };
        self.send_with_batches(&table, pushes.into_iter().map(|sent| sent.batches).collect()).await
    }
}

impl Frames<'_> {
    pub async fn next_pushes(&mut self) -> io::Result<Pushes> {
        let (table, bytes) = self.next::<Table>().await?;
        table.with_batches(bytes)
    }
}

impl Table {
    pub(super) fn with_batches(self, mut bytes: BytesMut) -> io::Result<Pushes> {
        let Self { position, pushes } = self;
        let with_batches = |(id, epoch, push, size)| match size <= bytes.len() {
            true => Ok((id, Received { epoch, push, batches: bytes.split_to(size) })),
            false => Err(invalid("a frame holds fewer batches than it lists")),
        };
        Ok(Pushes { position, pushes: pushes.into_iter().map(with_batches).collect::<io::Result<_>>()? })
    }
}
