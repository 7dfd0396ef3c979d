//! Questions between nodes, on connections that carry nothing else.
//!
//! Variants are only added at the end. A release that lacks one closes the connection, and so counts as silent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::{LagPoint, NodeFigures, Watch, lock};
use crate::peer::{Caller, answer_calls};
use crate::types::{BrokerEpoch, NodeId, Offset, PartitionId, Timestamp};

const ANSWER_TIME: Duration = Duration::from_secs(2);

/// How many questions may be worked on at once. More get no answer, so they cannot pile up behind a stuck shard.
const MAX_QUESTIONS: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    Figures,
    /// The high watermarks of those of these partitions that the node leads.
    Ends(Vec<PartitionId>),
    History(String),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Figures(NodeFigures),
    Ends(Vec<(PartitionId, Offset)>),
    History(Vec<LagPoint>),
}

#[derive(Default)]
pub struct Peers(Mutex<HashMap<NodeId, Arc<Line>>>);

/// A connection to one run of a node.
struct Line {
    run: BrokerEpoch,
    caller: Caller<Question, Option<Answer>>,
    work: AbortHandle,
}

impl Drop for Line {
    fn drop(&mut self) {
        self.work.abort();
    }
}

impl Watch {
    /// The node may be this one. There is no answer from one that is fenced or slow.
    pub(super) async fn ask(&self, node: NodeId, question: Question) -> Option<Answer> {
        if node == self.node {
            return timeout(ANSWER_TIME, self.answer(question)).await.ok()?;
        }
        let call = async { self.line_to(node).await?.caller.call(&question).await.ok()? };
        let answer = timeout(ANSWER_TIME, call).await.ok().flatten();
        if answer.is_none() {
            // After a split, a new connection works sooner than an old one.
            lock(&self.peers.0).remove(&node);
        }
        answer
    }

    async fn line_to(&self, node: NodeId) -> Option<Arc<Line>> {
        let quorum = &self.commons.quorum;
        let run = quorum.image().broker(node).filter(|broker| !broker.is_fenced())?.epoch;
        let known = lock(&self.peers.0).get(&node).cloned();
        if let Some(line) = known.filter(|line| line.run == run && !line.work.is_finished()) {
            return Some(line);
        }
        let (caller, work) = Caller::new(quorum.inquire(node).await.ok()?.socket);
        let line = Arc::new(Line { run, caller, work: tokio::spawn(work).abort_handle() });
        lock(&self.peers.0).insert(node, line.clone());
        Some(line)
    }

    pub(super) async fn answer_peers(self: Arc<Self>) {
        let Some(mut inquirers) = self.commons.quorum.take_inquirers() else { return };
        let room = Arc::new(Semaphore::new(MAX_QUESTIONS));
        while let Some(inquirer) = inquirers.recv().await {
            let (watch, room) = (self.clone(), room.clone());
            tokio::spawn(answer_calls(inquirer.socket, move |question| {
                let (watch, place) = (watch.clone(), room.clone().try_acquire_owned());
                async move {
                    let Ok(_place) = place else { return Some(None) };
                    Some(watch.answer(question).await)
                }
            }));
        }
    }

    async fn answer(&self, question: Question) -> Option<Answer> {
        Some(match question {
            Question::Figures => Answer::Figures(self.own_figures().await?),
            Question::Ends(ids) => {
                let extents = self.commons.extents(ids).await.ok()?;
                Answer::Ends(extents.into_iter().filter_map(|(id, it)| Some((id, it.offsets?.1))).collect())
            }
            Question::History(group) => Answer::History(lock(&self.history).of(&group, Timestamp::now())),
        })
    }
}
