//! `penstock cluster status`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::survey::Survey;
use crate::cli::output::{Stop, cell, counted, print, print_json, print_table, table};
use crate::client::{self, Client, Moving, PartitionName, Quorum};
use crate::types::{Failure, NodeId};

/// Longer than an election takes, and short enough for a health check.
const CONTROLLER_WAIT: Duration = Duration::from_secs(5);
const TROUBLES_SHOWN: usize = 20;

#[derive(Serialize)]
struct Status {
    id: String,
    controller: Option<NodeId>,
    voters: Vec<NodeId>,
    nodes: Vec<NodeState>,
    topics: usize,
    partitions: usize,
    moving: usize,
    offline: Vec<Trouble>,
    under_replicated: Vec<Trouble>,
    /// The cluster is healthy if there is none.
    problems: Vec<String>,
}

#[derive(Default, Serialize)]
struct NodeState {
    id: NodeId,
    address: Option<String>,
    rack: Option<String>,
    up: bool,
    leaders: usize,
    replicas: usize,
}

#[derive(Serialize)]
struct Trouble {
    #[serde(flatten)]
    name: PartitionName,
    leader: Option<NodeId>,
    replicas: Vec<NodeId>,
    in_sync: Vec<NodeId>,
}

pub async fn run(client: &Client, json: bool) -> Result<(), Stop> {
    let (quorum, moving) = ask_controller(client).await?.unzip();
    let status = Status::new(&Survey::take(client).await?, quorum, &moving.unwrap_or_default());
    // The exit status must tell even if nobody reads the output.
    let printed = if json { print_json(&status) } else { status.print() };
    match status.problems.is_empty() {
        true => printed,
        false => {
            Err(Failure::new(format!("the cluster is not healthy: {}", status.problems.join("; "))).into())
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

impl Status {
    fn new(survey: &Survey, quorum: Option<Quorum>, moving: &Moving) -> Self {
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

    fn print(&self) -> Result<(), Stop> {
        let facts = [
            ("cluster", self.id.clone()),
            ("controller", cell(self.controller)),
            ("voters", cell(&self.voters)),
            ("topics", self.topics.to_string()),
            ("partitions", self.partitions.to_string()),
            ("moving", self.moving.to_string()),
            ("under-replicated", self.under_replicated.len().to_string()),
            ("offline", self.offline.len().to_string()),
        ];
        print(table(facts.map(|(name, value)| [name.to_owned(), value])) + "\n")?;
        let nodes = self.nodes.iter().map(|NodeState { id, address, rack, up, leaders, replicas }| {
            let state = if *up { "up" } else { "down" };
            [
                id.to_string(),
                cell(address),
                cell(rack),
                state.to_owned(),
                leaders.to_string(),
                replicas.to_string(),
            ]
        });
        print_table(["NODE", "ADDRESS", "RACK", "STATE", "LEADERS", "REPLICAS"], nodes)?;
        let troubles = Vec::from_iter(self.offline.iter().chain(&self.under_replicated));
        if troubles.is_empty() {
            return Ok(());
        }
        let rows = troubles.iter().take(TROUBLES_SHOWN).map(|Trouble { name, leader, replicas, in_sync }| {
            [name.topic.clone(), name.partition.to_string(), cell(leader), cell(replicas), cell(in_sync)]
        });
        print("")?;
        print_table(["TOPIC", "PARTITION", "LEADER", "REPLICAS", "IN-SYNC"], rows)?;
        match troubles.len().saturating_sub(TROUBLES_SHOWN) {
            0 => Ok(()),
            more => print(format!("and {more} more, which --json lists")),
        }
    }
}
