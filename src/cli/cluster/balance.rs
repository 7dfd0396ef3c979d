//! `penstock cluster balance`.

use clap::value_parser;

use super::moving::MoveOptions;
use super::plan::Planner;
use super::survey::Survey;
use crate::cli::output::{Stop, counted};
use crate::client::{Client, Error};
use crate::types::Failure;

#[derive(clap::Args)]
pub struct Args {
    /// Move only the partitions of these topics
    #[arg(short, long = "topic", value_name = "TOPIC,...", value_delimiter = ',')]
    topics: Vec<String>,
    /// Give those topics this replication factor
    #[arg(short, long, value_name = "N", requires = "topics", value_parser = value_parser!(u16).range(1..))]
    replicas: Option<u16>,
    #[command(flatten)]
    options: MoveOptions,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let survey = Survey::at_rest(client).await?;
        if let Some(unknown) = self.topics.iter().find(|name| survey.topic(name).is_none()) {
            return Err(Error::NoSuchTopic(unknown.clone()).into());
        }
        if let Some(node) = survey.down().first() {
            let cure = format!("start it, or give it up with `penstock cluster retire {node}`");
            return Err(Failure::new(format!("node {node} is down")).help(cure).into());
        }
        let (factor, nodes) = (self.replicas.map(usize::from), survey.nodes.len());
        if let Some(factor) = factor.filter(|&factor| factor > nodes) {
            let cause = format!(
                "{factor} replicas need as many nodes, and the cluster has {}",
                counted(nodes as u64, "node")
            );
            return Err(Failure::new(cause).help("add nodes first").into());
        }
        let chosen = |topic: &str| self.topics.is_empty() || self.topics.iter().any(|name| name == topic);
        let moves = Planner::new(&survey, &[]).balance(chosen, factor);
        self.options.carry_out(client, &survey, &moves, json).await
    }
}
