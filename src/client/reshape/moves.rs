//! Starts moves, and tidies up after them. The cluster does the moving, so it goes on without its client.

use std::collections::BTreeMap;

use bytesize::ByteSize;

use super::{Relocation, Survey};
use crate::client::{Client, Error, Result, Throttled};
use crate::types::{ErrorCode, Refusal};

/// Bytes a second, as people type them.
pub fn throttle_rate(text: &str) -> Result<u64, String> {
    match text.trim_end_matches("/s").parse::<ByteSize>()?.as_u64() {
        rate @ 1000..=0x7fff_ffff_ffff_ffff => Ok(rate),
        _ => Err("it must be from 1kB to 9EB, with a unit such as 50MB".into()),
    }
}

impl Client {
    /// `throttle` is the most bytes a second that a node sends, and receives, for the moves.
    /// After an error, some of them may have begun.
    pub async fn start_moves(
        &self,
        survey: &Survey,
        moves: &[Relocation],
        throttle: Option<u64>,
    ) -> Result<()> {
        if let Some(rate) = throttle {
            self.throttle_nodes(&survey.up(), Some(rate)).await?;
            self.throttle_topics(&throttled(moves)).await?;
        }
        self.reassign(&Vec::from_iter(moves.iter().map(|it| (&it.name, Some(&it.to[..]))))).await
    }

    /// Once nothing moves: lifts the throttle, checks that all arrived, and lets the first replicas lead.
    pub async fn finish_moves(&self, moves: &[Relocation], were_throttled: bool) -> Result<()> {
        if were_throttled {
            self.lift_throttles(moves.iter().map(|it| it.name.topic.as_str()).collect()).await?;
        }
        self.retrying(|| self.confirm(moves)).await?;
        self.elect_preferred(&Vec::from_iter(moves.iter().map(|it| &it.name))).await
    }

    /// Cancels the moves under way, lifts all throttles, and returns how many there were.
    pub async fn cancel_moves(&self) -> Result<usize> {
        let moving = self.moving().await?;
        self.reassign(&Vec::from_iter(moving.keys().map(|name| (name, None)))).await?;
        self.lift_all_throttles().await.map(|()| moving.len())
    }

    pub async fn lift_all_throttles(&self) -> Result<()> {
        self.lift_throttles(self.topics().await?.iter().map(|topic| topic.name.as_str()).collect()).await
    }

    /// A node that is down keeps its rate, which limits nothing once no topic lists a replica.
    async fn lift_throttles(&self, mut topics: Vec<&str>) -> Result<()> {
        topics.dedup();
        self.throttle_topics(&Vec::from_iter(topics.into_iter().map(|name| (name, None)))).await?;
        let up = self.describe_cluster().await?.1.into_iter().filter(|node| node.is_up).map(|node| node.id);
        self.throttle_nodes(&Vec::from_iter(up), None).await
    }

    /// A move also leaves the list when it is cancelled. The error may pass, since a broker's view can lag.
    async fn confirm(&self, moves: &[Relocation]) -> Result<()> {
        let survey = Survey::take(self).await?;
        let astray =
            moves.iter().find(|it| survey.partition(&it.name).is_some_and(|now| now.replicas != it.to));
        astray.map_or(Ok(()), |it| {
            let refusal = Refusal::new(ErrorCode::ReplicaNotAvailable, "its move was cancelled or replaced");
            Err(Error::Refused { subject: it.name.to_string(), refusal })
        })
    }
}

fn throttled(moves: &[Relocation]) -> Vec<(&str, Option<Throttled>)> {
    let mut topics = BTreeMap::<&str, Throttled>::new();
    for each in moves.iter().filter(|each| each.adding().next().is_some()) {
        let (topic, index) = (topics.entry(&each.name.topic).or_default(), each.name.partition);
        topic.senders.extend(each.from.iter().map(|&node| (index, node)));
        topic.receivers.extend(each.adding().map(|node| (index, node)));
    }
    topics.into_iter().map(|(name, replicas)| (name, Some(replicas))).collect()
}
