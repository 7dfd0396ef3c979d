//! `penstock topic`.

mod add_partitions;
mod alter;
mod create;
mod delete;
mod describe;
mod list;
mod trim;

use serde::Serialize;

use super::options::ClientCommand;
use super::output::Stop;
use crate::client::Topic;

pub type Args = ClientCommand<Command>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a topic
    Create(create::Args),
    /// List the topics
    List(list::Args),
    /// Show a topic's settings, and each partition's leader, replicas and offsets
    Describe(describe::Args),
    /// Change a topic's settings
    Alter(alter::Args),
    /// Give a topic more partitions, which changes where new records with a key go
    AddPartitions(add_partitions::Args),
    /// Delete a topic's oldest records
    Trim(trim::Args),
    /// Delete topics and all their records
    Delete(delete::Args),
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let (client, json) = (self.client.connect().await?, self.client.json);
        match self.command {
            Command::Create(args) => args.run(&client, json).await,
            Command::List(args) => args.run(&client, json).await,
            Command::Describe(args) => args.run(&client, json).await,
            Command::Alter(args) => args.run(&client, json).await,
            Command::AddPartitions(args) => args.run(&client, json).await,
            Command::Trim(args) => args.run(&client, json).await,
            Command::Delete(args) => args.run(&client, json).await,
        }
    }
}

#[derive(Serialize)]
struct Summary<'a> {
    name: &'a str,
    id: String,
    partitions: usize,
    replicas: usize,
    internal: bool,
}

impl<'a> From<&'a Topic> for Summary<'a> {
    fn from(topic: &'a Topic) -> Self {
        Self {
            name: &topic.name,
            id: topic.id.to_string(),
            partitions: topic.partitions.len(),
            replicas: topic.partitions.first().map_or(0, |partition| partition.replicas.len()),
            internal: topic.internal,
        }
    }
}
