//! Moving the offsets of a group that has no members.

use std::collections::BTreeMap;

use serde::Serialize;

use super::coordinator::Coordinator;
use super::{check_commit, commit_request};
use crate::client::{Client, Error, Offsets, Place, Result, Topic};
use crate::types::{ErrorCode, Offset};

#[derive(Clone, Debug)]
pub enum Target {
    Place(Place),
    /// This far from each committed offset, but within what the partition holds.
    Shift(i64),
    /// These offsets by topic, as a dry run found them, but within what the partitions hold now.
    Planned(BTreeMap<String, Offsets>),
}

#[derive(Clone, Debug)]
pub struct Reset {
    /// With none, every topic that the group has an offset in.
    pub topics: Vec<String>,
    /// With none, all of each topic.
    pub partitions: Vec<i32>,
    pub target: Target,
    /// Works out the moves and makes none.
    pub dry_run: bool,
}

/// An offset of a partition that changes, or would.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Move {
    pub topic: String,
    pub partition: i32,
    pub from: Option<Offset>,
    pub to: Offset,
}

impl Move {
    pub(in crate::client) fn all(topic: &Topic, from: &Offsets, to: &Offsets) -> Vec<Self> {
        let each = |(&partition, &to)| Self {
            topic: topic.name.clone(),
            partition,
            from: from.get(&partition).copied(),
            to,
        };
        to.iter().map(each).collect()
    }
}

impl Client {
    /// Commits all the new offsets in one request. Naming topics makes a group that does not exist yet.
    pub async fn reset_group(&self, name: &str, reset: &Reset) -> Result<Vec<Move>> {
        let mut coordinator = Coordinator::new(self, name);
        match coordinator.describe().await {
            Err(Error::NoSuchGroup(_)) if !reset.topics.is_empty() => {}
            group => group?.check_idle()?,
        }
        let mut topics = self.topics().await?;
        if let Some(missing) = reset.topics.iter().find(|name| topics.iter().all(|it| it.name != **name)) {
            return Err(Error::NoSuchTopic(missing.clone()));
        }
        let mut committed = coordinator.committed(&topics).await?;
        topics.retain(|topic| match &reset.topics[..] {
            [] => committed.contains_key(&topic.name),
            named => named.contains(&topic.name),
        });
        let (mut planned, mut moves) = (Vec::new(), Vec::new());
        for topic in &topics {
            let old = committed.remove(&topic.name).unwrap_or_default();
            let new = self.targets(topic, &old, reset).await?;
            moves.extend(Move::all(topic, &old, &new));
            planned.push(new);
        }
        if moves.is_empty() {
            return Err(Error::NoOffsets(name.to_owned()));
        } else if reset.dry_run {
            return Ok(moves);
        }
        let request = |_| commit_request(name, topics.iter().zip(&planned));
        match coordinator.ask(request, |reply, _| check_commit(name, &reply)).await {
            // A member has joined since the check.
            Err(error) if error.code() == Some(ErrorCode::UnknownMemberId) => {
                coordinator.describe().await?.check_idle().and(Err(error))
            }
            outcome => outcome.map(|_| moves),
        }
    }

    async fn targets(&self, topic: &Topic, old: &Offsets, reset: &Reset) -> Result<Offsets> {
        let indexes = topic.select(&reset.partitions)?;
        match reset.target {
            Target::Place(place) => self.locate(topic, &indexes, place).await,
            Target::Shift(by) => {
                let shifted = indexes.into_iter().filter_map(|index| Some((index, *old.get(&index)? + by)));
                self.confine(topic, shifted.collect()).await
            }
            Target::Planned(ref plan) => {
                self.confine(topic, plan.get(&topic.name).cloned().unwrap_or_default()).await
            }
        }
    }
}
