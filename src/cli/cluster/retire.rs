//! `penstock cluster retire`.

use std::collections::BTreeSet;

use clap::value_parser;

use super::moving::MoveOptions;
use crate::cli::output::{Stop, cell, counted, print};
use crate::client::{Client, Planner, Survey};
use crate::types::{Failure, NodeId};

#[derive(clap::Args)]
pub struct Args {
    /// The ids of the nodes, which may be up or down
    #[arg(required = true, value_name = "NODE", value_parser = value_parser!(i32).range(0..))]
    nodes: Vec<i32>,
    /// Lower the replication factor of topics that have more replicas than there will be nodes
    #[arg(long)]
    shrink: bool,
    #[command(flatten)]
    options: MoveOptions,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let survey = Survey::at_rest(client).await?;
        let leaving = Vec::from_iter(BTreeSet::from_iter(self.nodes.iter().copied().map(NodeId)));
        self.check_nodes(&survey, &leaving)?;
        check_majority(&survey, &client.quorum().await?.voters, &leaving)?;
        let moves = Planner::new(&survey, &leaving).evacuate();
        self.options.carry_out(client, &survey, &moves, json).await?;
        if self.options.dry_run {
            return Ok(());
        }
        let after = Survey::take(client).await?;
        if let Some((name, _)) =
            after.partitions().find(|(_, it)| it.replicas.iter().any(|node| leaving.contains(node)))
        {
            let cause = format!("{name} was placed on a retiring node meanwhile");
            return Err(Failure::new(cause).help("run the command again").into());
        }
        // Those that are down go first, so that those that are up still make a majority for it.
        let mut registered = Vec::from_iter(after.nodes.iter().filter(|node| leaving.contains(&node.id)));
        registered.sort_by_key(|node| node.is_up);
        for node in registered {
            client.unregister(node.id).await?;
        }
        leaving.iter().filter(|_| !json).try_for_each(|node| print(format!("Retired node {node}.")))
    }

    fn check_nodes(&self, survey: &Survey, leaving: &[NodeId]) -> Result<(), Failure> {
        let known = survey.node_ids();
        if let Some(node) = leaving.iter().find(|node| !known.contains(node)) {
            return Err(Failure::new(format!("there is no node {node}"))
                .help(format!("the nodes are {}", cell(known))));
        }
        let up = Vec::from_iter(survey.up().into_iter().filter(|node| !leaving.contains(node)));
        if up.is_empty() {
            return Err(Failure::new("no running node would be left").help("add a node first"));
        }
        let staying = known.len() - leaving.len();
        for (name, partition) in survey.partitions() {
            let (factor, kept) =
                (partition.replicas.len(), partition.replicas.iter().filter(|it| !leaving.contains(it)));
            let places = up.len() + kept.filter(|node| !up.contains(node)).count();
            if factor > staying && !self.shrink {
                let left = counted(staying as u64, "node");
                return Err(Failure::new(format!("{name} has {factor} replicas, and {left} would be left"))
                    .help("add a node first, or pass --shrink to lower such replication factors"));
            }
            if places < factor.min(staying) {
                return Err(Failure::new(format!(
                    "too few of the other nodes are up to take a replica of {name}"
                ))
                .help("start those that `penstock cluster status` shows as down"));
            }
        }
        Ok(())
    }
}

/// A node that leaves takes its vote along.
fn check_majority(survey: &Survey, voters: &[NodeId], leaving: &[NodeId]) -> Result<(), Failure> {
    let (down, staying) =
        (survey.down(), Vec::from_iter(voters.iter().filter(|node| !leaving.contains(node))));
    if 2 * staying.iter().filter(|node| !down.contains(node)).count() > staying.len() {
        return Ok(());
    }
    Err(Failure::new("the voters that would be left have no running majority")
        .help("start those that are down, or give another node a vote with `penstock cluster voter add`"))
}
