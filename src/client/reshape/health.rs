//! Whether a cluster is well, and what ails it if not.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::Survey;
use crate::client::{self, Client, Moving, PartitionName, Quorum};
use crate::types::{NodeId, counted};

/// Longer than an election takes, and short enough for a health check.
const CONTROLLER_WAIT: Duration = Duration::from_secs(5);

#[derive(Serialize)]
pub struct Health {
    pub id: String,
    pub controller: Option<NodeId>,
    pub voters: Vec<NodeId>,
    pub nodes: Vec<NodeState>,
    pub topics: usize,
    pub partitions: usize,
    pub moving: usize,
    pub offline: Vec<Trouble>,
    pub under_replicated: Vec<Trouble>,
    /// The cluster is healthy if there is none.
    pub problems: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct NodeState {
    pub id: NodeId,
    pub address: Option<String>,
    pub rack: Option<String>,
    pub up: bool,
    pub leaders: usize,
    pub replicas: usize,
}

#[derive(Serialize)]
pub struct Trouble {
    #[serde(flatten)]
    pub name: PartitionName,
    pub leader: Option<NodeId>,
    pub replicas: Vec<NodeId>,
    pub in_sync: Vec<NodeId>,
}

impl Health {
    pub async fn check(client: &Client) -> client::Result<Self> {
        let (quorum, moving) = ask_controller(client).await?.unzip();
        Ok(Self::new(&Survey::take(client).await?, quorum, &moving.unwrap_or_default()))
    }

    pub fn new(survey: &Survey, quorum: Option<Quorum>, moving: &Moving) -> Self {
        let mut nodes = BTreeMap::<NodeId, NodeState>::new();
        for node in &survey.nodes {
            let (address, rack) = (Some(node.address.to_string()), node.rack.clone());
            nodes.insert(node.id, NodeState { address, rack, up: node.is_up, ..NodeState::default() });
        }
        let (mut offline, mut under_replicated) = (Vec::new(), Vec::new());
        for (name, partition) in survey.partitions() {
            partition.replicas.iter().for_each(|&node| nodes.entry(node).or_default().replicas += 1);
            partition.leader.into_iter().for_each(|node| nodes.entry(node).or_default().leaders += 1);
            let is_copying = |node| moving.get(&name).is_some_and(|adding| adding.contains(node));
            let troubles = match partition.leader {
                None => &mut offline,
                _ if partition.replicas.iter().all(|it| partition.in_sync.contains(it) || is_copying(it)) => {
                    continue;
                }
                _ => &mut under_replicated,
            };
            let (replicas, in_sync) = (partition.replicas.clone(), partition.in_sync.clone());
            troubles.push(Trouble { name, leader: partition.leader, replicas, in_sync });
        }
        let mut problems = Vec::from_iter(quorum.is_none().then(|| "no controller".to_owned()));
        problems.extend(survey.down().iter().map(|node| format!("node {node} is down")));
        for (troubles, noun) in
            [(&offline, "offline partition"), (&under_replicated, "under-replicated partition")]
        {
            problems.extend((!troubles.is_empty()).then(|| counted(troubles.len() as u64, noun)));
        }
        Self {
            id: survey.cluster_id.clone(),
            controller: quorum.as_ref().map(|quorum| quorum.controller),
            voters: quorum.map(|quorum| quorum.voters).unwrap_or_default(),
            nodes: nodes.into_iter().map(|(id, state)| NodeState { id, ..state }).collect(),
            topics: survey.topics.len(),
            partitions: survey.topics.iter().map(|topic| topic.partitions.len()).sum(),
            moving: moving.len(),
            offline,
            under_replicated,
            problems,
        }
    }
}

/// `None` if there is no controller.
async fn ask_controller(client: &Client) -> client::Result<Option<(Quorum, Moving)>> {
    let ask = async { Ok::<_, client::Error>((client.quorum().await?, client.moving().await?)) };
    match tokio::time::timeout(CONTROLLER_WAIT, ask).await {
        Ok(Err(error)) if !error.is_retriable() => Err(error),
        Ok(Ok(answers)) if answers.0.controller != NodeId::NONE => Ok(Some(answers)),
        _ => Ok(None),
    }
}
