//! `penstock cluster balance`.

use clap::value_parser;

use super::moving::MoveOptions;
use crate::cli::output::Stop;
use crate::client::{Client, Survey};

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
        let moves = survey.balance(&self.topics, self.replicas.map(usize::from))?;
        self.options.carry_out(client, &survey, &moves, json).await
    }
}
