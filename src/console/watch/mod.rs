//! Figures that take time or other nodes to know: recent traffic, and the lag of groups.
//!
//! Nodes ask each other over their peer connections, so it works whatever the listeners for clients demand. Nothing
//! here looks at rights.

mod history;
mod lag;
mod peers;
mod process;
mod traffic;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::join_all;
use history::History;
pub use history::LagPoint;
pub use lag::Lags;
use peers::{Answer, Peers, Question};
pub use process::Process;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use traffic::Recent;
pub use traffic::Traffic;

use crate::shard::{Commons, Directory};
use crate::storage::Disk;
use crate::types::{NodeId, Timestamp};

/// Sent between nodes, so its fields never change. More figures take a new kind of question.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeFigures {
    pub version: String,
    pub started: Timestamp,
    pub memory_bytes: u64,
    pub shards: Vec<ShardFigures>,
    pub disks: Vec<DiskFigures>,
    /// Oldest first.
    pub traffic: Vec<Traffic>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardFigures {
    /// The share of a CPU that it used in the last sample.
    pub busy: f64,
    pub connections: u64,
    pub replicas: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DiskFigures {
    pub path: String,
    pub online: bool,
    /// Both are 0 if it is offline.
    pub total_bytes: u64,
    pub free_bytes: u64,
}

pub struct Watch {
    commons: Arc<Commons>,
    pub node: NodeId,
    pub started: Timestamp,
    peers: Peers,
    recent: Mutex<Recent>,
    history: Mutex<History>,
}

impl Watch {
    /// Samples and answers other nodes, on the current runtime.
    pub fn start(commons: Arc<Commons>) -> Arc<Self> {
        let (node, started) = (commons.settings_at_start.broker().node_id, Timestamp::now());
        let (peers, recent, history) = Default::default();
        let watch = Arc::new(Self { commons, node, started, peers, recent, history });
        tokio::spawn(watch.clone().answer_peers());
        tokio::spawn(watch.clone().sample_traffic());
        tokio::spawn(watch.clone().sample_lags());
        watch
    }

    /// Every broker by id, with its figures unless it is fenced or silent.
    pub async fn nodes(&self) -> Vec<(NodeId, Option<NodeFigures>)> {
        let figures = |answer| if let Answer::Figures(figures) = answer { Some(figures) } else { None };
        let answers = self.ask_all(Question::Figures).await;
        answers.into_iter().map(|(node, answer)| (node, answer.and_then(figures))).collect()
    }

    /// Oldest first. Each node has the part from when it was the group's coordinator.
    pub async fn lag_history(&self, group: &str) -> Vec<LagPoint> {
        let mut points = Vec::new();
        for (_, answer) in self.ask_all(Question::History(group.into())).await {
            if let Some(Answer::History(part)) = answer {
                points.extend(part);
            }
        }
        points.sort_by_key(|point| point.at);
        points
    }

    async fn ask_all(&self, question: Question) -> Vec<(NodeId, Option<Answer>)> {
        let nodes = Vec::from_iter(self.commons.quorum.image().brokers().map(|broker| broker.id));
        let answers = join_all(nodes.iter().map(|&node| self.ask(node, question.clone()))).await;
        nodes.into_iter().zip(answers).collect()
    }

    async fn own_figures(&self) -> Option<NodeFigures> {
        let (commons, now) = (self.commons.clone(), Timestamp::now());
        let measure = move || (Process::resident_bytes(), disks(&commons), replicas_by_shard(&commons));
        let (memory_bytes, disks, replicas) = spawn_blocking(measure).await.ok()?;
        let recent = lock(&self.recent);
        let shard = |(index, replicas): (usize, u64)| ShardFigures {
            busy: recent.busy(index, now),
            connections: self.commons.connections[index].load(Ordering::Relaxed) as u64,
            replicas,
        };
        Some(NodeFigures {
            version: env!("CARGO_PKG_VERSION").into(),
            started: self.started,
            memory_bytes: memory_bytes.unwrap_or(0),
            shards: replicas.into_iter().enumerate().map(shard).collect(),
            disks,
            traffic: recent.traffic(self.started, now),
        })
    }
}

/// All of `log.dirs`, with those that could not be opened. It asks the file systems, so it may block.
pub fn disks(commons: &Commons) -> Vec<DiskFigures> {
    let (config, image) = (commons.settings_at_start.broker(), commons.quorum.image());
    let works = |directory: &&Directory| {
        image.broker(config.node_id).is_some_and(|broker| broker.directories.contains(&directory.id))
    };
    let figures = config.data_dirs.iter().map(|listed| {
        let opened = commons.directories.iter().find(|directory| directory.listed == *listed);
        let sizes =
            opened.filter(works).and_then(|it| it.disk.total_bytes().ok().zip(it.disk.free_bytes().ok()));
        let (total_bytes, free_bytes) = sizes.unwrap_or_default();
        DiskFigures { path: listed.display().to_string(), online: sizes.is_some(), total_bytes, free_bytes }
    });
    figures.collect()
}

fn replicas_by_shard(commons: &Commons) -> Vec<u64> {
    let (node, shards) = (commons.settings_at_start.broker().node_id, commons.mailboxes.len());
    let mut counts = vec![0; shards];
    commons.quorum.image().partitions_on(node).for_each(|id| counts[id.shard(shards)] += 1);
    counts
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
