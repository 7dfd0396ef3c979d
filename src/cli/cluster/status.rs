//! `penstock cluster status`.

use crate::cli::output::{Stop, cell, named_values, print, print_json, print_table};
use crate::client::{Client, Health, NodeState, Trouble};
use crate::types::Failure;

const TROUBLES_SHOWN: usize = 20;

pub async fn run(client: &Client, json: bool) -> Result<(), Stop> {
    let status = Health::check(client).await?;
    // The exit status must tell even if nobody reads the output.
    let printed = if json { print_json(&status) } else { show(&status) };
    match status.problems.is_empty() {
        true => printed,
        false => {
            Err(Failure::new(format!("the cluster is not healthy: {}", status.problems.join("; "))).into())
        }
    }
}

fn show(status: &Health) -> Result<(), Stop> {
    let facts = [
        ("cluster", status.id.clone()),
        ("controller", cell(status.controller)),
        ("voters", cell(&status.voters)),
        ("topics", status.topics.to_string()),
        ("partitions", status.partitions.to_string()),
        ("moving", status.moving.to_string()),
        ("under-replicated", status.under_replicated.len().to_string()),
        ("offline", status.offline.len().to_string()),
    ];
    print(named_values(facts) + "\n")?;
    let nodes = status.nodes.iter().map(|NodeState { id, address, rack, up, leaders, replicas }| {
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
    let troubles = Vec::from_iter(status.offline.iter().chain(&status.under_replicated));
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
